"""The keyframes that a client holds, so that each image crosses the network once."""

import threading
from collections.abc import Iterable

from keepsake_ros.keyframe import Keyframe


class KeyframeCache:
    """Replies and the retained set arrive on different threads, in either order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._version = -1
        self._retained: set[int] = set()
        # Replaced as a whole, so that a query keeps the keyframes that it said it held.
        self.held: tuple[str, dict[int, Keyframe]] = "", {}

    def add(self, instance: str, version: int, keyframes: dict[int, Keyframe]) -> None:
        with self._lock:
            held = self._of(instance)
            if version < self._version:
                keyframes = {id: each for id, each in keyframes.items() if id in self._retained}
            self.held = instance, held | keyframes

    def retain(self, instance: str, version: int, ids: Iterable[int]) -> None:
        with self._lock:
            held = self._of(instance)
            self._version, self._retained = version, set(ids)
            # An id above them all came in a reply that is newer than this set.
            newest = max(self._retained, default=float("inf"))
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
        self._version, self._retained = -1, set()
        return {}
