"""K-center: keep the frames that leave no past view far from a keyframe."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.distance import pose_distance
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.limits import BYTES_PER_MB, MAX_PAIRWISE_BUDGET
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all
from keepsake_ros.policies.views import Views

APPEARANCE_WEIGHT = 0.25
POSE_WEIGHT = 0.5
ARCHIVE_STRIDE = 4
ARCHIVE_LIMIT = 5000
# The archive is thinned sooner rather than take more than this share of budget_mb.
_ARCHIVE_SHARE = 0.25
_LEAST_ARCHIVE_MB = 1


class Archive(NamedTuple):
    """Every stride-th frame ever seen. The stride doubles when there are too many."""

    stride: int
    views: Views
    stamps: NDArray[np.int64]


class KCenter(Policy):
    """Repeatedly takes the worst-covered past view, and keeps the frame that is nearest to it."""

    has_state = True
    largest_budget = MAX_PAIRWISE_BUDGET

    def arrays_of(self, state: Archive) -> dict[str, torch.Tensor]:
        return state.views.arrays(state.stamps) | {"stride": torch.tensor(state.stride)}

    def state_from(self, arrays: Mapping[str, torch.Tensor], device: torch.device) -> Archive:
        stride = max(int(arrays["stride"]), 1)
        stamps = arrays["views.stamps"].long().numpy()
        return Archive(stride, Views.from_arrays(arrays, device), stamps)

    def state_bytes(self, state: Archive) -> int:
        return _bytes_of(state.views)

    def select(self, pool: Pool) -> Selection:
        archive = _extended_archive(
            pool, max(_ARCHIVE_SHARE * self.settings.budget_mb, _LEAST_ARCHIVE_MB) * BYTES_PER_MB
        )
        if len(pool.ids) <= pool.budget:
            return keep_all(pool, archive)
        # Each step depends on the last, so the loop is quickest on the host.
        costs = _costs(pool, archive.views)
        rows = pool.protected()
        is_taken = np.zeros(len(pool.ids), bool)
        is_taken[rows] = True
        least_costs = costs[rows].min(axis=0)
        while len(rows) < pool.budget:
            worst_covered = least_costs.argmax()
            nearest = int(np.where(is_taken, np.inf, costs[:, worst_covered]).argmin())
            rows.append(nearest)
            is_taken[nearest] = True
            least_costs = np.minimum(least_costs, costs[nearest])

        def why(row: int) -> str:
            its_place = costs[row].argmin()
            stand_in = rows[costs[rows, its_place].argmin()]
            return f"other places were worse covered; {pool.ids[stand_in]} covers its own"

        return Selection(rows, why, archive)


def _costs(pool: Pool, past: Views) -> Floats:
    """(N,A): how poorly each frame of the pool stands in for each view of the archive."""
    costs = POSE_WEIGHT * (1 - torch.exp(-pose_distance(pool.poses, past.poses)))
    if pool.features is not None and past.features is not None:
        costs += APPEARANCE_WEIGHT * (1 - pool.features @ past.features.T)
    return costs.numpy(force=True)


def _bytes_of(views: Views) -> int:
    return sum(array.nbytes for array in views if array is not None)


def _extended_archive(pool: Pool, most_bytes: float) -> Archive:
    offered = Views(pool.poses, pool.features)
    stride, views, stamps = pool.state or Archive(ARCHIVE_STRIDE, offered.take([]), pool.stamps[:0])
    new = [row for row in range(pool.stored, len(pool.ids)) if pool.ids[row] % stride == 0]
    if not new and not len(stamps):
        # After a reset, the first ids need not include a multiple of the stride.
        new = [0]
    views = views.joined(offered.take(new))
    stamps = np.concatenate([stamps, pool.stamps[new]])
    while len(stamps) > ARCHIVE_LIMIT or (len(stamps) > 1 and _bytes_of(views) > most_bytes):
        stride *= 2
        views = views.take(list(range(0, len(stamps), 2)))
        stamps = stamps[::2]
    return Archive(stride, views, stamps)
