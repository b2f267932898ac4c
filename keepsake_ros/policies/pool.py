"""What a policy sees, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.change import nothing_evicted
from keepsake_ros.bank.columns import Columns, on_device, other_rows
from keepsake_ros.bank.grids import ColourGrid, DepthGrid
from keepsake_ros.bank.paged import Rows
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.limits import MAX_BUDGET
from keepsake_ros.settings.memory import MemorySettings


def nothing_new() -> Floats:
    return np.empty(0)


def no_reason_given(row: int) -> str:
    return "the policy did not keep it"


@dataclass(frozen=True, eq=False)
class Pool:
    """The N frames that a policy chooses from: the keyframes, then the new frames, oldest first.

    A block of frames is one row. Everything is in the default conventions, and is only to be read.

    `poses`, `features`, `host_poses` and `intrinsics` are put together when first read. A policy
    for tens of thousands of keyframes reads only some rows, as in `columns.features[rows]`, and
    finds them with `columns.near(poses, count)`.

    Attributes:
        columns: The same values on the host, for reading a few rows.
        device: The memory's.
        budget: The most rows that may stay.
        stored: How many rows are keyframes already. After a budget is lowered, all are.
        state: What the policy's last selection carried over, or None.
        pinned: The rows that must stay, ascending. There are at most `budget`.
        sharpness: Gives a value from 0 (blank) to 1 for each new row. It measures when called.
        recent: Those of the pinned rows that stay only while they are in the recent window.
        doubted: The rows whose poses may be wrong, which should lose to a newer view.
    """

    columns: Columns = field(repr=False)
    device: torch.device
    budget: int
    stored: int = 0
    state: Any = None
    pinned: Sequence[int] = ()
    sharpness: Callable[[], Floats] = nothing_new
    recent: Sequence[int] = ()
    doubted: Sequence[int] = ()

    @property
    def ids(self) -> NDArray[np.int64]:
        """(N,), ascending."""
        return self.columns.ids

    @property
    def stamps(self) -> NDArray[np.int64]:
        """(N,) nanoseconds, or 0 where none was given."""
        return self.columns.stamps

    @property
    def generations(self) -> NDArray[np.int64]:
        """(N,): 0 for an observed frame, else how many steps it is from one."""
        return self.columns.generations

    @cached_property
    def poses(self) -> torch.Tensor:
        """(N,4,4) float64 on the device."""
        return on_device(self.host_poses, self.device)

    @cached_property
    def features(self) -> torch.Tensor | None:
        """(N,D) float32 of unit length on the device, or None for poses alone."""
        features = self.columns.features
        return None if features is None else on_device(features.whole(), self.device)

    @cached_property
    def host_poses(self) -> Floats:
        """`poses` as a NumPy array."""
        return self.columns.poses.whole()

    @cached_property
    def intrinsics(self) -> Floats:
        """(N,6) rows of fx, fy, cx, cy, width and height."""
        return self.columns.intrinsics.whole()

    @property
    def depth_grids(self) -> Sequence[DepthGrid | None]:
        """Per row, (48,64) float32 metres with NaN where unknown, or None."""
        return self.columns.depth_grids

    @property
    def colour_grids(self) -> Sequence[ColourGrid | None]:
        """Per row, a (12,16,3) uint8 thumbnail, or None."""
        return self.columns.colour_grids

    def protected(self, *, first: bool = False, newest: bool = True) -> list[int]:
        """The pinned rows, then the first and the newest row as far as the budget goes."""
        rows = list(self.pinned)
        if first:
            rows.append(0)
        if newest:
            rows.append(len(self.ids) - 1)
        return list(dict.fromkeys(rows))[: self.budget]

    def among(self, rows: Rows, budget: int, state: Any) -> "Pool":
        """A pool of these ascending rows alone, for a state that has already seen them."""
        return Pool(
            columns=self.columns.without(other_rows(rows, len(self.ids))),
            device=self.device,
            budget=budget,
            stored=len(rows),
            state=state,
            pinned=np.flatnonzero(np.isin(rows, self.pinned)).tolist(),
            recent=np.flatnonzero(np.isin(rows, self.recent)).tolist(),
            doubted=np.flatnonzero(np.isin(rows, self.doubted)).tolist(),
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

    rows: Sequence[int] | Rows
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
        largest_budget: A larger one is refused, since an update would take too long.
    """

    settings: MemorySettings
    has_state: bool = False
    is_bounded: bool = True
    largest_budget: int = MAX_BUDGET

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

    def state_bytes(self, state: Any) -> int:
        """The size of a state that is not None, for `budget_mb`. It is asked at every update."""
        return 0

    def parts_of(self, state: Any) -> Mapping[str, Any]:
        """A large state in named parts, so that an incremental save reads only those that are new.

        A part is new unless the last save had the very same object. When a snapshot is loaded, the
        parts' arrays of one name are joined in the order of the parts' names, for `state_from`.
        """
        return {"whole": state}

    def arrays_of_part(self, part: Any) -> dict[str, torch.Tensor]:
        """As `arrays_of`, for one of `parts_of`."""
        return self.arrays_of(part)


def keep_all(pool: Pool, state: Any = None) -> Selection:
    return Selection(np.arange(len(pool.ids)), nothing_evicted, state)
