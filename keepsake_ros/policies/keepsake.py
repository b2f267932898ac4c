"""The published policy: a view is worth keeping when few others could stand in for it."""

import numpy as np
import torch

from keepsake_ros.compute.kernels import in_place, products
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.distance import median_scale, separation
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.pool import Policy, Pool, Selection, keep_all
from keepsake_ros.settings.memory import MemorySettings

# Rows of the affinity's upper triangle to take at once: on a CPU, what stays in its cache.
_STRIP = {"cpu": 128, "cuda": 2048}


class Keepsake(Policy):
    def __init__(self, settings: MemorySettings, **ablation: float) -> None:
        self.settings = settings.replace(**ablation)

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

        def why(row: int) -> str:
            others = _row_of(affinity, row)
            return (
                f"{(others >= settings.substitute_threshold).sum()} strong substitutes; the "
                f"closest was {pool.ids[others.argmax()]}, at affinity {others.max():.2f}"
            )

        # A stable sort puts the older of a tie first, among those that go.
        return Selection(sorted(priority.argsort(kind="stable")[surplus:].tolist()), why)

    @torch.inference_mode()
    def affinity(self, pool: Pool) -> list[Floats]:
        """Strips of the upper triangle. With each pair taken once, mutual matches tie exactly."""
        poses, features, step = pool.poses, pool.features, _STRIP[pool.poses.device.type]
        starts = range(0, len(poses), step)
        rests = [poses[start:] for start in starts]
        apart = [separation(rest[:step] if len(rest) > step else rest, rest) for rest in rests]
        scale = median_scale(*(metres.triu_(1) for metres, _ in apart))
        strips = []
        for start, (metres, radians) in zip(starts, apart, strict=True):
            strip = in_place("exp", radians.mul_(-2 / np.pi).add_(metres, alpha=-1 / scale))
            if features is not None:
                cosine = products(features[start : start + step], features[start:]).relu_()
                weight = self.settings.pose_weight
                strip.mul_(weight).add_(cosine, alpha=1 - weight)
            strips.append(strip.triu_(1).numpy(force=True))
        return strips

    def priorities(self, affinity: list[Floats]) -> Floats:
        settings, count = self.settings, affinity[0].shape[1]
        substitutes, closest = np.zeros((2, count))
        for strip in affinity:
            start = count - strip.shape[1]
            strong = (strip >= settings.substitute_threshold).view(np.uint8)
            for axis, rows in ((1, slice(start, start + len(strip))), (0, slice(start, None))):
                substitutes[rows] += strong.sum(axis, dtype=np.uint16)
                np.maximum(closest[rows], strip.max(axis), out=closest[rows])
        if not settings.substitute_threshold:
            # The method then counts a whole row, where the strips' zeros would count twice.
            substitutes[:] = count
        scarcity = np.maximum(1 - substitutes / settings.substitute_saturation, 0)
        rarity = settings.rarity_weight / (substitutes + 1)
        uniqueness = settings.uniqueness_weight * (1 - closest)
        return np.asarray(settings.redundancy_weight * scarcity + rarity + uniqueness)


def _row_of(affinity: list[Floats], row: int) -> Floats:
    values = np.zeros(affinity[0].shape[1])
    for strip in affinity:
        start = len(values) - strip.shape[1]
        if start <= row:
            values[start : start + len(strip)] += strip[:, row - start]
        if start <= row < start + len(strip):
            values[start:] += strip[row - start]
    return values
