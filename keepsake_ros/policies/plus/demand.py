"""What the keyframes have to stand in for: past views and surface points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.plus.costs import squared_distances
from keepsake_ros.policies.plus.past_views import PastViews
from keepsake_ros.policies.plus.surfaces import SurfacePoints
from keepsake_ros.policies.plus.table import Flags, Rows, Singles, TableT

# What Python and NumPy need for one Demand's two tables and twelve arrays, even when empty.
_BYTES_OF_OBJECTS = 2200


class Demand(NamedTuple):
    views: PastViews
    points: SurfacePoints

    @classmethod
    def joined(cls, parts: Sequence["Demand"]) -> "Demand":
        if len(parts) == 1:
            return parts[0]
        views = PastViews.joined([part.views for part in parts])
        return cls(views, SurfacePoints.joined([part.points for part in parts]))

    @property
    def owners(self) -> Rows:
        return np.union1d(self.views.owners, self.points.owners)

    @property
    def nbytes(self) -> int:
        return self.views.nbytes + self.points.nbytes + _BYTES_OF_OBJECTS

    def oldest_first(self) -> "Demand":
        """In an order that does not depend on what was shelved when, or on a save in between."""
        views, points = self
        return Demand(
            views.take(np.lexsort((views.owners, views.stamps))),
            points.take(np.lexsort((points.owners, points.stamps))),
        )

    def owned_by(self, ids: Rows) -> "Demand":
        views, points = self
        return Demand(
            views.take(np.isin(views.owners, ids)), points.take(np.isin(points.owners, ids))
        )

    def adopted_by(self, ids: Rows, positions: Floats) -> "Demand":
        """What has none of these keyframes as its owner goes to the nearest of them."""
        # Only edits come here, and the import would add a quarter of a second to every start.
        from scipy.spatial import KDTree

        index = KDTree(positions)

        def adopted(owners: Rows, places: Floats) -> Rows:
            orphans, owners = ~np.isin(owners, ids), owners.copy()
            owners[orphans] = ids[index.query(places[orphans])[1]]
            return owners

        views, points = self
        return Demand(
            replace(views, owners=adopted(views.owners, views.poses[:, :3, 3])),
            replace(points, owners=adopted(points.owners, points.positions)),
        )

    def handed_to(self, ids: Rows, positions: Floats, view_costs: Singles, seen: Flags) -> "Demand":
        """With the best owners among these keyframes, for which each argument has a row."""
        views, points = self
        view_owners = view_costs.argmin(0)
        point_owners = seen.argmax(0)
        unseen = ~seen.any(0)
        offsets = points.positions[unseen] - positions[0]
        point_owners[unseen] = squared_distances(offsets, positions - positions[0]).argmin(1)
        return Demand(
            replace(views, owners=ids[view_owners]), replace(points, owners=ids[point_owners])
        )

    def by_owner(self, ids: Rows) -> dict[int, "Demand"]:
        views = _split(self.views, self.views.owners, ids)
        points = _split(self.points, self.points.owners, ids)
        return dict(zip(ids.tolist(), map(Demand, views, points), strict=True))


class DemandStore(NamedTuple):
    """All the demand. An update touches only that of the keyframes that take part in it."""

    # That of the last update's keyframes. In a small bank, those are all of them.
    active: Demand
    # That of every other keyframe, by its id.
    shelved: dict[int, Demand]
    shelved_bytes: int = 0

    @property
    def nbytes(self) -> int:
        return self.active.nbytes + self.shelved_bytes

    def whole(self) -> Demand:
        return Demand.joined([self.active, *self.shelved.values()])

    def turned_to(self, ids: Rows) -> "DemandStore":
        """With the demand of exactly these keyframes active."""
        leaving = np.setdiff1d(self.active.owners, ids, assume_unique=True)
        if not len(leaving) and not self.shelved:
            return self
        outgoing = self.active.by_owner(leaving)
        shelved = self.shelved | outgoing
        incoming = [shelved.pop(id) for id in ids.tolist() if id in self.shelved]
        growth = sum(each.nbytes for each in outgoing.values())
        growth -= sum(each.nbytes for each in incoming)
        active = Demand.joined([self.active.owned_by(ids), *incoming]).oldest_first()
        return DemandStore(active, shelved, self.shelved_bytes + growth)


def _split(table: TableT, owners: Rows, ids: Rows) -> list[TableT]:
    order = owners.argsort(kind="stable")
    starts = owners[order].searchsorted(ids)
    ends = owners[order].searchsorted(ids, side="right")
    return [table.take(order[start:end]) for start, end in zip(starts, ends, strict=True)]
