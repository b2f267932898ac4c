"""The distance δ between frames by which policies are judged. No policy sees it."""

import heapq
from collections.abc import Sequence
from typing import Protocol, TypeAlias

import kmedoids
import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.evaluation.track import Rows
from keepsake_ros.geometry.distance import median_scale, pose_distance, separation
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.pictures.sheets import evenly

Distances: TypeAlias = NDArray[np.float32]

# k-medoids holds every pair, so a longer recording is thinned evenly for the choice itself.
_MOST_MEDOID_CANDIDATES = 6000
_MOST_POSES_FOR_THE_SCALE = 1000
_FRAMES_AT_ONCE = 512


class Judge(Protocol):
    frames: int

    def distances(self, first: Rows, second: Rows) -> Distances:
        """(N,M) δ between N and M frames."""


class AppearanceJudge:
    """The cosine distance between unit features."""

    def __init__(self, features: torch.Tensor) -> None:
        self.frames = len(features)
        self._features = features

    def distances(self, first: Rows, second: Rows) -> Distances:
        cosines = self._features[first] @ self._features[second].T
        return (1 - cosines).clamp(min=0).numpy()


class PoseJudge:
    """1 - exp(-d), with the pose distance d scaled to the whole recording."""

    def __init__(self, poses: Floats) -> None:
        self.frames = len(poses)
        self._poses = torch.from_numpy(poses)
        sample = self._poses[evenly(range(len(poses)), _MOST_POSES_FOR_THE_SCALE)]
        metres, _ = separation(sample, sample)
        self._scale = median_scale(metres)

    def distances(self, first: Rows, second: Rows) -> Distances:
        distance = pose_distance(self._poses[first], self._poses[second], self._scale)
        return (1 - torch.exp(-distance)).float().numpy()


def revisit_errors(judge: Judge, keyframes: Rows) -> Distances:
    """For every frame, δ to the nearest keyframe."""
    batches = _batches(np.arange(judge.frames))
    return np.concatenate([judge.distances(keyframes, batch).min(0) for batch in batches])


def offline_choices(judge: Judge, budgets: Sequence[int]) -> list[Rows]:
    """For each budget, the frames that k-medoids picks with hindsight: greedy, then swaps."""
    rows = np.array(evenly(range(judge.frames), _MOST_MEDOID_CANDIDATES))
    distances = np.concatenate([judge.distances(batch, rows) for batch in _batches(rows)])
    np.fill_diagonal(distances, 0)
    # Greedy picks for a smaller budget are the first of those for a larger one.
    greedy = _greedy(distances, min(max(budgets), len(rows)))

    def swapped(budget: int) -> Rows:
        chosen = kmedoids.fasterpam(distances, greedy[:budget].copy(), n_cpu=1).medoids
        return rows[np.asarray(chosen, np.int64)]

    return [rows if budget >= len(rows) else swapped(budget) for budget in budgets]


def _greedy(distances: Distances, count: int) -> Rows:
    """Picks the frame that lowers the total error most, `count` times.

    A frame's gain only shrinks, so its last one is a bound, and few frames need a second look.
    kmedoids' own greedy start looks at all of them each time.
    """
    first = int(distances.sum(1).argmin())
    picks = [first]
    errors = distances[first]
    # The most that each other frame could change the total by. The lowest is on top.
    bounds = [(-np.inf, row) for row in range(len(distances)) if row != first]
    while len(picks) < count:
        _, row = heapq.heappop(bounds)
        change = float(np.minimum(distances[row] - errors, 0).sum())
        if bounds and change > bounds[0][0]:
            heapq.heappush(bounds, (change, row))
        else:
            picks.append(row)
            errors = np.minimum(errors, distances[row])
    return np.array(picks)


def _batches(rows: Rows) -> list[Rows]:
    return np.split(rows, range(_FRAMES_AT_ONCE, len(rows), _FRAMES_AT_ONCE))
