"""Policies that ignore what a frame shows."""

import math

import numpy as np

from keepsake_ros.policies.distance import separation
from keepsake_ros.policies.pool import Pool, Selection, keep_all
from keepsake_ros.settings import MemorySettings


class _Baseline:
    def __init__(self, settings: MemorySettings) -> None:
        self.settings = settings


class Unbounded(_Baseline):
    def select(self, pool: Pool) -> Selection:
        return keep_all(pool)


class Fifo(_Baseline):
    def select(self, pool: Pool) -> Selection:
        rows = list(range(len(pool.ids)))
        return Selection(rows[-self.settings.budget :], lambda row: "it was the oldest")


class Uniform(_Baseline):
    """Spreads the budget evenly over all frames so far, without knowing how many will come."""

    def select(self, pool: Pool) -> Selection:
        rows, ids = list(range(len(pool.ids))), np.array([-1, *pool.ids])
        gaps = {}
        while len(rows) > self.settings.budget:
            without = ids[2:] - ids[:-2]
            least = int(without.argmin())
            gaps[rows.pop(least)] = without[least]
            ids = np.delete(ids, least + 1)
        return Selection(rows, lambda row: f"it left the smallest gap, of {gaps[row]} frames")


class Threshold(_Baseline):
    """Takes a frame unless a keyframe is near in both distance and angle. The oldest make room."""

    def select(self, pool: Pool) -> Selection:
        settings = self.settings
        metres, radians = separation(pool.poses, pool.poses)
        angle = math.radians(settings.threshold_angle_deg)
        near = ((metres < settings.threshold_distance) & (radians < angle)).cpu().numpy()
        rows: list[int] = []
        covered_by = {}
        # The bank is tested again, since its newest frame may have stayed only as the newest.
        for row in range(len(pool.ids) - 1):
            if (close := near[row, rows]).any():
                covered_by[row] = pool.ids[rows[close.argmax()]]
            else:
                rows = [*rows, row][-settings.budget :]

        def why(row: int) -> str:
            return f"it was near {covered_by[row]}" if row in covered_by else "it was the oldest"

        return Selection([*rows, len(pool.ids) - 1][-settings.budget :], why)
