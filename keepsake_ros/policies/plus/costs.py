"""How badly one view stands in for another."""

from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.plus.table import Flags, Singles

# Beyond this many scene depths, two views cannot see each other's place, however alike they look.
REACH = 2.0
# Their cost then rises towards this much more, and is halfway there after FAR_SCALE more depths.
# It never stops rising, so that on a long route the keyframes spread out.
FAR_COST = 2.0
FAR_SCALE = 8.0


class Looks(NamedTuple):
    poses: Floats
    features: Singles
    dark: Flags


class Separation(NamedTuple):
    """(N,M) each."""

    # About the angle by which the scene moves in the image.
    motion: Singles
    # One less the features' cosine. None when running on poses alone.
    unlikeness: Singles | None
    cost: Singles


class Metric(NamedTuple):
    scene_depth: float
    # The share of motion in the cost, where there are features.
    pose_weight: float

    def between(self, first: Looks, second: Looks) -> Separation:
        travel, motion = self.travel_and_motion(first.poses, second.poses)
        cost = 1 - np.exp(-motion)
        unlikeness = None
        if first.features.shape[1]:
            unlikeness = np.maximum(1 - _products(first.features, second.features), 0)
            by_look = self.pose_weight * cost + (1 - self.pose_weight) * unlikeness
            # A lit view stands in for a dark one of the same place, though they look unlike.
            cost = np.where(first.dark[:, None] == second.dark, by_look, cost)
        beyond = np.maximum(travel - REACH, 0)
        return Separation(motion, unlikeness, cost + FAR_COST * beyond / (beyond + FAR_SCALE))

    def travel_and_motion(self, first: Floats, second: Floats) -> tuple[Singles, Singles]:
        """(N,M) distances in scene depths, and those combined with the angles."""
        origin = first[-1, :3, 3]
        ours, theirs = ((poses[:, :3, 3] - origin) / self.scene_depth for poses in (first, second))
        travel_squared = squared_distances(ours, theirs)
        ours, theirs = (poses[:, :3, :3].reshape(-1, 9) for poses in (first, second))
        turn_squared = squared_distances(ours, theirs) / 2
        return np.sqrt(travel_squared), np.sqrt(travel_squared + turn_squared)


def squared_distances(first: Floats, second: Floats) -> Singles:
    lengths = np.square(first).sum(1)[:, None] + np.square(second).sum(1)
    products = (torch.from_numpy(first) @ torch.from_numpy(second).T).numpy()
    return np.asarray(np.maximum(lengths - 2 * products, 0), np.float32)


def _products(first: Singles, second: Singles) -> Singles:
    # In torch, which keeps to the threads setting. NumPy's BLAS would take every core.
    products: Singles = (torch.from_numpy(first) @ torch.from_numpy(second).T).numpy()
    return products
