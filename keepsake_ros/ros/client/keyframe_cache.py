"""The keyframes that a client holds, so that each image crosses the network once."""

import threading
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from keepsake_ros.bank.keyframe import Keyframe

# Every request lists what is held, so this bounds its cost as well as the client's memory.
MOST_HELD = 4096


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
        """Another instance voids all that was held. Past MOST_HELD, those unused longest go."""
        with self._lock:
            if instance != self.instance:
                self.instance = instance
                self._keyframes = {}
            for id, keyframe in added.items():
                # The dictionary is in order of last use.
                self._keyframes.pop(id, None)
                self._keyframes[id] = keyframe
            for id in gone:
                self._keyframes.pop(id, None)
            excess = max(len(self._keyframes) - MOST_HELD, 0)
            for id in list(islice(self._keyframes, excess)):
                del self._keyframes[id]
