"""The distance δ between frames by which policies are judged. No policy sees it."""

import heapq
from collections.abc import Sequence
from typing import Protocol, TypeAlias

import kmedoids
import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.distance import median_scale, pose_distance, separation
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.pictures.sheets import evenly

Rows: TypeAlias = NDArray[np.int64]
Distances: TypeAlias = NDArray[np.float32]

# k-medoids holds every pair, so a longer recording is thinned evenly for the choice itself.
MOST_MEDOID_CANDIDATES = 6000
_BLOCK = 512


class Judge(Protocol):
    frames: int

    def between_true(self, first: Rows, second: Rows) -> Distances:
        """δ(g, g) for every pair of rows."""

    def stored_to_true(self, stored: Rows, true: Rows) -> Distances:
        """δ(x, g) for every pair of rows."""

    def corruption(self, rows: Rows) -> Distances:
        """δ(x, g) of each row with itself."""


class AppearanceJudge:
    """The cosine distance between unit features."""

    def __init__(self, true: torch.Tensor, stored: torch.Tensor | None = None) -> None:
        """`stored` differs from `true` where the memory was given generated frames."""
        self.frames, self._true = len(true), true
        self._stored = true if stored is None else stored

    def between_true(self, first: Rows, second: Rows) -> Distances:
        return _cosine_distance(self._true[first], self._true[second])

    def stored_to_true(self, stored: Rows, true: Rows) -> Distances:
        return _cosine_distance(self._stored[stored], self._true[true])

    def corruption(self, rows: Rows) -> Distances:
        # For unit vectors this is 1 - cosine, and it is exactly zero for a camera's frames.
        return (self._stored[rows] - self._true[rows]).square().sum(1).div(2).numpy()


class PoseJudge:
    """1 - exp(-d), with d scaled to the whole recording. For runs without images."""

    def __init__(self, poses: Floats) -> None:
        self.frames, self._poses = len(poses), torch.from_numpy(poses)
        sample = self._poses[evenly(range(len(poses)), 1000)]
        self._scale = median_scale(separation(sample, sample)[0])

    def between_true(self, first: Rows, second: Rows) -> Distances:
        distance = pose_distance(self._poses[first], self._poses[second], self._scale)
        return distance.neg_().expm1_().neg_().float().numpy()

    def stored_to_true(self, stored: Rows, true: Rows) -> Distances:
        return self.between_true(stored, true)

    def corruption(self, rows: Rows) -> Distances:
        return np.zeros(len(rows), np.float32)


def _cosine_distance(first: torch.Tensor, second: torch.Tensor) -> Distances:
    return (first @ second.T).neg_().add_(1).relu_().numpy()


def revisit_errors(judge: Judge, keyframes: Rows) -> Distances:
    """For every frame, δ to the nearest keyframe."""
    blocks = np.split(np.arange(judge.frames), range(_BLOCK, judge.frames, _BLOCK))
    return np.concatenate([judge.stored_to_true(keyframes, block).min(0) for block in blocks])


def offline_choices(judge: Judge, budgets: Sequence[int]) -> list[Rows]:
    """For each budget, the frames that k-medoids picks with hindsight: greedy, then swaps."""
    rows = np.array(evenly(range(judge.frames), MOST_MEDOID_CANDIDATES))
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    distances = np.concatenate([judge.between_true(block, rows) for block in blocks])
    np.fill_diagonal(distances, 0)
    # Greedy picks for a smaller budget are the first of those for a larger one.
    greedy = _greedy(distances, min(max(budgets), len(rows)))

    def swapped(budget: int) -> Rows:
        chosen = kmedoids.fasterpam(distances, greedy[:budget].copy(), n_cpu=1).medoids
        return rows[np.asarray(chosen, np.int64)]

    return [rows if budget >= len(rows) else swapped(budget) for budget in budgets]


def _greedy(distances: Distances, count: int) -> Rows:
    """A frame's gain only shrinks, so few need a second look. kmedoids' own looks at all."""
    picks = [int(distances.sum(1).argmin())]
    errors = distances[picks[0]].copy()
    bounds = [(-np.inf, row) for row in range(len(distances)) if row != picks[0]]
    while len(picks) < count:
        _, row = heapq.heappop(bounds)
        change = float(np.minimum(distances[row] - errors, 0).sum())
        if bounds and change > bounds[0][0]:
            heapq.heappush(bounds, (change, row))
        else:
            picks.append(row)
            np.minimum(errors, distances[row], out=errors)
    return np.array(picks)
