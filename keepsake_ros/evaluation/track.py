"""A recording reduced to what a sweep needs, in one pass that decodes each frame once."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.compute.arrays import as_tensor
from keepsake_ros.evaluation.features import CachedFeatures
from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.replay import Account, replay
from keepsake_ros.files import written_whole
from keepsake_ros.geometry.intrinsics import intrinsics_rows
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.chunker import Chunker, PosedFrame
from keepsake_ros.intake.gate import Gate
from keepsake_ros.intake.messages import NO_IMAGE, LazyImage, Pixels
from keepsake_ros.pictures import sheets
from keepsake_ros.sources import Recording

_THUMBNAIL_SIZE = (160, 120)


@dataclass(frozen=True)
class Track:
    """One row per judged frame."""

    folder: Path
    account: Account
    stamps: NDArray[np.int64]
    poses: Floats
    intrinsics: Floats
    sharpness: Floats
    # The rows that passed the gate. A frame's place in here is its id in the memory.
    offered: NDArray[np.int64]
    chunk_sizes: NDArray[np.int64]
    thumbnail_ends: NDArray[np.int64]

    @classmethod
    def load(cls, folder: Path) -> "Track | None":
        try:
            with np.load(folder / "track.npz") as stored:
                arrays = dict(stored)
            if (folder / "thumbnails").stat().st_size != arrays["thumbnail_ends"][-1]:
                return None
        except (OSError, ValueError, EOFError, BadZipFile):
            return None
        return cls(folder, Account(*json.loads(arrays.pop("account").item())), **arrays)

    @property
    def chunks(self) -> list[NDArray[np.int64]]:
        return np.split(self.offered, np.cumsum(self.chunk_sizes)[:-1])

    def thumbnail(self, row: int) -> bytes:
        """A JPEG, or nothing for a frame without pixels."""
        start = self.thumbnail_ends[row - 1] if row else 0
        with (self.folder / "thumbnails").open("rb") as file:
            file.seek(start)
            return file.read(self.thumbnail_ends[row] - start)


def extract(
    recording: Recording, plan: Plan, encoders: list[CachedFeatures], folder: Path
) -> Track:
    with written_whole(folder / "thumbnails") as thumbnails:
        builder = _Builder(plan, encoders, thumbnails)
        # The gate is applied here, so that the judge also sees the frames that it skips.
        account = replay(recording, plan.settings.replace(gate=False, chunk=1), builder.add)
    builder.chunker.close()
    for encoder in encoders:
        encoder.finish()
    account = account._replace(dropped=account.dropped | builder.skipped)
    stamps, poses, cameras, sizes, sharpness, ends = map(np.array, zip(*builder.rows, strict=True))
    count, fov_deg = len(stamps), plan.settings.fov_deg
    intrinsics = intrinsics_rows(cameras, count, sizes if recording.has_images else None, fov_deg)
    offered, chunk_sizes = np.array(builder.offered), np.array(builder.chunk_sizes)
    track = Track(folder, account, stamps, poses, intrinsics, sharpness, offered, chunk_sizes, ends)
    arrays = {name: value for name, value in vars(track).items() if isinstance(value, np.ndarray)}
    with written_whole(folder / "track.npz") as file:
        np.savez(file, account=json.dumps(account), **arrays)  # type: ignore[arg-type]
    return track


class _Builder:
    def __init__(self, plan: Plan, encoders: list[CachedFeatures], thumbnails: BinaryIO) -> None:
        self._judge_all, self._encoders, self._thumbnails = plan.judge_all, encoders, thumbnails
        self._gate = Gate(plan.settings)
        self.chunker = Chunker(plan.settings, lambda chunk: self.chunk_sizes.append(len(chunk)))
        self.rows: list[tuple[object, ...]] = []
        self.offered: list[int] = []
        self.chunk_sizes: list[int] = []
        self.skipped: dict[str, int] = {}

    def add(self, chunk: list[PosedFrame]) -> None:
        (frame,) = chunk
        height, width, _ = frame.pixels.shape
        self.chunker.advance(frame.stamp_ns)
        image = LazyImage(width, height, lambda: frame.pixels)
        outcome = self._gate.screen(frame.stamp_ns, frame.pose, image)
        if isinstance(outcome, str):
            self.skipped[outcome] = self.skipped.get(outcome, 0) + 1
            if not self._judge_all:
                return
        else:
            self.offered.append(len(self.rows))
            self.chunker.add(frame._replace(pixels=NO_IMAGE.decode()))
        sharpness = 1.0
        if width:
            (sharpness,) = sharpness_of([as_tensor(frame.pixels, "an image")])
            self._thumbnails.write(_jpeg(frame.pixels))
        end = self._thumbnails.tell()
        self.rows.append(
            (frame.stamp_ns, frame.pose, frame.intrinsics, (width, height), sharpness, end)
        )
        for encoder in self._encoders:
            encoder.add(frame.pixels)


def _jpeg(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    Image.fromarray(sheets.shrunk(pixels, *_THUMBNAIL_SIZE)).save(file, "JPEG", quality=70)
    return file.getvalue()
