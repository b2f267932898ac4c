"""What a policy sees, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.change import nothing_evicted
from keepsake_ros.bank.grids import ColourGrid, DepthGrid
from keepsake_ros.compute.device import uploaded
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.settings.memory import MemorySettings


def nothing_new() -> Floats:
    return np.empty(0)


def no_reason_given(row: int) -> str:
    return "the policy did not keep it"


class Pool(NamedTuple):
    """The N frames that a policy chooses from: the keyframes, then the new frames, oldest first.

    A block of frames is one row. Everything is in the default conventions, and is only to be read.

    Attributes:
        ids: Ascending.
        poses: (N,4,4) float64 on the memory's device.
        features: (N,D) float32 of unit length on that device, or None for poses alone.
        budget: The most rows that may stay.
        generations: Per row, 0 for an observed frame, else how many steps it is from one.
        stored: How many rows are keyframes already. After a budget is lowered, all are.
        state: What the policy's last selection carried over, or None.
        pinned: The rows that must stay, ascending. There are at most `budget`.
        stamps: (N,) nanoseconds, or 0 where none was given.
        sharpness: Gives a value from 0 (blank) to 1 for each new row. It measures when called.
        host_poses: `poses` as a NumPy array.
        intrinsics: (N,6) rows of fx, fy, cx, cy, width and height.
        depth_grids: Per row, (48,64) float32 metres with NaN where unknown, or None.
        colour_grids: Per row, a (12,16,3) uint8 thumbnail, or None.
        recent: Those of the pinned rows that stay only while they are in the recent window.
    """

    ids: list[int]
    poses: torch.Tensor
    features: torch.Tensor | None
    budget: int
    generations: Sequence[int] = ()
    stored: int = 0
    state: Any = None
    pinned: Sequence[int] = ()
    stamps: NDArray[np.int64] = np.empty(0, np.int64)
    sharpness: Callable[[], Floats] = nothing_new
    host_poses: Floats = np.empty((0, 4, 4))
    intrinsics: Floats = np.empty((0, 6))
    depth_grids: Sequence[DepthGrid | None] = ()
    colour_grids: Sequence[ColourGrid | None] = ()
    recent: Sequence[int] = ()

    def protected(self, *, first: bool = False, newest: bool = True) -> list[int]:
        """The pinned rows, then the first and the newest row as far as the budget goes."""
        rows = list(self.pinned)
        if first:
            rows.append(0)
        if newest:
            rows.append(len(self.ids) - 1)
        return list(dict.fromkeys(rows))[: self.budget]

    def among(self, rows: list[int], budget: int, state: Any) -> "Pool":
        """A pool of these rows alone, for a state that has already seen them."""
        (index,) = uploaded([torch.tensor(rows, dtype=torch.long)], self.poses.device)
        return Pool(
            ids=[self.ids[row] for row in rows],
            poses=self.poses[index],
            features=None if self.features is None else self.features[index],
            budget=budget,
            generations=[self.generations[row] for row in rows],
            stored=len(rows),
            state=state,
            pinned=np.flatnonzero(np.isin(rows, self.pinned)).tolist(),
            stamps=self.stamps[rows],
            host_poses=self.host_poses[rows],
            intrinsics=self.intrinsics[rows],
            depth_grids=[self.depth_grids[row] for row in rows],
            colour_grids=[self.colour_grids[row] for row in rows],
            recent=np.flatnonzero(np.isin(rows, self.recent)).tolist(),
        )


class Selection(NamedTuple):
    """A policy's answer.

    Attributes:
        rows: The rows of the pool to keep, in any order: every pinned row, and at most the budget.
        why: Words the reason why a row was not kept. It is called only on request.
        state: Comes back as the next `Pool.state`. Make a new one, and never change the old:
            a failed update and a branch go on from that.
        trust: For each of `rows`, or for all: a factor above 0 for its score in a query.
    """

    rows: list[int]
    why: Callable[[int], str] = no_reason_given
    state: Any = None
    trust: Floats | float = 1.0


class Policy(ABC):
    """Decides which frames stay. Subclass it, and name the class as the setting `policy`.

    `select` is all that a policy needs. It may be called more than once for one update, so it
    keeps nothing on `self`: what it must remember goes in `Selection.state`.

    Attributes:
        settings: The memory's.
        has_state: If true, keyframes that come without a state, as from another policy's snapshot,
            are first offered as new frames.
        is_bounded: False for a policy that ignores the budget.
    """

    settings: MemorySettings
    has_state: bool = False
    is_bounded: bool = True

    def __init__(self, settings: MemorySettings) -> None:
        self.settings = settings

    @abstractmethod
    def select(self, pool: Pool) -> Selection:
        """Chooses the rows that stay. If it raises, the memory is left as it was."""

    def arrays_of(self, state: Any) -> dict[str, torch.Tensor]:
        """A state that is not None as finite tensors, so that it can be saved and edited.

        Those named `views.*` have a row for each past view, and those named `points.*` for each
        surface point. `forget_between` drops rows by `views.stamps` and `points.stamps`. `correct`
        moves `views.poses` (V,4,4) and `points.positions` (P,3), which are float64.
        """
        return {}

    def state_from(self, arrays: Mapping[str, torch.Tensor], device: torch.device) -> Any:
        """The reverse of `arrays_of`, from tensors on the host. It raises if they are unusable."""
        return None


def keep_all(pool: Pool, state: Any = None) -> Selection:
    return Selection(list(range(len(pool.ids))), nothing_evicted, state)
