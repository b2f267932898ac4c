"""The scene depth: how far away, typically, the things are that a camera sees."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.compute.device import downloaded, uploaded
from keepsake_ros.geometry.distance import host_separation
from keepsake_ros.geometry.poses import Floats

# What is assumed until the views show otherwise, in metres.
ROOM_DEPTH = 2.0
_DEPTH_STRIDE = 5

_LEAST_VIEWS = 8
# Of many views, a few runs of consecutive ones are used, to have both near and far pairs.
_RUNS, _VIEWS_PER_RUN = 12, 4
# A path is straight if neighbouring views turn by no more than this many radians.
_MOST_TURN = 0.5
# A winding path can still be a video if only one frame in this many was kept.
_LEAST_THINNING = 4
# The most frames that a camera is believed to take to travel the depth of its scene.
_FRAMES_PER_DEPTH_STRAIGHT, _FRAMES_PER_DEPTH_WINDING = 40, 12

_CANDIDATES = np.geomspace(1 / 16, 1024, 29, dtype=np.float32)
# The likeness of two views falls about as exp(-2 x), for x radians or scene depths between them.
_FALL = 2.0
# Beyond this, the exponential would only give slow, denormal numbers.
_UNRELATED = 20
# From no overlap to full overlap, likeness should rise at least this share of the way to 1.
_LEAST_RISE = 0.4
_MOST_CORRELATION = 0.999
_TINY = 1e-3
# The standard deviation of the guess from poses alone, in natural logarithms.
_PRIOR_SPREAD = 1.5
_LARGEST_INDOOR_FIT, _SURELY_OUTDOORS = 8.0, 24.0


def measured_scene_depth(grids: Sequence[NDArray[np.float32] | None]) -> float | None:
    """The median of views' depth grids, or None unless most of the views have one."""
    known = [grid[::_DEPTH_STRIDE, ::_DEPTH_STRIDE] for grid in grids if grid is not None]
    depths = np.array(known).ravel()
    depths = depths[np.isfinite(depths)]
    return float(np.median(depths)) if len(depths) and 2 * len(known) > len(grids) else None


def views_to_fit(count: int) -> NDArray[np.intp]:
    """Those of so many views that `fit_scene_depth` reads."""
    if count <= _RUNS * _VIEWS_PER_RUN:
        return np.arange(count)
    starts = np.linspace(0, count - _VIEWS_PER_RUN, _RUNS).round().astype(np.intp)
    return np.unique(starts[:, None] + np.arange(_VIEWS_PER_RUN))


def fit_scene_depth(
    poses: torch.Tensor, features: torch.Tensor | None, ids: NDArray[np.int64] | None = None
) -> float:
    """The travel, in metres, that changes a view as much as turning by one radian does.

    Args:
        poses: (N,4,4), oldest first.
        features: (N,D) of unit length, or None.
        ids: (N,) numbers of the frames, which say how many were left out between them.
    """
    count = len(poses)
    if count < _LEAST_VIEWS:
        return ROOM_DEPTH
    some = views_to_fit(count)
    (index,) = uploaded([torch.from_numpy(some)], poses.device)
    parts = [poses[index]] if features is None else [poses[index], features[index]]
    views, *looks = (part.numpy() for part in downloaded(parts))
    metres, radians = host_separation(views, views)

    guess = _guess_from_motion(metres, radians, np.diff(some if ids is None else ids[some]))
    if not looks:
        return guess
    pairs = np.tri(len(some), k=-1, dtype=bool)
    likeness = (looks[0] @ looks[0].T)[pairs]
    return _fit_to_likeness(metres[pairs], radians[pairs], likeness, len(some), guess)


def cautious_depth(fitted: float) -> float:
    """The distance at which to look for surfaces, given a fitted scene depth.

    Moving forwards changes a view slowly, so indoor fits come out up to four times too large.
    Looking that far would reach through walls, so only a much larger fit is believed, and by half.
    """
    if fitted >= _SURELY_OUTDOORS:
        return fitted / 2
    fits = 0, ROOM_DEPTH, _LARGEST_INDOOR_FIT, _SURELY_OUTDOORS
    return float(np.interp(fitted, fits, (0, ROOM_DEPTH, ROOM_DEPTH, _SURELY_OUTDOORS / 2)))


def _guess_from_motion(metres: Floats, radians: Floats, frames: NDArray[np.int64]) -> float:
    """From the (N,N) separations of views that are so many (N-1,) frames apart, one to the next.

    Views are seldom kept further apart than half the distance to what they show. But a small
    budget spreads them over any area, so the camera's own speed sets a limit.
    """
    speed = np.median(metres.diagonal(1) / np.maximum(frames, 1))
    if np.median(radians.diagonal(1)) <= _MOST_TURN:
        spacing, limit = np.median(metres.diagonal(1)), speed * _FRAMES_PER_DEPTH_STRAIGHT
    elif np.median(frames) >= _LEAST_THINNING:
        spacing, limit = np.median(np.sort(metres)[:, 1]), speed * _FRAMES_PER_DEPTH_WINDING
    else:
        # These frames follow each other and yet have nothing in common: they are not a video.
        return ROOM_DEPTH
    return max(ROOM_DEPTH, float(min(2 * spacing, limit)))


def _fit_to_likeness(
    metres: Floats, radians: Floats, likeness: NDArray[np.float32], views: int, guess: float
) -> float:
    """Weighs each candidate by how well it explains the likeness of pairs of views.

    Rooms and aisles look alike from the same heading, however far apart they are. That would pass
    for a distant scene, so what the heading alone explains is taken out first.
    """
    turned = _unit(np.exp(-_FALL * radians.astype(np.float32)))
    apart = radians.astype(np.float32) + metres.astype(np.float32) / _CANDIDATES[:, None]
    overlaps = np.exp(-_FALL * np.minimum(apart, _UNRELATED))
    overlaps, residual = (
        _centred(part - (part @ turned)[..., None] * turned) for part in (overlaps, likeness)
    )
    # Views that overlap fully are nearly equal, so a candidate that explains only a faint trend
    # has been fitted to noise.
    rise = overlaps @ residual / ((overlaps**2).sum(1) + _TINY)
    weight = (rise / (_LEAST_RISE * (1 - likeness.mean()) + _TINY)).clip(0, 1)
    correlation = (weight * (_unit(overlaps) @ _unit(residual))).clip(0, _MOST_CORRELATION)
    steps = np.log(_CANDIDATES / guess)
    evidence = -views * np.log1p(-(correlation**2)) - (steps / _PRIOR_SPREAD) ** 2 / 2
    weights = np.exp(evidence - evidence.max())
    return guess * float(np.exp(weights @ steps / weights.sum()))


def _centred(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(values - values.mean(-1, keepdims=True))


def _unit(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Rows with a mean of 0 and a length of 1. A constant row becomes about zero."""
    centred = _centred(values)
    return np.asarray(centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + _TINY))
