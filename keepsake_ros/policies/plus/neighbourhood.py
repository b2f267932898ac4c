"""Which keyframes take part in an update, so that its cost does not grow with the bank."""

from typing import NamedTuple

import numpy as np

from keepsake_ros.bank.columns import Columns
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.plus.costs import Metric, squared_distances
from keepsake_ros.policies.plus.table import Rows

# In a bank up to this size, all of them do.
WHOLE_BANK = 64
# Otherwise: this many around the new frames, or one for each if there are more frames...
NEAR = 40
# ...and this many around the least useful keyframe elsewhere, so that its slot can move.
FAR = 16
# A view's place lies this many scene depths before the camera.
_AHEAD = 0.5
# The spatial index narrows the search to this many times as many, around a few of the centres.
_SHORTLIST = 4
_MOST_SEARCHES = 8


class Neighbourhood(NamedTuple):
    """Rows of the pool, ascending."""

    rows: Rows
    # Those whose own neighbours are here too, so that their worth is not overrated.
    inner: Rows

    @classmethod
    def of(
        cls, kept: Rows, new: Rows, columns: Columns, worth: Floats | None, metric: Metric
    ) -> "Neighbourhood":
        """`columns` and `worth` are the whole pool's. No worth: nothing need go."""
        if len(kept) <= WHOLE_BANK:
            return cls(kept, kept)
        parts = []
        if len(new):
            parts.append(_around(new, kept, max(NEAR, len(new)), columns, metric))
        if worth is not None:
            elsewhere = worth.copy()
            for near in parts:
                elsewhere[near] = np.inf
            cheapest = kept[[int(elsewhere[kept].argmin())]]
            count = FAR if len(new) else NEAR + FAR
            parts.append(np.r_[cheapest, _around(cheapest, kept, count, columns, metric)])
        inner = [part[: len(part) // 2] for part in parts]
        return cls(np.unique(np.concatenate(parts)), np.unique(np.concatenate(inner)))


def _around(centres: Rows, kept: Rows, count: int, columns: Columns, metric: Metric) -> Rows:
    """The kept rows that look at places nearest to those that the centres do, nearest first."""
    wanted_poses = columns.poses[centres]
    origin = wanted_poses[0, :3, 3]

    def places(poses: Floats) -> Floats:
        ahead = _AHEAD * metric.scene_depth * poses[:, :3, 2]
        return np.asarray(poses[:, :3, 3] - origin + ahead)

    if len(kept) > _SHORTLIST * count:
        excluded = np.ones(len(columns.ids), bool)
        excluded[kept] = False
        some = wanted_poses[:: -(1 + len(centres) // _MOST_SEARCHES)]
        kept = np.unique(columns.near(some, _SHORTLIST * count, excluded))
    wanted, offered = places(wanted_poses), places(columns.poses[kept])
    distances = squared_distances(wanted, offered).min(0)
    return np.asarray(kept[distances.argsort(kind="stable")[:count]])
