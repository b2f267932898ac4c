"""Finds the keyframes near a pose without looking at the others."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.paged import Paged, Rows
from keepsake_ros.geometry.poses import Floats

# The tree is built anew once this many keyframes have come or gone. A smaller bank has none.
MOST_CHANGES = 512
# Headings count too, or the views of a camera that turns on the spot would all be equally near.
METRES_PER_RADIAN = 1.0


class SpatialIndex(NamedTuple):
    """A k-d tree of the keyframes of some earlier version, which later versions share.

    Those that have gone since are skipped. Those that have come are the last rows, since ids
    ascend, and are compared one by one. So the answer is exact, however old the tree is.
    """

    tree: Any = None
    tree_ids: NDArray[np.int64] = np.empty(0, np.int64)

    def refreshed(self, ids: NDArray[np.int64], poses: Paged) -> "SpatialIndex":
        """For a later version whose keyframes have not moved. It is mostly the same index."""
        in_tree = self._rows_in_tree(ids)
        changes = (len(ids) - in_tree) + (len(self.tree_ids) - in_tree)
        if changes <= MOST_CHANGES:
            return self
        if len(ids) <= MOST_CHANGES:
            return SpatialIndex()
        # The import takes a quarter of a second, which a small memory never needs to spend.
        from scipy.spatial import KDTree

        points = _points_of(poses.whole())
        return SpatialIndex(KDTree(points, balanced_tree=False, compact_nodes=False), ids)

    def nearest(
        self,
        ids: NDArray[np.int64],
        poses: Paged,
        targets: Floats,
        count: int,
        excluded: NDArray[np.bool_] | None,
    ) -> Rows:
        """See `Columns.near`."""
        points = _points_of(targets)
        newer = np.arange(self._rows_in_tree(ids), len(ids))
        if excluded is not None:
            newer = newer[~excluded[newer]]
        count = min(count, len(ids) - (0 if excluded is None else int(excluded.sum())))
        offsets = points[:, None] - _points_of(poses[newer])
        distances = np.sqrt(np.einsum("nri,nri->nr", offsets, offsets))
        rows = np.broadcast_to(newer, distances.shape)
        if self.tree is not None and count:
            older, older_distances = self._search(ids, points, count, excluded)
            rows = np.concatenate([older, rows], axis=1)
            distances = np.concatenate([older_distances, distances], axis=1)
        if count < rows.shape[1]:
            rows = np.take_along_axis(rows, distances.argpartition(count, axis=1)[:, :count], 1)
        return np.sort(rows)

    def _rows_in_tree(self, ids: NDArray[np.int64]) -> int:
        return 0 if self.tree is None else int(ids.searchsorted(self.tree_ids[-1], side="right"))

    def _search(
        self,
        ids: NDArray[np.int64],
        points: Floats,
        count: int,
        excluded: NDArray[np.bool_] | None,
    ) -> tuple[Rows, Floats]:
        """At least `count` usable rows for each point, if the tree has them. Others are at inf."""
        asked = count + count // 4 + 1
        while True:
            asked = min(asked, len(self.tree_ids))
            distances, entries = self.tree.query(points, asked)
            found_ids = self.tree_ids[entries]
            rows = ids.searchsorted(found_ids).clip(max=len(ids) - 1)
            usable = ids[rows] == found_ids
            if excluded is not None:
                usable &= ~excluded[rows]
            if asked == len(self.tree_ids) or usable.sum(axis=1).min() >= count:
                return rows, np.where(usable, distances, np.inf)
            asked *= 2


def _points_of(poses: Floats) -> Floats:
    """(N,6): where each camera stands, and which way it looks."""
    return np.concatenate([poses[:, :3, 3], METRES_PER_RADIAN * poses[:, :3, 2]], axis=1)
