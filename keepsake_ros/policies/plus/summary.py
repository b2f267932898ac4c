"""A bounded, weighted summary of every view so far."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.compute.kernels import products
from keepsake_ros.policies.plus.medoids import Costs
from keepsake_ros.policies.views import Views

# Even before the summary is full, views this near are one.
_LEAST_RADIUS = 1e-3


class Separation(NamedTuple):
    """(N,M) each."""

    # About the angle by which the scene moves in the image.
    motion: Costs
    unlikeness: Costs | None
    cost: Costs


class Metric(NamedTuple):
    scene_depth: float
    # The share of motion in the cost, where there are features.
    pose_weight: float


def separation_of(first: Views, second: Views, metric: Metric) -> Separation:
    origin = first.poses[-1, :3, 3]

    def points(poses: torch.Tensor) -> torch.Tensor:
        turn = poses[:, :3, :3].flatten(1) * 0.5**0.5
        return torch.cat([turn, (poses[:, :3, 3] - origin) / metric.scene_depth], 1)

    # The squared distances, as one product in float64. cdist would make two more passes in it.
    ours, theirs = points(first.poses), points(second.poses)
    lengths = [part.square().sum(1, keepdim=True) for part in (ours, theirs)]
    ours = torch.cat([-2 * ours, lengths[0], torch.ones_like(lengths[0])], 1)
    theirs = torch.cat([theirs, torch.ones_like(lengths[1]), lengths[1]], 1)
    motion = (ours @ theirs.T).float().relu_().sqrt_()
    cost = motion.clamp(max=20).neg_().exp_().neg_().add_(1)
    if first.features is None or second.features is None:
        return Separation(motion.numpy(force=True), None, cost.numpy(force=True))
    unlikeness = products(first.features, second.features).neg_().add_(1).relu_()
    cost.lerp_(unlikeness, 1 - metric.pose_weight)
    return Separation(*(part.numpy(force=True) for part in (motion, unlikeness, cost)))


class Summary(NamedTuple):
    """An entry has the pose and stamp of its first view, and the mean features of all of them."""

    views: Views
    stamps: NDArray[np.int64]
    weights: Costs
    # A view within this cost of an entry joins it.
    radius: float = _LEAST_RADIUS

    def joined(self, other: "Summary") -> "Summary":
        stamps, weights = np.r_[self.stamps, other.stamps], np.r_[self.weights, other.weights]
        return Summary(self.views.joined(other.views), stamps, weights, self.radius)

    def merged(self, costs: Costs) -> "Summary":
        """Each of the last entries, whose costs to all are given, joins an earlier one or stays.

        Entries without weight go.
        """
        weights = self.weights
        first = len(weights) - len(costs)
        barred = np.where(weights > 0, np.float32(0), np.float32(np.inf))
        barred[first:] = np.inf
        joining, joined = [], []
        for row, to_others in enumerate(costs, first):
            nearest = int((to_others := to_others + barred).argmin())
            if to_others[nearest] <= self.radius:
                joining.append(row)
                joined.append(nearest)
            elif weights[row]:
                barred[row] = 0
        staying = np.flatnonzero(barred == 0)
        views, totals = self.views.take(staying.tolist()), weights[staying]
        into = np.searchsorted(staying, joined)
        np.add.at(totals, into, weights[joining])
        if joining and views.features is not None and self.views.features is not None:
            shares = views.features.new_tensor(weights[joining] / totals[into])
            pull = (self.views.features[joining] - self.views.features[joined]).mul_(
                shares[:, None]
            )
            # A product, since index_add is not deterministic on a GPU.
            targets, slots = np.unique(into, return_inverse=True)
            membership = shares.new_tensor(slots == np.arange(len(targets))[:, None])
            views.features[targets] += membership @ pull
        return Summary(views, self.stamps[staying], totals, self.radius)

    def within(self, most: int, metric: Metric) -> "Summary":
        summary = self
        while len(summary.weights) > most:
            costs = separation_of(summary.views, summary.views, metric).cost
            np.fill_diagonal(costs, np.inf)
            radius = max(summary.radius * 1.02, float(np.median(costs.min(1))))
            summary = summary._replace(radius=radius).merged(costs)
        return summary
