"""What one update or edit did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from keepsake_ros.bank.bank import Bank
from keepsake_ros.errors import InputError

# Words the reason why the frame with an id is gone.
Why: TypeAlias = Callable[[int], str]


def nothing_evicted(id: int) -> str:
    return "nothing was evicted"


@dataclass(frozen=True)
class Change:
    """What one update or edit did.

    Attributes:
        ids: The id given to each new frame, kept or not. A block of frames has one id.
        admitted: Those of `ids` that were kept.
        evicted: The earlier keyframes that are gone.
        version: The memory's version afterwards.
        changed: False if the memory is exactly as it was. Its version has then not risen.
    """

    ids: list[int]
    admitted: list[int]
    evicted: list[int]
    version: int
    _why: Why = field(repr=False, compare=False)
    changed: bool = True

    @classmethod
    def between(
        cls, old: Bank, new: Bank, ids: Sequence[int], why: Why, evicted: list[int] | None = None
    ) -> "Change":
        """Giving `evicted` saves comparing the two banks."""
        admitted = new.ids[new.ids.searchsorted(old.next_id) :].tolist()
        if evicted is None:
            evicted = np.setdiff1d(old.ids, new.ids, assume_unique=True).tolist()
        return cls(list(ids), admitted, evicted, new.version, why, changed=new is not old)

    def why(self, id: int) -> str:
        """The reason for evicting or rejecting a frame. Raises InputError for any other id."""
        rejected = id in self.ids and id not in self.admitted
        if not (rejected or id in self.evicted):
            raise InputError(f"this update did not evict or reject frame {id}")
        return self._why(id)
