"""What a retrieval rule sees, and what it answers."""

from typing import NamedTuple, Protocol

import torch

from keepsake_ros.geometry import Floats


class Query(NamedTuple):
    """Tensors are on the bank's device."""

    poses: torch.Tensor
    # (N,6) rows, or None for those of the newest keyframe.
    intrinsics: Floats | None
    # One flag per keyframe, or None.
    excluded: torch.Tensor | None
    # At most the size of the bank.
    k: int
    joint: bool


class Ranking(NamedTuple):
    """Each is (N,k), best first. Rows index the bank."""

    rows: torch.Tensor
    scores: torch.Tensor
    found: torch.Tensor


class Rule(Protocol):
    """Made once per bank, from the bank and the settings."""

    def rank(self, query: Query) -> Ranking: ...


def rank_by_score(scores: torch.Tensor, k: int, excluded: torch.Tensor | None = None) -> Ranking:
    """The best of (N,B) scores, where zero means unseen. The older keyframe wins a tie."""
    if excluded is not None:
        scores = scores.masked_fill(excluded, 0)
    if k == 1:
        best, rows = scores.max(1, keepdim=True)
    else:
        best, rows = (part[:, :k] for part in scores.sort(descending=True, stable=True))
    return Ranking(rows, best, best.bool())


def block_size(floats_per_target: int, device: torch.device) -> int:
    """Targets to score at once: within a CPU's cache, and a modest share of a GPU's memory."""
    return max((1 << 17 if device.type == "cpu" else 1 << 25) // floats_per_target, 1)
