"""Policies that ignore what a frame shows."""

import math

import numpy as np

from keepsake_ros.bank.columns import other_rows
from keepsake_ros.geometry.distance import separation
from keepsake_ros.limits import MAX_PAIRWISE_BUDGET
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all

_OLDEST = "it was the oldest"


class Unbounded(Policy):
    """Keeps everything."""

    is_bounded = False

    def select(self, pool: Pool) -> Selection:
        return keep_all(pool)


class Fifo(Policy):
    """Evicts the oldest."""

    def select(self, pool: Pool) -> Selection:
        unpinned = other_rows(pool.pinned, len(pool.ids))
        oldest = unpinned[: max(len(pool.ids) - pool.budget, 0)]
        return Selection(other_rows(oldest, len(pool.ids)), lambda row: _OLDEST)


class Uniform(Policy):
    """Spreads the budget evenly over all frames so far, without knowing how many will come."""

    def select(self, pool: Pool) -> Selection:
        rows = np.arange(len(pool.ids))
        # With an id beyond each end, every frame has two neighbours.
        ids = np.r_[-1, pool.ids, pool.ids[-1] + 1]
        protection = np.zeros(len(rows))
        protection[pool.protected()] = np.inf
        gap_left_by = {}
        while len(rows) > pool.budget:
            gaps = ids[2:] - ids[:-2]
            smallest = int((gaps + protection).argmin())
            gap_left_by[int(rows[smallest])] = gaps[smallest]
            rows = np.delete(rows, smallest)
            ids = np.delete(ids, smallest + 1)
            protection = np.delete(protection, smallest)

        def why(row: int) -> str:
            return f"it left the smallest gap, of {gap_left_by[row]} frames"

        return Selection(rows, why)


class Threshold(Policy):
    """Takes a frame unless a keyframe is near in both distance and angle. The oldest make room."""

    largest_budget = MAX_PAIRWISE_BUDGET

    def select(self, pool: Pool) -> Selection:
        settings = self.settings
        metres, radians = separation(pool.poses, pool.poses)
        angle = math.radians(settings.threshold_angle_deg)
        near = ((metres < settings.threshold_distance) & (radians < angle)).numpy(force=True)
        protected = set(pool.protected())
        rows: list[int] = []
        covered_by = {}
        # The bank is tested again, since its newest frame may have stayed only as the newest.
        for row in range(len(pool.ids)):
            near_kept = near[row, rows]
            if near_kept.any() and row not in protected:
                covered_by[row] = pool.ids[rows[near_kept.argmax()]]
                continue
            rows.append(row)
            if len(rows) > pool.budget:
                rows.remove(next(old for old in rows if old not in protected))

        def why(row: int) -> str:
            return f"it was near {covered_by[row]}" if row in covered_by else _OLDEST

        return Selection(rows, why)
