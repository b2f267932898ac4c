"""What counts towards `budget_mb`, for one bank and for a memory with its branches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.columns import Columns
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.bank.paged import Paged, Rows
from keepsake_ros.policies.pool import Policy

# Python's objects for one keyframe, its entry in the spatial index, and the record of its save.
_BYTES_OF_OBJECTS = 5000
# A memory of the default size has this much bookkeeping. It is a fixed cost, like the encoder.
_FIXED_BOOKKEEPING = 4_000_000


class Usage(NamedTuple):
    """The bytes of some rows."""

    # Per row: its images, tensors, pose and features.
    contents: NDArray[np.int64]
    # Their grids and objects, and the policy's state.
    bookkeeping: int

    @classmethod
    def of(cls, columns: Columns, state_bytes: int, rows: Rows | slice = slice(None)) -> "Usage":
        contents = columns.costs()[rows]
        grids = int(columns.grid_sizes[rows].sum())
        return cls(contents, grids + _BYTES_OF_OBJECTS * len(contents) + state_bytes)

    @property
    def total(self) -> int:
        return int(self.contents.sum()) + max(self.bookkeeping - _FIXED_BOOKKEEPING, 0)

    def most_rows_within(self, most_bytes: float) -> int:
        """If the smallest stay."""
        count = len(self.contents)
        bookkeeping = np.arange(1, count + 1) * (self.bookkeeping / count) - _FIXED_BOOKKEEPING
        totals = np.sort(self.contents).cumsum() + bookkeeping.clip(min=0)
        return int(totals.searchsorted(most_bytes, "right"))


def state_bytes_of(state: Any, policy: Policy) -> int:
    return 0 if state is None else policy.state_bytes(state)


def bytes_of_bank(bank: Bank, policy: Policy) -> int:
    return Usage.of(bank.columns, state_bytes_of(bank.policy_state, policy)).total


def bytes_beyond(bank: Bank, branches: Sequence[Bank], policy: Policy) -> int:
    """What the branches hold and the bank does not. Whatever several share counts once."""
    pages = {id(page) for paged in _paged_of(bank) for page in paged.pages}
    page_bytes = 0
    unshared: dict[int, Keyframe] = {}
    for branch in branches:
        for paged in _paged_of(branch):
            for page in paged.pages:
                if id(page) in pages:
                    continue
                pages.add(id(page))
                page_bytes += page.nbytes
                if paged is branch.keyframes:
                    # A keyframe that a loop closure has moved is new, but its tensors are not.
                    unshared |= {id(keyframe.tensors): keyframe for keyframe in page}
    for keyframe_id in {keyframe.id for keyframe in unshared.values()}:
        if keyframe_id in bank:
            unshared.pop(id(bank[keyframe_id].tensors), None)
    contents = sum(keyframe.held_bytes for keyframe in unshared.values())
    grids = sum(keyframe.grid_bytes for keyframe in unshared.values())
    # A branch's policy shares the state of the keyframes that it has left alone.
    state = max(
        state_bytes_of(each.policy_state, policy) / max(len(each.keyframes), 1) for each in branches
    )
    bookkeeping = page_bytes + grids + int((_BYTES_OF_OBJECTS + state) * len(unshared))
    return contents + max(bookkeeping - _FIXED_BOOKKEEPING, 0)


def _paged_of(bank: Bank) -> list[Paged]:
    return [each for each in (bank.keyframes, *bank.columns) if isinstance(each, Paged)]
