"""What one update or edit did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from keepsake_ros.bank.bank import Bank
from keepsake_ros.errors import InputError


@dataclass(frozen=True)
class Change:
    """`ids` has one id per frame given. A frame rejected at once is only there."""

    ids: list[int]
    admitted: list[int]
    evicted: list[int]
    version: int
    _why: Callable[[int], str] = field(repr=False, compare=False)
    changed: bool = True

    @classmethod
    def between(
        cls, old: Bank, new: Bank, ids: Sequence[int], why: Callable[[int], str]
    ) -> "Change":
        if new is old:
            return cls([], [], [], old.version, why, changed=False)
        kept = {keyframe.id for keyframe in new.keyframes}
        evicted = [keyframe.id for keyframe in old.keyframes if keyframe.id not in kept]
        return cls(list(ids), [id for id in ids if id in kept], evicted, new.version, why)

    def why(self, id: int) -> str:
        """The reason for evicting or rejecting a frame in this update."""
        if id not in self.evicted and (id not in self.ids or id in self.admitted):
            raise InputError(f"this update did not evict or reject frame {id}")
        return self._why(id)
