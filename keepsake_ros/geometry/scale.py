"""How far away the scene is, from how quickly its appearance changes as the camera moves."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.distance import host_separation

ROOM_DEPTH = 2.0
_DEPTH_STRIDE = 5
_MOST_VIEWS = 48
_LEAST_VIEWS = 8
_CANDIDATES = np.geomspace(1 / 16, 1024, 29, dtype=np.float32)
# The standard deviation of the guess from poses alone, in natural logarithms.
_PRIOR_SPREAD = 2.0


def measured_scene_depth(grids: Sequence[NDArray[np.float32] | None]) -> float | None:
    """The median of views' depth grids, or None unless most of the views have one."""
    known = [grid[::_DEPTH_STRIDE, ::_DEPTH_STRIDE] for grid in grids if grid is not None]
    depths = np.array(known).ravel()
    depths = depths[np.isfinite(depths)]
    return float(np.median(depths)) if len(depths) and 2 * len(known) > len(grids) else None


def fit_scene_depth(
    poses: torch.Tensor, features: torch.Tensor | None, ids: NDArray[np.int64] | None = None
) -> float:
    """The travel, in metres, that changes a view as much as turning by one radian does."""
    if len(poses) < _LEAST_VIEWS:
        return ROOM_DEPTH
    some = slice(None, None, -(-len(poses) // _MOST_VIEWS))
    host = poses.numpy(force=True)[some]
    metres, radians = (part.astype(np.float32) for part in host_separation(host, host))
    np.fill_diagonal(metres, np.inf)
    # Views are seldom kept further apart than half the distance to what they show.
    guess = max(ROOM_DEPTH, 2 * float(np.sort(metres.min(1))[len(metres) // 2]))
    if features is None:
        return guess
    pairs = np.tri(len(metres), k=-1, dtype=bool)
    likeness = (features[some] @ features[some].T).numpy(force=True)[pairs]
    overlap = np.exp(-2 * np.minimum(radians[pairs] + metres[pairs] / _CANDIDATES[:, None], 20))
    likeness, overlap = likeness - likeness.mean(), overlap - overlap.mean(1, keepdims=True)
    lengths = np.linalg.norm(overlap, axis=1) * np.linalg.norm(likeness)
    correlation = (overlap @ likeness / (lengths + 1e-6)).clip(0, 0.999)
    steps = np.log(_CANDIDATES / guess)
    evidence = -len(metres) * np.log1p(-(correlation**2)) - (steps / _PRIOR_SPREAD) ** 2 / 2
    weights = np.exp(evidence - evidence.max())
    return guess * float(np.exp(weights @ steps / weights.sum()))
