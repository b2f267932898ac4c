"""The published policy: a view is worth keeping when few others could stand in for it."""

import math

import torch

from keepsake_ros.policies.pool import Pool
from keepsake_ros.settings import MemorySettings


class Keepsake:
    def __init__(self, settings: MemorySettings) -> None:
        self.settings = settings

    @torch.inference_mode()
    def select(self, pool: Pool) -> torch.Tensor:
        surplus = len(pool.ids) - self.settings.budget
        if surplus <= 0:
            return torch.arange(len(pool.ids), device=pool.poses.device)
        priority = self.priorities(pool)
        # Pins are only the highest priorities, so they cannot exceed the budget.
        if self.settings.protect_newest:
            priority[-1] = torch.finfo(priority.dtype).max
        if self.settings.pin_first:
            priority[0] = math.inf
        # A stable sort puts the older of a tie first, among those that go.
        return priority.argsort(stable=True)[surplus:].sort().values

    def priorities(self, pool: Pool) -> torch.Tensor:
        settings = self.settings
        affinity = self._affinity(pool)
        substitutes = (affinity >= settings.substitute_threshold).sum(1, dtype=affinity.dtype)
        redundancy = (substitutes / settings.substitute_saturation).clamp_(max=1)
        rarity = settings.rarity_weight / (substitutes + 1)
        uniqueness = settings.uniqueness_weight * (1 - affinity.amax(1))
        priority: torch.Tensor = 1 - redundancy + rarity + uniqueness
        return priority

    def _affinity(self, pool: Pool) -> torch.Tensor:
        affinity = pose_distance(pool.poses).neg_().exp_()
        if pool.features is not None:
            cosine = (pool.features @ pool.features.T).relu_().double()
            affinity = cosine.lerp_(affinity, self.settings.pose_weight)
        # Mutual best matches must tie exactly, which a matrix product's rounding does not promise.
        upper = affinity.triu_(1)
        return upper + upper.T


def pose_distance(poses: torch.Tensor) -> torch.Tensor:
    """Pairwise distance over its median, plus rotation over a right angle."""
    positions = poses[:, :3, 3].contiguous()
    # The matrix-product shortcut would lose millimetres at UTM magnitudes.
    distance = torch.cdist(positions, positions, compute_mode="donot_use_mm_for_euclid_dist")
    rotations = poses[:, :3, :3].reshape(-1, 9)
    angle = (rotations @ rotations.T).sub_(1).div_(2).clamp_(-1, 1).acos_()
    return distance.div_(_scale(distance)).add_(angle, alpha=2 / math.pi)


def _scale(distances: torch.Tensor) -> float:
    # NumPy selects many times faster than torch, whose median also ignores the upper middle value.
    # Each pair is there twice, which leaves the median as it is.
    values = distances.cpu().numpy()
    values = values[values > 1e-8]
    if not values.size:
        return 1.0
    upper = values.size // 2
    values.partition(upper)
    return max(float(values[:upper].max() + values[upper]) / 2, 1e-6)
