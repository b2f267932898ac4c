"""A bounded, weighted summary of every view so far."""

from dataclasses import dataclass

import numpy as np

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.plus.contenders import Contenders
from keepsake_ros.policies.plus.costs import Looks, Metric
from keepsake_ros.policies.plus.table import Flags, Rows, Singles, Table

# A place weighs at least this much of an even share, so that a rare one is not starved.
EVEN_SHARE = 0.2
# A view that costs a keyframe this much is of another place.
OTHER_PLACE = 0.5
# Thinning leaves this share of the limit, so that it is seldom needed.
_THINNED_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class PastViews(Table):
    """An entry has the pose and time of its first view, and the mean features of all of them."""

    poses: Floats
    features: Singles
    stamps: Rows
    moments: Floats
    # How long it was in view, in frames of 1/30 s.
    weights: Floats
    dark: Flags
    # The share of its views that had measured depth, and so also left surface points.
    depth_shares: Floats
    # The id of the keyframe that stands in for it best.
    owners: Rows

    @classmethod
    def none(cls, feature_length: int) -> "PastViews":
        return cls(
            poses=np.empty((0, 4, 4)),
            features=np.empty((0, feature_length), np.float32),
            stamps=np.empty(0, np.int64),
            moments=np.empty(0),
            weights=np.empty(0),
            dark=np.empty(0, bool),
            depth_shares=np.empty(0),
            owners=np.empty(0, np.int64),
        )

    @classmethod
    def of_new_frames(cls, contenders: Contenders, visits: Floats) -> "PastViews":
        new, records = contenders.new, contenders.records
        return cls(
            contenders.poses[new],
            contenders.features[new],
            contenders.stamps[new],
            records.moments[new],
            visits,
            records.dark[new],
            np.isin(new, contenders.with_depth) * (contenders.generations[new] == 0) * 1.0,
            records.ids[new],
        )

    @property
    def looks(self) -> Looks:
        return Looks(self.poses, self.features, self.dark)

    def shares(self, costs: Singles) -> Floats:
        """Each entry's share of the time, with a floor that is even across places.

        `costs` has a row for each contender.
        """
        same_place = (costs < OTHER_PLACE) & (self.weights > 0)
        nearest = costs.argmin(0)
        entries_there = np.maximum(same_place.sum(1), 1)[nearest]
        by_place = same_place[nearest, np.arange(len(self))] / entries_there
        floor = EVEN_SHARE * by_place / max(by_place.sum(), 1e-9)
        return np.asarray(np.maximum(self.weights / max(self.weights.sum(), 1), floor))

    def thinned(self, most: int, metric: Metric) -> "PastViews":
        """Drops entries without weight and, if too many are left, merges the closest."""
        views = self if self.weights.all() else self.take(self.weights > 0)
        if len(views) > most:
            while (surplus := len(views) - int(_THINNED_SHARE * most)) > 0:
                views = views._merged(*_closest_pairs(views, surplus, metric))
        return views

    def _merged(self, earlier: Rows, later: Rows) -> "PastViews":
        staying = np.delete(np.arange(len(self)), later)
        merged, into = self.take(staying), staying.searchsorted(earlier)
        merged.weights[into] += self.weights[later]
        share = self.weights[later] / merged.weights[into]
        merged.features[into] += share[:, None] * (self.features[later] - self.features[earlier])
        merged.depth_shares[into] += share * (self.depth_shares[later] - self.depth_shares[earlier])
        return merged


def _closest_pairs(views: PastViews, most: int, metric: Metric) -> tuple[Rows, Rows]:
    """The earlier and the later entry of up to `most` pairs, which share no entry."""
    costs = metric.between(views.looks, views.looks).cost
    np.fill_diagonal(costs, np.inf)
    nearest = costs.argmin(1)
    closest_first = costs[np.arange(len(views)), nearest].argsort(kind="stable")
    paired: set[int] = set()
    pairs: list[list[int]] = []
    # An entry that is far from all others stays, even if its neighbour is free.
    for entry in closest_first[: 3 * most].tolist():
        pair = {entry, int(nearest[entry])}
        if len(pairs) < most and paired.isdisjoint(pair):
            paired |= pair
            pairs.append(sorted(pair))
    earlier, later = np.array(pairs).T
    return earlier, later
