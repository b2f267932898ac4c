"""What a policy sees, and what it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch


class Pool(NamedTuple):
    """The bank followed by the new frames, oldest first."""

    ids: list[int]
    # float64
    poses: torch.Tensor
    # float32 of unit length, or None when running on poses alone.
    features: torch.Tensor | None
    # The number of rows that come from the bank.
    stored: int = 0
    # What the policy's last selection carried over.
    state: Any = None


class Selection(NamedTuple):
    # The rows of the pool to keep, ascending.
    rows: list[int]
    # Why a row was not kept. It is worded only on request.
    why: Callable[[int], str]
    # It travels with the bank, so a failed update leaves no trace in the policy.
    state: Any = None


class Policy(Protocol):
    def select(self, pool: Pool) -> Selection: ...


def keep_all(pool: Pool, state: Any = None) -> Selection:
    return Selection(list(range(len(pool.ids))), lambda row: "nothing was evicted", state)
