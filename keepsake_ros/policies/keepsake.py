"""The published policy: a view is worth keeping when few others could stand in for it."""

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.distance import pose_distance
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.limits import MAX_PAIRWISE_BUDGET
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all
from keepsake_ros.settings.memory import MemorySettings


class Keepsake(Policy):
    """Scores the pool once, and evicts the lowest. Keywords override settings, for ablations."""

    largest_budget = MAX_PAIRWISE_BUDGET

    def __init__(self, settings: MemorySettings, **ablation: float) -> None:
        super().__init__(settings.replace(**ablation))

    def select(self, pool: Pool) -> Selection:
        settings = self.settings
        if settings.pose_weight == 0 and pool.features is None:
            raise InputError("a policy that weighs appearance alone needs images or features")
        surplus = len(pool.ids) - pool.budget
        if surplus <= 0:
            return keep_all(pool)
        affinity = self.affinity(pool)
        priority = self.priorities(affinity)
        priority[pool.protected(first=settings.pin_first, newest=settings.protect_newest)] = np.inf
        # A stable sort puts the older of a tie first, among those that go.
        kept = priority.argsort(kind="stable")[surplus:]

        def why(row: int) -> str:
            others = affinity[row]
            return (
                f"{(others >= settings.substitute_threshold).sum()} strong substitutes; the "
                f"closest was {pool.ids[others.argmax()]}, at affinity {others.max():.2f}"
            )

        return Selection(kept.tolist(), why)

    def affinity(self, pool: Pool) -> Floats:
        """(N,N): how well each frame could stand in for each other one. The diagonal is zero."""
        # These matrices are large at a large budget, so they are changed in place.
        affinity = pose_distance(pool.poses, pool.poses).neg_().exp_()
        if pool.features is not None:
            likeness = (pool.features @ pool.features.T).clamp_(min=0)
            weight = self.settings.pose_weight
            affinity.mul_(weight).add_(likeness, alpha=1 - weight)
        # Mirroring one triangle makes a pair of mutual best matches tie exactly.
        upper: Floats = affinity.triu_(1).numpy(force=True)
        return upper + upper.T

    def priorities(self, affinity: Floats) -> Floats:
        """(N,): the worth of keeping each frame."""
        settings = self.settings
        substitutes = (affinity >= settings.substitute_threshold).sum(axis=1)
        scarcity = 1 - np.minimum(substitutes / settings.substitute_saturation, 1)
        rarity = 1 / (substitutes + 1)
        uniqueness = 1 - affinity.max(axis=1)
        return np.asarray(
            settings.redundancy_weight * scarcity
            + settings.rarity_weight * rarity
            + settings.uniqueness_weight * uniqueness
        )
