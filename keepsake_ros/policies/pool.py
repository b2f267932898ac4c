"""What a policy sees, and what it answers."""

from typing import NamedTuple, Protocol

import torch


class Pool(NamedTuple):
    """The bank followed by the new frames, oldest first."""

    ids: list[int]
    # float64
    poses: torch.Tensor
    # float32 of unit length, or None when running on poses alone.
    features: torch.Tensor | None


class Policy(Protocol):
    def select(self, pool: Pool) -> torch.Tensor:
        """The rows of the pool to keep, ascending, and no more than the budget."""
