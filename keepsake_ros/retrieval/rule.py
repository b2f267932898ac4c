"""What a retrieval rule is asked, and what it answers."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.scale import (
    cautious_depth,
    fit_scene_depth,
    measured_scene_depth,
    views_to_fit,
)
from keepsake_ros.settings.memory import MemorySettings

# The numbers to work on at once: within a CPU's cache, and a modest share of a GPU's memory.
_CPU_BLOCK, _GPU_BLOCK = 1 << 17, 1 << 25
_MOST_MEASURED_KEYFRAMES = 32


class Query(NamedTuple):
    """N targets, which have been checked, for a bank of B keyframes that is not empty.

    Attributes:
        poses: (N,4,4) camera-to-world matrices with optical axes.
        intrinsics: (N,6) rows of fx, fy, cx, cy, width and height.
        excluded: (B,) flags for the keyframes that must not be returned, or None.
        k: The number of keyframes to return for each target, at most B.
        joint: Whether to choose one set for all the targets.
    """

    poses: Floats
    intrinsics: Floats
    excluded: NDArray[np.bool_] | None
    k: int
    joint: bool


class Ranking(NamedTuple):
    """A rule's answer, best first: (N,k) arrays, or (1,k) for a joint query.

    Attributes:
        rows: Places in `bank.keyframes`.
        scores: On a scale of the rule's own.
        found: False where nothing further sees the target.
        coverage: (N,) shares as in `Hits`. If left out, it is worked out from the rows.
    """

    rows: NDArray[np.intp]
    scores: NDArray[np.floating]
    found: NDArray[np.bool_]
    coverage: NDArray[np.float32] | None = None

    @classmethod
    def by_score(
        cls, scores: NDArray[np.floating], k: int, excluded: NDArray[np.bool_] | None = None
    ) -> "Ranking":
        """The best k of (N,B) scores, where zero means unseen. The older keyframe wins a tie."""
        if excluded is not None:
            scores = np.where(excluded, 0, scores)
        rows = scores.argmax(1)[:, None] if k == 1 else (-scores).argsort(kind="stable")[:, :k]
        best = np.take_along_axis(scores, rows, axis=1)
        return cls(rows, best, best > 0)


class Rule:
    """The base of a retrieval rule. One is made for each version of a bank, at its first query.

    Several threads may call `rank` at once.
    """

    # If false, `rank` never gets a joint query: the set is made from its picks for each target.
    chooses_jointly: ClassVar[bool] = False

    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        self.bank = bank
        self.settings = settings

    def rank(self, query: Query) -> Ranking:
        """The best keyframes for each target."""
        raise NotImplementedError


def blocks(rows: range, numbers_per_row: int, device: torch.device) -> Iterator[slice]:
    """Splits work into steps of a bounded size, between which other threads get their turn."""
    size = max((_CPU_BLOCK if device.type == "cpu" else _GPU_BLOCK) // numbers_per_row, 1)
    return (slice(start, min(start + size, rows.stop)) for start in rows[::size])


def trust_of(bank: Bank) -> Floats:
    """(B,)"""
    return np.broadcast_to(bank.trust, len(bank.keyframes))


class SceneScale(NamedTuple):
    """In metres: as set, else measured from the keyframes' depth, else fitted to their features."""

    # The typical distance to what the keyframes show.
    depth: float
    # The travel that changes a view as much as turning by one radian. Only a fit tells them apart.
    travel: float

    @classmethod
    def of(cls, bank: Bank, settings: MemorySettings) -> "SceneScale":
        if settings.scene_depth:
            return cls(settings.scene_depth, settings.scene_depth)
        if "scene scale" not in bank.rules:
            stride = len(bank.keyframes) // _MOST_MEASURED_KEYFRAMES + 1
            if measured := measured_scene_depth(bank.columns.depth_grids[::stride].tolist()):
                bank.rules["scene scale"] = cls(measured, measured)
            else:
                fitted = _fitted_depth(bank)
                bank.rules["scene scale"] = cls(cautious_depth(fitted), fitted)
        scale: SceneScale = bank.rules["scene scale"]
        return scale


def _fitted_depth(bank: Bank) -> float:
    rows, columns = views_to_fit(len(bank.keyframes)), bank.columns
    features = None if columns.features is None else torch.from_numpy(columns.features[rows])
    return fit_scene_depth(torch.from_numpy(columns.poses[rows]), features, bank.ids[rows])


def scene_depth_of(bank: Bank, settings: MemorySettings) -> float:
    """The typical distance to what the keyframes show."""
    return SceneScale.of(bank, settings).depth
