"""K-center: keep the frames that leave no past view far from a keyframe."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.compute.kernels import products
from keepsake_ros.geometry.distance import pose_distance
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all
from keepsake_ros.policies.views import Views

APPEARANCE_WEIGHT = 0.25
POSE_WEIGHT = 0.5
ARCHIVE_STRIDE = 4
ARCHIVE_LIMIT = 5000


class Archive(NamedTuple):
    """Every stride-th frame ever seen. The stride doubles when there are too many."""

    stride: int
    views: Views
    stamps: NDArray[np.int64]


class KCenter(Policy):
    has_state = True

    def arrays_of(self, state: Archive | None) -> dict[str, torch.Tensor]:
        return (
            state.views.arrays(state.stamps) | {"stride": torch.tensor(state.stride)}
            if state
            else {}
        )

    def state_from(self, arrays: Mapping[str, torch.Tensor], device: torch.device) -> Archive:
        stamps = arrays["views.stamps"].long().numpy()
        return Archive(max(int(arrays["stride"]), 1), Views.from_arrays(arrays, device), stamps)

    def select(self, pool: Pool) -> Selection:
        archive = _extended(pool)
        if len(pool.ids) <= pool.budget:
            return keep_all(pool, archive)
        cost = pose_distance(pool.poses, archive.views.poses).neg_().expm1_().mul_(-POSE_WEIGHT)
        if pool.features is not None and archive.views.features is not None:
            cost.add_(1 - products(pool.features, archive.views.features), alpha=APPEARANCE_WEIGHT)
        # Each step depends on the last, so the loop is quickest on the host.
        costs = cost.cpu().numpy()
        rows = pool.protected()
        taken = np.zeros(len(pool.ids))
        taken[rows] = np.inf
        cover = costs[rows].min(0)
        while len(rows) < pool.budget:
            rows.append(int((costs[:, cover.argmax()] + taken).argmin()))
            taken[rows[-1]] = np.inf
            np.minimum(cover, costs[rows[-1]], out=cover)

        def why(row: int) -> str:
            stand_in = rows[costs[rows, costs[row].argmin()].argmin()]
            return f"other places were worse covered; {pool.ids[stand_in]} covers its own"

        return Selection(sorted(rows), why, archive)


def _extended(pool: Pool) -> Archive:
    offered = Views(pool.poses, pool.features)
    stride, views, stamps = pool.state or Archive(ARCHIVE_STRIDE, offered.take([]), pool.stamps[:0])
    new = [row for row in range(pool.stored, len(pool.ids)) if not pool.ids[row] % stride]
    # After a reset, the first ids need not include a fourth.
    new = new if new or len(stamps) else [0]
    views, stamps = views.joined(offered.take(new)), np.concatenate([stamps, pool.stamps[new]])
    while len(stamps) > ARCHIVE_LIMIT:
        stride, views, stamps = 2 * stride, views.take([*range(0, len(stamps), 2)]), stamps[::2]
    return Archive(stride, views, stamps)
