"""The keyframes that a client holds, so that each image crosses the network once."""

import threading
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from keepsake_ros.bank.keyframe import Keyframe


class Held(NamedTuple):
    instance: str
    keyframes: dict[int, Keyframe]


class KeyframeCache:
    """Replies and evictions arrive on different threads, in either order.

    A keyframe whose eviction was missed, or overtook it, stays until the next reply names it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keyframes: dict[int, Keyframe] = {}
        self.instance = ""

    def held(self) -> Held:
        """A copy, so that a query keeps the keyframes that it said it held."""
        with self._lock:
            return Held(self.instance, self._keyframes.copy())

    def update(self, instance: str, added: Mapping[int, Keyframe], gone: Iterable[int]) -> None:
        """Another instance voids all that was held."""
        with self._lock:
            if instance != self.instance:
                self.instance = instance
                self._keyframes = {}
            self._keyframes.update(added)
            for id in gone:
                self._keyframes.pop(id, None)
