"""Policies that ignore what a frame shows."""

import math

import numpy as np

from keepsake_ros.geometry.distance import separation
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all


class Unbounded(Policy):
    is_bounded = False

    def select(self, pool: Pool) -> Selection:
        return keep_all(pool)


class Fifo(Policy):
    def select(self, pool: Pool) -> Selection:
        newest_first = dict.fromkeys([*pool.pinned, *reversed(range(len(pool.ids)))])
        return Selection(sorted(list(newest_first)[: pool.budget]), lambda row: "it was the oldest")


class Uniform(Policy):
    """Spreads the budget evenly over all frames so far, without knowing how many will come."""

    def select(self, pool: Pool) -> Selection:
        rows, ids = list(range(len(pool.ids))), np.array([-1, *pool.ids, pool.ids[-1] + 1])
        barred = np.zeros(len(rows))
        barred[pool.protected()] = np.inf
        gaps = {}
        while len(rows) > pool.budget:
            without = ids[2:] - ids[:-2]
            least = int((without + barred).argmin())
            gaps[rows.pop(least)] = without[least]
            ids, barred = np.delete(ids, least + 1), np.delete(barred, least)
        return Selection(rows, lambda row: f"it left the smallest gap, of {gaps[row]} frames")


class Threshold(Policy):
    """Takes a frame unless a keyframe is near in both distance and angle. The oldest make room."""

    def select(self, pool: Pool) -> Selection:
        settings = self.settings
        metres, radians = separation(pool.poses, pool.poses)
        angle = math.radians(settings.threshold_angle_deg)
        near = ((metres < settings.threshold_distance) & (radians < angle)).cpu().numpy()
        protected = set(pool.protected())
        rows: list[int] = []
        covered_by = {}
        # The bank is tested again, since its newest frame may have stayed only as the newest.
        for row in range(len(pool.ids)):
            if row not in protected and (close := near[row, rows]).any():
                covered_by[row] = pool.ids[rows[close.argmax()]]
                continue
            rows.append(row)
            if len(rows) > pool.budget:
                rows.remove(next(old for old in rows if old not in protected))

        def why(row: int) -> str:
            return f"it was near {covered_by[row]}" if row in covered_by else "it was the oldest"

        return Selection(rows, why)
