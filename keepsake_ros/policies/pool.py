"""What a policy sees, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.grids import ColourGrid, DepthGrid
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.settings.memory import MemorySettings


class Pool(NamedTuple):
    """The bank followed by the new frames, oldest first."""

    ids: list[int]
    # float64
    poses: torch.Tensor
    # float32 of unit length, or None when running on poses alone.
    features: torch.Tensor | None
    budget: int
    # Per row: 0 for an observed frame, else how many generations lie between it and one.
    generations: Sequence[int] = ()
    # The number of rows that come from the bank. It may be all of them.
    stored: int = 0
    # What the policy's last selection carried over.
    state: Any = None
    # Rows that must stay: at most the budget.
    pinned: Sequence[int] = ()
    stamps: NDArray[np.int64] = np.empty(0, np.int64)
    # For the new rows alone, and measured only if a policy asks.
    sharpness: Callable[[], Floats] = lambda: np.empty(0)
    host_poses: Floats = np.empty((0, 4, 4))
    intrinsics: Floats = np.empty((0, 6))
    depth_grids: Sequence[DepthGrid | None] = ()
    colour_grids: Sequence[ColourGrid | None] = ()
    # Those of the pinned rows that stay only while they are in the window of recent frames.
    recent: Sequence[int] = ()

    def protected(self, *, first: bool = False, newest: bool = True) -> list[int]:
        """The pinned rows, then the first and the newest as far as the budget goes."""
        rows = [*self.pinned, *[0] * first, *[len(self.ids) - 1] * newest]
        return list(dict.fromkeys(rows))[: self.budget]

    def among(self, rows: list[int], budget: int, state: Any) -> "Pool":
        """Those rows alone, for a state that has already seen them."""
        return Pool(
            [self.ids[row] for row in rows],
            self.poses[rows],
            None if self.features is None else self.features[rows],
            budget,
            [self.generations[row] for row in rows],
            len(rows),
            state,
            [index for index, row in enumerate(rows) if row in self.pinned],
            self.stamps[rows],
            host_poses=self.host_poses[rows],
            intrinsics=self.intrinsics[rows],
            depth_grids=[self.depth_grids[row] for row in rows],
            colour_grids=[self.colour_grids[row] for row in rows],
        )


class Selection(NamedTuple):
    # The rows of the pool to keep, ascending.
    rows: list[int]
    # Why a row was not kept. It is worded only on request.
    why: Callable[[int], str]
    # It travels with the bank, so a failed update leaves no trace in the policy.
    state: Any = None
    # For each kept row, or for all: what its score in a query is to be multiplied by.
    trust: Floats | float = 1.0


class Policy(ABC):
    settings: MemorySettings
    has_state: bool = False
    is_bounded: bool = True

    def __init__(self, settings: MemorySettings) -> None:
        self.settings = settings

    @abstractmethod
    def select(self, pool: Pool) -> Selection: ...

    def arrays_of(self, state: Any) -> dict[str, torch.Tensor]:
        """For snapshots and edits. Those named views.* have a row for each past view."""
        return {}

    def state_from(self, arrays: Mapping[str, torch.Tensor], device: torch.device) -> Any:
        return None


def keep_all(pool: Pool, state: Any = None) -> Selection:
    return Selection(list(range(len(pool.ids))), lambda row: "nothing was evicted", state)
