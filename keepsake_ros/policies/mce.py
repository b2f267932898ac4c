"""Marginal coverage eviction: drop the frame whose loss lowers the coverage of the pool least."""

import math

import numpy as np
import torch

from keepsake_ros.geometry.distance import pose_distance, separation
from keepsake_ros.geometry.level_views import yaw_and_pitch, z_up
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.limits import MAX_PAIRWISE_BUDGET
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all

GEOMETRY_WEIGHT = 0.65
# Under MemCam, views this far apart in metres, yaw or pitch have nothing in common.
_MEMCAM_REACH = (100.0, math.radians(90), math.radians(60))
# Full coverage would have no logarithm.
_MOST_COVERAGE = 1 - 1e-6
# Frames are linked if they are as alike as a typical frame and its neighbour of this rank.
_LINKING_NEIGHBOUR = 3


class MarginalCoverage(Policy):
    largest_budget = MAX_PAIRWISE_BUDGET

    def select(self, pool: Pool) -> Selection:
        count = len(pool.ids)
        if count <= pool.budget:
            return keep_all(pool)
        kernel = self._kernel(pool)
        log_miss = np.log1p(-kernel)
        odds = kernel / (1 - kernel)
        log_uncovered = log_miss.sum(1)
        # Infinite for frames that are pinned or gone.
        barred = np.zeros(count)
        barred[pool.protected(first=True)] = np.inf
        gone = set()
        for _ in range(count - pool.budget):
            # Each frame's loss, up to a common factor that would underflow.
            losses = np.exp(log_uncovered - log_uncovered.max()) @ odds
            row = int((losses + barred).argmin())
            log_uncovered -= log_miss[:, row]
            barred[row] = np.inf
            gone.add(row)
        rows = [row for row in range(count) if row not in gone]
        return Selection(
            rows, lambda row: f"it added least to covering {len(kernel)} groups of views"
        )

    def _kernel(self, pool: Pool) -> Floats:
        """(Q,N): how well each frame covers the medoid of each group of look-alikes."""
        if self.settings.mce_geometry == "memcam":
            kernel = self._memcam_geometry(pool.poses)
        else:
            kernel = torch.exp(-pose_distance(pool.poses, pool.poses))
        unlikeness = 1 - kernel
        if pool.features is not None:
            features = pool.features.double()
            unlikeness = 1 - features @ features.T
            kernel = GEOMETRY_WEIGHT * kernel + (1 - GEOMETRY_WEIGHT) * (1 - unlikeness / 2)
        # Mirroring one triangle makes the distances exactly symmetric.
        upper = unlikeness.triu(1).numpy(force=True)
        return np.asarray(
            kernel.numpy(force=True)[_medoids(upper + upper.T)].clip(0, _MOST_COVERAGE)
        )

    def _memcam_geometry(self, poses: torch.Tensor) -> torch.Tensor:
        host = poses.numpy(force=True)
        yaw, pitch = yaw_and_pitch(z_up(host, self.settings.up_axis))
        turn = (yaw - yaw.T + math.pi) % (2 * math.pi) - math.pi
        metres, _ = separation(poses, poses)
        apart = (metres.numpy(force=True), np.abs(turn), np.abs(pitch - pitch.T))
        shares = [1 - gap / reach for gap, reach in zip(apart, _MEMCAM_REACH, strict=True)]
        return poses.new_tensor(np.maximum(shares, 0).prod(0))


def _medoids(distance: Floats) -> list[int]:
    """The most central frame of each group of linked frames."""
    count = len(distance)
    # A row's smallest entry, at rank 0, is its own zero.
    rank = min(_LINKING_NEIGHBOUR, count - 1)
    linked = distance <= np.median(np.partition(distance, rank, axis=1)[:, rank])
    ungrouped = np.ones(count, bool)
    medoids = []
    while ungrouped.any():
        group = np.arange(count) == ungrouped.argmax()
        frontier = group
        while frontier.any():
            frontier = linked[frontier].any(0) & ~group
            group = group | frontier
        ungrouped &= ~group
        members = np.flatnonzero(group)
        medoids.append(int(members[distance[np.ix_(members, members)].sum(1).argmin()]))
    return medoids
