"""Chooses the contenders that serve the demand most cheaply."""

from typing import NamedTuple

import numpy as np

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.plus.contenders import Contenders
from keepsake_ros.policies.plus.demand import Demand
from keepsake_ros.policies.plus.medoids import Medoids
from keepsake_ros.policies.plus.past_views import PastViews
from keepsake_ros.policies.plus.surfaces import viewer_groups
from keepsake_ros.policies.plus.table import Flags, Rows, Singles

# What a picture whose surfaces no keyframe sees costs, beside the cost of its look.
HOLE_COST = 1.2
# A view without depth has only its look to claim a slot with, so that counts this many times.
WITHOUT_DEPTH = 3.0
# A generated frame from this long after a view, in frames of 1/30 s, is at best a copy of it, and
# at worst a new invention. It costs this much more to stand in for that view.
COPY_DELAY = 90
COPY_COST = 1.0
# Every keyframe pays this share of its distrust as if it were a view's, which breaks ties.
_RENT = 0.01


def copy_costs(contenders: Contenders, views: PastViews) -> Singles:
    """(N,M). They keep a place as it was first drawn, however often it is drawn again."""
    is_later = contenders.records.moments[:, None] > views.moments + COPY_DELAY
    is_generated = contenders.generations[:, None] > 0
    return np.float32(COPY_COST) * (is_later & is_generated)


class Problem(NamedTuple):
    # A row for each contender, and a column for each view or group of points, already weighted.
    costs: Singles
    rents: Singles
    # The number of frames that a total cost of 1 stands for.
    visits: float

    @classmethod
    def of(cls, demand: Demand, view_costs: Singles, seen: Flags, distrust: Singles) -> "Problem":
        views, points = demand
        visits = max(float(views.weights.sum()), 1)
        weights = views.shares(view_costs) * np.interp(
            views.depth_shares, (0, 1), (WITHOUT_DEPTH, 1)
        )
        costs = (view_costs + distrust[:, None]) * weights.astype(np.float32)
        if len(points):
            examples, groups = viewer_groups(seen)
            group_weights = HOLE_COST * np.bincount(groups, points.weights) / visits
            point_costs = np.where(seen[:, examples], np.minimum(distrust, 1)[:, None], 1)
            costs = np.hstack([costs, (point_costs * group_weights).astype(np.float32)])
        return cls(costs, _RENT * distrust / max(len(views), 1), visits)

    def solved(
        self, stored: int, budget: int, pinned: list[int], passing: list[int]
    ) -> tuple[Rows, Floats]:
        """The chosen contenders, ascending, and what it would cost to lose each.

        The first `stored` are the start. Those that are `passing` must stay for now, but soon need
        not, so the others must not come to rely on them.
        """
        medoids = Medoids(self.costs, self.rents, range(stored), pinned)
        if len(self.costs) > budget:
            medoids.resize(budget - len(passing))
            medoids.swap()
        for contender in passing:
            if contender not in medoids.rows:
                medoids.add(contender)
        medoids.resize(min(budget, len(self.costs)))
        order = np.argsort(medoids.rows)
        return np.array(medoids.rows)[order], self.visits * medoids.losses()[order]
