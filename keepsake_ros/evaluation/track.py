"""A recording reduced to what a sweep needs, in one pass that decodes each frame once."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.grids import DEPTH_GRID_SHAPE, colour_grids_of, depth_grids_of
from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.features import FRAMES_PER_BLOCK, CachedFeatures, block_name
from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.replay import Account, replay
from keepsake_ros.evaluation.thumbnails import Thumbnails, add_thumbnail
from keepsake_ros.files import written_whole
from keepsake_ros.geometry.intrinsics import intrinsics_rows
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND, Pixels
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.measures.holes import Views
from keepsake_ros.sources import Recording

# Numbers of judged frames.
Rows: TypeAlias = NDArray[np.int64]

_ARRAYS = "track.npz"
_THUMBNAILS = "thumbnails.zip"
_NO_DEPTH = np.full(DEPTH_GRID_SHAPE, np.nan, np.float32)


@dataclass(frozen=True)
class Track:
    """The judged frames, a row for each, with everything that a policy takes from an image."""

    folder: Path
    account: Account
    stamps: NDArray[np.int64]
    poses: Floats
    intrinsics: Floats
    # The size of the full image and depth, which a keyframe would hold.
    frame_bytes: NDArray[np.int64]
    # These two are empty without images.
    sharpness: Floats
    colour_grids: NDArray[np.uint8]
    # Empty in a recording without depth, and NaN for a frame without.
    depth_grids: NDArray[np.float32]
    # The rows that passed the gate. A frame's place in here is its id in the memory.
    offered: Rows
    chunk_sizes: NDArray[np.int64]
    # The names under which the frames' features are cached.
    blocks: NDArray[np.str_]

    @classmethod
    def load(cls, folder: Path) -> "Track | None":
        """None if it is missing or damaged."""
        try:
            Thumbnails(folder / _THUMBNAILS).close()
            with np.load(folder / _ARRAYS) as stored:
                arrays = dict(stored)
        except (OSError, ValueError, EOFError, BadZipFile):
            return None
        account = Account(*json.loads(arrays.pop("account").item()))
        return cls(folder, account, **arrays)

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def has_images(self) -> bool:
        return len(self.colour_grids) > 0

    @cached_property
    def has_depth(self) -> NDArray[np.bool_]:
        """A flag for each row."""
        if not len(self.depth_grids):
            return np.zeros(len(self), bool)
        return np.asarray(np.isfinite(self.depth_grids).any(axis=(1, 2)))

    @cached_property
    def seconds(self) -> Floats:
        """The time since the first frame. It goes on where a looped or reset clock jumps back."""
        steps = np.diff(self.stamps, prepend=self.stamps[0])
        return np.asarray(steps.clip(min=0).cumsum() / SECOND)

    @property
    def chunks(self) -> list[Rows]:
        """The rows of each update."""
        return np.split(self.offered, np.cumsum(self.chunk_sizes)[:-1])

    def views(self, rows: Rows) -> Views:
        """For a track with depth."""
        return Views(self.poses, self.intrinsics, self.depth_grids).at(rows)

    def open_thumbnails(self) -> Thumbnails:
        return Thumbnails(self.folder / _THUMBNAILS)


def extract(
    recording: Recording, plan: Plan, encoders: list[CachedFeatures], folder: Path
) -> Track:
    """Reads the recording as the node would, gives its frames to the encoders, and saves it."""
    with written_whole(folder / _THUMBNAILS) as file, ZipFile(file, "w") as thumbnails:
        builder = _Builder(recording, plan, encoders, thumbnails)
        account = replay(recording, plan.settings, builder.add_chunk, on_frame=builder.add_frame)
    arrays = builder.finish()
    with written_whole(folder / _ARRAYS) as file:
        np.savez(file, account=json.dumps(account), **arrays)
    return Track(folder, account, **arrays)


class _Builder:
    def __init__(
        self, recording: Recording, plan: Plan, encoders: list[CachedFeatures], thumbnails: ZipFile
    ) -> None:
        self._recording = recording
        self._plan = plan
        self._encoders = encoders
        self._thumbnails = thumbnails
        # What becomes each of the track's arrays.
        self._columns: dict[str, list[Any]] = defaultdict(list)
        self._image_sizes: list[tuple[int, int]] = []
        self._block: list[Pixels] = []

    def add_frame(self, frame: PosedFrame, passed: bool) -> None:
        """Takes every frame that has a pose, whether or not it passed the gate."""
        if not passed and not self._plan.judge_all:
            return
        try:
            pixels = frame.pixels
        except InputError:
            # Only a skipped frame can be corrupt here. The node would never have decoded it.
            return
        columns, depth = self._columns, frame.depth
        row = len(columns["stamps"])
        if passed:
            columns["offered"].append(row)
        columns["stamps"].append(frame.stamp_ns)
        columns["poses"].append(frame.pose)
        columns["intrinsics"].append(frame.intrinsics)
        columns["frame_bytes"].append(pixels.nbytes + (0 if depth is None else depth.nbytes))
        if self._recording.has_images:
            add_thumbnail(self._thumbnails, row, pixels, depth)
            self._add_image(pixels)
        if self._recording.has_depth:
            (grid,) = depth_grids_of([None if depth is None else torch.tensor(depth)])
            columns["depth_grids"].append(_NO_DEPTH if grid is None else grid)

    def add_chunk(self, chunk: list[PosedFrame]) -> None:
        self._columns["chunk_sizes"].append(len(chunk))

    def finish(self) -> dict[str, Any]:
        """The track's arrays."""
        self._close_block()
        names = Track.__annotations__.keys() - {"folder", "account"}
        arrays = {name: np.array(self._columns[name]) for name in names}
        sizes = np.array(self._image_sizes) if self._image_sizes else None
        given = arrays["intrinsics"]
        arrays["intrinsics"] = intrinsics_rows(
            given, len(given), sizes, self._plan.settings.fov_deg
        )
        return arrays

    def _add_image(self, pixels: Pixels) -> None:
        height, width, _ = pixels.shape
        self._image_sizes.append((width, height))
        images = [torch.tensor(pixels)]
        self._columns["sharpness"].extend(sharpness_of(images))
        self._columns["colour_grids"].extend(colour_grids_of(images))
        self._block.append(pixels)
        if len(self._block) == FRAMES_PER_BLOCK:
            self._close_block()

    def _close_block(self) -> None:
        if not self._block:
            return
        name = block_name(self._block)
        for encoder in self._encoders:
            encoder.add(name, self._block)
        self._columns["blocks"].append(name)
        self._block = []
