"""Marginal coverage eviction: drop the frame whose loss lowers the coverage of the pool least."""

import math

import numpy as np
import torch

from keepsake_ros.geometry.distance import pose_distance, separation
from keepsake_ros.geometry.level_views import yaw_and_pitch, z_up
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all

GEOMETRY_WEIGHT = 0.65
# Under MemCam, views this far apart in metres, yaw or pitch have nothing in common.
_MEMCAM_REACH = (100.0, math.radians(90), math.radians(60))


class MarginalCoverage(Policy):
    def select(self, pool: Pool) -> Selection:
        count, budget = len(pool.ids), pool.budget
        if count <= budget:
            return keep_all(pool)
        kernel = self._kernel(pool)
        log_miss, odds = np.log1p(-kernel), kernel / (1 - kernel)
        log_uncovered = log_miss.sum(1)
        # Infinite for frames that are pinned or gone.
        barred = np.zeros(count)
        barred[pool.protected(first=True)] = np.inf
        gone = set()
        for _ in range(count - budget):
            # Each frame's loss, up to a common factor that would underflow.
            row = int((np.exp(log_uncovered - log_uncovered.max()) @ odds + barred).argmin())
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
            kernel = pose_distance(pool.poses, pool.poses).neg_().exp_()
        unlikeness = 1 - kernel
        if pool.features is not None:
            features = pool.features.double()
            unlikeness = 1 - features @ features.T
            kernel = GEOMETRY_WEIGHT * kernel + (1 - GEOMETRY_WEIGHT) * (1 - unlikeness / 2)
        upper = unlikeness.triu_(1)
        medoids = _medoids((upper + upper.T).cpu().numpy())
        return kernel[medoids].clamp_(0, 1 - 1e-6).cpu().numpy()

    def _memcam_geometry(self, poses: torch.Tensor) -> torch.Tensor:
        host = poses.numpy(force=True)
        yaw, pitch = yaw_and_pitch(z_up(host, self.settings.up_axis))
        turn = (yaw - yaw.T + math.pi) % (2 * math.pi) - math.pi
        apart = separation(poses, poses)[0].numpy(force=True), np.abs(turn), np.abs(pitch - pitch.T)
        shares = [1 - gap / reach for gap, reach in zip(apart, _MEMCAM_REACH, strict=True)]
        return poses.new_tensor(np.maximum(shares, 0).prod(0))


def _medoids(distance: Floats) -> list[int]:
    count = len(distance)
    # A row's smallest entry is its own zero.
    third = min(3, count - 1)
    linked = distance <= np.median(np.partition(distance, third, axis=1)[:, third])
    ungrouped = np.ones(count, bool)
    medoids = []
    while ungrouped.any():
        group = frontier = np.arange(count) == ungrouped.argmax()
        while frontier.any():
            frontier = linked[frontier].any(0) & ~group
            group = group | frontier
        ungrouped &= ~group
        members = np.flatnonzero(group)
        medoids.append(int(members[distance[np.ix_(members, members)].sum(1).argmin()]))
    return medoids
