"""Holes: the share of the pixels with depth whose surface no keyframe sees.

`Cameras.see` says what seeing is. Frames and keyframes are both `Views`, so the keyframes' poses
and depths may be the true ones or those that a memory was given.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.distance import host_separation
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras

Rows: TypeAlias = Sequence[int] | NDArray[np.int64]

# Context holes are counted for one set of keyframes in each stretch of this length.
CONTEXT_SECONDS = 2.5
_FRAMES_AT_ONCE = 8
# This many pairs of a keyframe and a point fit in a processor's cache.
_TESTS_AT_ONCE = 50_000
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

    @classmethod
    def of(cls, unseen: NDArray[np.bool_], frames: Views) -> "HoleCounts":
        """From the result of `unseen_pixels`."""
        return cls(unseen.sum((1, 2)), np.isfinite(frames.depths).sum((1, 2)))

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
    return HoleCounts.of(unseen_pixels(frames, keyframes), frames)


def unseen_pixels(frames: Views, keyframes: Views) -> NDArray[np.bool_]:
    """(N,H,W) flags: the frames' pixels that have depth, and whose surface no keyframe sees."""
    unseen: NDArray[np.bool_] = np.isfinite(frames.depths)
    if len(keyframes.poses):
        for start in range(0, len(unseen), _FRAMES_AT_ONCE):
            rows = range(len(unseen))[start : start + _FRAMES_AT_ONCE]
            unseen[rows] = _unseen_in_batch(frames.at(rows), keyframes)
    return unseen


def seen_shares(frames: Views, keyframes: Views) -> Floats:
    """(keyframes,frames): the share of a frame's pixels with depth that one keyframe sees."""
    origin = frames.poses[0, :3, 3]
    cameras, depths = _cameras(keyframes, origin), torch.from_numpy(keyframes.depths)
    points, ranges = _surfaces(frames, origin)
    seen = [cameras.see(depths, *surface).sum(1) for surface in zip(points, ranges, strict=True)]
    with_depth = np.isfinite(frames.depths).sum((1, 2))
    return np.asarray(torch.stack(seen, 1).numpy() / np.maximum(with_depth, 1))


def world_points(views: Views) -> Floats:
    """(N,H,W,3): where each pixel's surface lies, or NaN."""
    origin = views.poses[0, :3, 3]
    points, _ = _surfaces(views, origin)
    return np.asarray(points.mT.numpy().reshape(*views.depths.shape, 3) + origin)


def _unseen_in_batch(frames: Views, keyframes: Views) -> NDArray[np.bool_]:
    origin = frames.poses[0, :3, 3]
    points, ranges = _surfaces(frames, origin)
    points, ranges = points.transpose(0, 1).flatten(1), ranges.flatten()
    unseen = ranges.isfinite()
    # The nearest keyframes see most points, and leave few to test against the rest.
    metres, radians = host_separation(frames.poses[:1], keyframes.poses)
    waiting = np.argsort(metres[0] + radians[0])
    while len(waiting) and unseen.any():
        left = unseen.nonzero()[:, 0]
        count = max(_TESTS_AT_ONCE // len(left), 1)
        group, waiting = keyframes.at(waiting[:count]), waiting[count:]
        depths = torch.from_numpy(group.depths)
        seen = _cameras(group, origin).see(depths, points[:, left], ranges[left])
        unseen[left] = ~seen.any(0)
    return unseen.view(frames.depths.shape).numpy()


def _surfaces(views: Views, origin: Floats) -> tuple[torch.Tensor, torch.Tensor]:
    """(N,3,P) points about the origin, and their (N,P) distances from their cameras."""
    cameras = _cameras(views, origin)
    points = cameras.surface_points(torch.from_numpy(views.depths))
    return points, (points - cameras.positions).square().sum(1).sqrt()


def _cameras(views: Views, origin: Floats) -> Cameras:
    return Cameras.of(views.poses, views.intrinsics, origin, _CPU)
