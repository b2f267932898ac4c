"""The keyframes that a client holds, so that each image crosses the network once."""

import math
import threading
from collections.abc import Iterable

from keepsake_ros.bank.keyframe import Keyframe


class KeyframeCache:
    """Replies and the retained set arrive on different threads, in either order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Of the newest set, and of the newest reply.
        self._version = self._replied = -1
        self._retained: set[int] = set()
        # Replaced as a whole, so that a query keeps the keyframes that it said it held.
        self.held: tuple[str, dict[int, Keyframe]] = "", {}

    def add(self, instance: str, version: int, keyframes: dict[int, Keyframe]) -> None:
        with self._lock:
            held = self._of(instance)
            if version < self._version:
                keyframes = {id: each for id, each in keyframes.items() if id in self._retained}
            self._replied = max(self._replied, version)
            self.held = instance, held | keyframes

    def retain(self, instance: str, version: int, ids: Iterable[int]) -> None:
        with self._lock:
            held = self._of(instance)
            self._version, self._retained = version, set(ids)
            # A reply that is newer than this set may have brought ids above all of its own.
            newest = max(self._retained, default=-1) if version < self._replied else math.inf
            self.held = (
                instance,
                {id: each for id, each in held.items() if id in self._retained or id > newest},
            )

    def drop(self, ids: Iterable[int]) -> None:
        with self._lock:
            (instance, held), gone = self.held, set(ids)
            self.held = instance, {id: each for id, each in held.items() if id not in gone}

    def _of(self, instance: str) -> dict[int, Keyframe]:
        if instance == self.held[0]:
            return self.held[1]
        self._version, self._replied, self._retained = -1, -1, set()
        return {}
