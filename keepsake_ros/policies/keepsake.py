"""The published policy: a view is worth keeping when few others could stand in for it."""

import math

import torch

from keepsake_ros.errors import InputError
from keepsake_ros.policies.distance import pose_distance
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all
from keepsake_ros.settings import MemorySettings


class Keepsake(Policy):
    def __init__(self, settings: MemorySettings, **ablation: float) -> None:
        self.settings = settings.replace(**ablation)

    @torch.inference_mode()
    def select(self, pool: Pool) -> Selection:
        settings = self.settings
        if settings.pose_weight == 0 and pool.features is None:
            raise InputError("a policy that weighs appearance alone needs images or features")
        surplus = len(pool.ids) - pool.budget
        if surplus <= 0:
            return keep_all(pool)
        affinity = self.affinity(pool)
        priority = self.priorities(affinity)
        priority[pool.protected(first=settings.pin_first, newest=settings.protect_newest)] = (
            math.inf
        )

        def why(row: int) -> str:
            substitutes = int((affinity[row] >= settings.substitute_threshold).sum())
            return (
                f"{substitutes} strong substitutes; the closest was "
                f"{pool.ids[int(affinity[row].argmax())]}, at affinity {affinity[row].max():.2f}"
            )

        # A stable sort puts the older of a tie first, among those that go.
        return Selection(sorted(priority.argsort(stable=True)[surplus:].tolist()), why)

    def affinity(self, pool: Pool) -> torch.Tensor:
        affinity = pose_distance(pool.poses, pool.poses).neg_().exp_()
        if pool.features is not None:
            cosine = (pool.features @ pool.features.T).relu_().double()
            affinity = cosine.lerp_(affinity, self.settings.pose_weight)
        # Mutual best matches must tie exactly, which a matrix product's rounding does not promise.
        upper = affinity.triu_(1)
        return upper + upper.T

    def priorities(self, affinity: torch.Tensor) -> torch.Tensor:
        settings = self.settings
        substitutes = (affinity >= settings.substitute_threshold).sum(1, dtype=affinity.dtype)
        scarcity = (1 - substitutes / settings.substitute_saturation).relu_()
        rarity = settings.rarity_weight / (substitutes + 1)
        uniqueness = 1 - affinity.amax(1)
        priority: torch.Tensor = rarity.add_(scarcity, alpha=settings.redundancy_weight)
        return priority.add_(uniqueness, alpha=settings.uniqueness_weight)
