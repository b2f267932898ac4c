"""What a retrieval rule sees, and what it answers."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats


class Query(NamedTuple):
    poses: Floats
    # (N,6) rows, or None for those of the newest keyframe.
    intrinsics: Floats | None
    # One flag per keyframe, or None.
    excluded: NDArray[np.bool_] | None
    # At most the size of the bank.
    k: int
    joint: bool


class Ranking(NamedTuple):
    """Each is (N,k), best first. Rows index the bank."""

    rows: NDArray[np.intp]
    scores: NDArray[np.floating]
    found: NDArray[np.bool_]

    @classmethod
    def joined(cls, parts: list["Ranking"], axis: int = 0) -> "Ranking":
        if len(parts) == 1:
            return parts[0]
        rows, scores, found = (np.concatenate(each, axis) for each in zip(*parts, strict=True))
        return cls(rows, scores, found)


class Rule(Protocol):
    """Made once per bank, from the bank and the settings. It samples on the bank's device."""

    def rank(self, query: Query) -> Ranking: ...


def rank_by_score(
    scores: NDArray[np.floating], k: int, excluded: NDArray[np.bool_] | None = None
) -> Ranking:
    """The best of (N,B) scores, where zero means unseen. The older keyframe wins a tie."""
    if excluded is not None:
        scores = np.where(excluded, 0, scores)
    rows = scores.argmax(1)[:, None] if k == 1 else (-scores).argsort(kind="stable")[:, :k]
    best = scores[np.arange(len(rows))[:, None], rows]
    return Ranking(rows, best, best > 0)


def block_size(floats_per_target: int, device: torch.device) -> int:
    """Targets to score at once: within a CPU's cache, and a modest share of a GPU's memory."""
    return max((1 << 17 if device.type == "cpu" else 1 << 25) // floats_per_target, 1)
