"""Writes a run as a side-by-side video, a revisit figure, and clips for FVD tools and VBench."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.pictures import sheets
from keepsake_ros.simulation.revisits import Revisit
from keepsake_ros.simulation.settings import RATE

Streams = Mapping[str, Sequence[Pixels]]
_VISITS = ("first visit", "in between", "revisit")


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer: cv2.VideoWriter | None = None

    def add(self, frames: Iterable[Pixels]) -> None:
        for frame in frames:
            if self._writer is None:
                codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frame.shape[1::-1]
                self._writer = cv2.VideoWriter(str(self.path.absolute()), codec, RATE, size)
            if not self._writer.isOpened():
                raise KeepsakeError(f"cannot write the video {self.path}")
            self._writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()


def side_by_side(streams: Streams) -> Iterable[Pixels]:
    for images in zip(*streams.values(), strict=True):
        tiles = list(map(sheets.labelled, images, streams))
        yield sheets.grid(tiles, math.ceil(math.sqrt(len(tiles))))


class RevisitFigure:
    def __init__(self, revisits: list[Revisit], frames: int) -> None:
        """It shows the middle revisit, or three moments of a path that has none."""
        first, again = revisits[len(revisits) // 2] if revisits else (0, frames - 1)
        self._frames = first, (first + again) // 2, again
        self._names = _VISITS if revisits else ("start", "middle", "end")
        self._tiles: dict[str, list[Pixels]] = {}

    def add(self, start: int, streams: Streams) -> None:
        for stream, images in streams.items():
            for frame, name in zip(self._frames, self._names, strict=True):
                if start <= frame < start + len(images):
                    tile = sheets.labelled(images[frame - start], f"{stream}: {name}")
                    self._tiles.setdefault(stream, []).append(tile)

    def save(self, path: Path) -> None:
        tiles = [tile for row in self._tiles.values() for tile in row]
        caption = "Frames {}, {} and {}".format(*self._frames)
        Image.fromarray(sheets.sheet(tiles, caption, len(_VISITS))).save(path)


def write_clips(folder: Path, start: int, streams: Streams) -> None:
    """One clip of each stream, as an MP4 and as a folder of frames."""
    for stream, images in streams.items():
        videos, frames = folder / stream / "videos", folder / stream / "frames" / f"{start:06}"
        for each in (videos, frames):
            each.mkdir(parents=True, exist_ok=True)
        with closing(Video(videos / f"{start:06}.mp4")) as video:
            video.add(images)
        for index, image in enumerate(images):
            Image.fromarray(np.asarray(image)).save(frames / f"{index:06}.png", compress_level=1)
