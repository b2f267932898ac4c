"""Bounds the work that goes into topics which describe every keyframe."""

import time

_KEYFRAMES_A_SECOND = 500


class Pace:
    """The more keyframes a message describes, the longer the wait for the next."""

    def __init__(self) -> None:
        self._due_at = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def note_message(self, keyframes: int) -> None:
        self._due_at = time.monotonic() + keyframes / _KEYFRAMES_A_SECOND
