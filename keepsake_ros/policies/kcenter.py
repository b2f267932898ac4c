"""K-center: keep the frames that leave no past view far from a keyframe."""

from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.policies.distance import pose_distance
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all

APPEARANCE_WEIGHT = 0.25
POSE_WEIGHT = 0.5
ARCHIVE_STRIDE = 4
ARCHIVE_LIMIT = 5000


class Archive(NamedTuple):
    """Every stride-th frame ever seen. The stride doubles when there are too many."""

    stride: int
    poses: torch.Tensor
    features: torch.Tensor | None


class KCenter(Policy):
    def select(self, pool: Pool) -> Selection:
        archive = _extended(pool)
        if len(pool.ids) <= pool.budget:
            return keep_all(pool, archive)
        cost = pose_distance(pool.poses, archive.poses).neg_().expm1_().mul_(-POSE_WEIGHT)
        if pool.features is not None and archive.features is not None:
            cost.add_(1 - pool.features @ archive.features.T, alpha=APPEARANCE_WEIGHT)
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
    none = None if pool.features is None else pool.features[:0]
    stride, poses, features = pool.state or Archive(ARCHIVE_STRIDE, pool.poses[:0], none)
    new = [row for row in range(pool.stored, len(pool.ids)) if not pool.ids[row] % stride]
    poses = torch.cat([poses, pool.poses[new]])
    if features is not None and pool.features is not None:
        features = torch.cat([features, pool.features[new]])
    while len(poses) > ARCHIVE_LIMIT:
        stride, poses, features = (
            2 * stride,
            poses[::2],
            None if features is None else features[::2],
        )
    return Archive(stride, poses, features)
