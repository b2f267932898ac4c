"""Writes a run as a side-by-side video, a revisit figure, and clips for FVD tools and VBench."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np
from PIL import Image

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.intake.messages import SECOND, Pixels
from keepsake_ros.pictures import sheets
from keepsake_ros.simulation.exam import Exam

# The same frames of the true video and of each policy's, by name.
Streams = Mapping[str, Sequence[Pixels]]
FIGURE, VIDEO, CLIPS = "revisit.png", "side_by_side.mp4", "clips"


class Films:
    """Everything that one run writes for people to look at. Close it in any case."""

    def __init__(self, exam: Exam, folder: Path, *, video: bool, clips: bool) -> None:
        self._rate = round(SECOND / np.diff(exam.simulator.stamps).mean(), 2)
        self._figure = RevisitFigure(exam)
        self._figure_path = folder / FIGURE
        self._video = Video(folder / VIDEO, self._rate) if video else None
        self._clips = folder / CLIPS if clips else None

    def add(self, start: int, streams: Streams, *, is_generated: bool) -> None:
        self._figure.add(start, streams)
        if self._video:
            self._video.add(_side_by_side(streams))
        if self._clips and is_generated:
            for name, images in streams.items():
                _write_clip(self._clips / quote(name), f"{start:06}", images, self._rate)

    def finish(self) -> dict[str, str]:
        """Saves the figure, and says where the files are."""
        self._figure.save(self._figure_path)
        files = {"figure": self._figure_path}
        if self._video:
            files["video"] = self._video.path
        if self._clips:
            files["clips"] = self._clips
        return {name: str(path.absolute()) for name, path in files.items()}

    def close(self) -> None:
        if self._video:
            self._video.close()


class Video:
    def __init__(self, path: Path, rate: float) -> None:
        self.path, self._rate = path, rate
        self._writer: cv2.VideoWriter | None = None

    def add(self, frames: Iterable[Pixels]) -> None:
        for frame in frames:
            if self._writer is None:
                codec = cv2.VideoWriter.fourcc(*"mp4v")
                size = frame.shape[1], frame.shape[0]
                self._writer = cv2.VideoWriter(str(self.path.absolute()), codec, self._rate, size)
            if not self._writer.isOpened():
                raise KeepsakeError(f"cannot write the video {self.path}")
            self._writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()


class RevisitFigure:
    """A row for each stream: the path's middle revisit, or three moments of a path with none."""

    def __init__(self, exam: Exam) -> None:
        if exam.revisits:
            first, again = exam.revisits[len(exam.revisits) // 2]
            between = _furthest_between(exam, first, again)
            self.frames = {"first visit": first, "in between": between, "revisit": again}
        else:
            last = len(exam.simulator.poses) - 1
            self.frames = {"start": 0, "middle": last // 2, "end": last}
        self._rows: dict[str, list[Pixels]] = {}

    def add(self, start: int, streams: Streams) -> None:
        for stream, images in streams.items():
            for frame in self.frames.values():
                if start <= frame < start + len(images):
                    tile = sheets.labelled(images[frame - start], stream)
                    self._rows.setdefault(stream, []).append(tile)

    def save(self, path: Path) -> None:
        tiles = [tile for row in self._rows.values() for tile in row]
        caption = ", ".join(f"{moment} ({frame})" for moment, frame in self.frames.items())
        Image.fromarray(sheets.sheet(tiles, f"Frames: {caption}", len(self.frames))).save(path)


def _furthest_between(exam: Exam, first: int, again: int) -> int:
    """The frame between two visits that looks furthest away from both, and from the start."""
    poses = exam.simulator.poses
    looked_at = poses[:, :3, 3] + exam.scene_depth * poses[:, :3, 2]
    offsets = looked_at[first:again, None] - looked_at[[0, first, again]]
    return first + int(np.linalg.norm(offsets, axis=2).min(axis=1).argmax())


def _side_by_side(streams: Streams) -> Iterable[Pixels]:
    columns = math.ceil(math.sqrt(len(streams)))
    for images in zip(*streams.values(), strict=True):
        tiles = [sheets.labelled(image, name) for image, name in zip(images, streams, strict=True)]
        yield sheets.grid(tiles, columns)


def _write_clip(folder: Path, name: str, images: Sequence[Pixels], rate: float) -> None:
    """As an MP4, and as a folder of frames."""
    videos, frames = folder / "videos", folder / "frames" / name
    videos.mkdir(parents=True, exist_ok=True)
    frames.mkdir(parents=True, exist_ok=True)
    with closing(Video(videos / f"{name}.mp4", rate)) as video:
        video.add(images)
    for index, image in enumerate(images):
        Image.fromarray(image).save(frames / f"{index:06}.png", compress_level=1)
