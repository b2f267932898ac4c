"""Holes: the share of the pixels with depth whose surface no keyframe sees.

`Cameras.see` says what seeing is. Frames and keyframes are both `Views`, so the keyframes' poses
and depths may be the true ones or those that a memory was given.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras

Rows: TypeAlias = Sequence[int] | NDArray[np.int64]

# Context holes are counted for one set of keyframes in each stretch of this length.
CONTEXT_SECONDS = 2.5
# Keyframes are tested this many at a time, each time only on the points that are still unseen.
_KEYFRAMES_AT_ONCE = 8
_FRAMES_AT_ONCE = 8
_CPU = torch.device("cpu")


class Views(NamedTuple):
    """N cameras with depth."""

    # (N,4,4) camera-to-world, with optical axes.
    poses: Floats
    # (N,6) rows of fx, fy, cx, cy, width, height.
    intrinsics: Floats
    # (N,H,W) metres over each whole image, NaN where unknown.
    depths: NDArray[np.float32]

    def at(self, rows: Rows) -> "Views":
        index = np.asarray(rows, np.int64)
        return Views(self.poses[index], self.intrinsics[index], self.depths[index])


class HoleCounts(NamedTuple):
    """Two (N,) counts of each frame's pixels."""

    unseen: NDArray[np.int64]
    with_depth: NDArray[np.int64]

    @property
    def share(self) -> float:
        """Over all the frames together. It is NaN if none has depth."""
        total = self.with_depth.sum()
        return float(self.unseen.sum() / total) if total else float("nan")


def holes(frames: Views, keyframes: Views) -> float:
    """The share, from 0 to 1, of all the frames' pixels with depth that no keyframe sees."""
    return count_holes(frames, keyframes).share


def context_holes(answers: Iterable[tuple[Views, Views]]) -> float:
    """The same over pairs of targets and the one set of keyframes that was returned for them."""
    counts = [count_holes(targets, keyframes) for targets, keyframes in answers]
    unseen = np.concatenate([count.unseen for count in counts])
    with_depth = np.concatenate([count.with_depth for count in counts])
    return HoleCounts(unseen, with_depth).share


def context_windows(seconds: Floats) -> list[NDArray[np.int64]]:
    """The rows in each stretch of `CONTEXT_SECONDS`, given the frames' (N,) rising times."""
    window = (seconds - seconds[0]) // CONTEXT_SECONDS
    return np.split(np.arange(len(seconds)), np.flatnonzero(np.diff(window)) + 1)


def count_holes(frames: Views, keyframes: Views) -> HoleCounts:
    unseen = unseen_pixels(frames, keyframes)
    return HoleCounts(unseen.sum((1, 2)), np.isfinite(frames.depths).sum((1, 2)))


def unseen_pixels(frames: Views, keyframes: Views) -> NDArray[np.bool_]:
    """(N,H,W) flags: the frames' pixels that have depth, and whose surface no keyframe sees."""
    unseen: NDArray[np.bool_] = np.isfinite(frames.depths)
    if not len(frames.poses):
        return unseen
    origin = frames.poses[0, :3, 3]
    groups = [keyframes.at(rows) for rows in _batches(keyframes, _KEYFRAMES_AT_ONCE)]
    observers = [(_cameras(group, origin), torch.from_numpy(group.depths)) for group in groups]
    for rows in _batches(frames, _FRAMES_AT_ONCE):
        unseen[rows] = _unseen_by(observers, frames.at(rows), origin)
    return unseen


def _unseen_by(
    observers: list[tuple[Cameras, torch.Tensor]], frames: Views, origin: Floats
) -> NDArray[np.bool_]:
    cameras, depths = _cameras(frames, origin), torch.from_numpy(frames.depths)
    points = cameras.surface_points(depths)
    ranges = (points - cameras.positions).square().sum(1).sqrt().flatten()
    points = points.transpose(0, 1).flatten(1)
    unseen = depths.isfinite().flatten()
    for keyframes, own_depths in observers:
        left = unseen.nonzero()[:, 0]
        unseen[left] = ~keyframes.see(own_depths, points[:, left], ranges[left]).any(0)
    return unseen.view(depths.shape).numpy()


def _cameras(views: Views, origin: Floats) -> Cameras:
    return Cameras.of(views.poses, views.intrinsics, origin, _CPU)


def _batches(views: Views, size: int) -> list[range]:
    rows = range(len(views.poses))
    return [rows[start : start + size] for start in rows[::size]]
