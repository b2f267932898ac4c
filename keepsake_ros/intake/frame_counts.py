"""Accounts for every frame: it reaches the memory, or is dropped under a reason."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Literal

Reason = Literal[
    "redundant",
    "rate_limited",
    "lost",
    "no_pose",
    "bad_pose",
    "bad_image",
    "bad_stamp",
    "bad_chunk",
    "overload",
    "full",
    "inactive",
    "paused",
    "failed",
]
Report = Callable[[str, str], None]


class FrameCounts:
    def __init__(self, report: Report) -> None:
        """`report` gets the kind and the cause of each fault."""
        self.report = report
        self.received = 0
        # Frames that passed the gate and were paired with a depth image.
        self.with_depth = 0
        self.dropped: Counter[Reason] = Counter()
        self._lock = threading.Lock()

    def drop(self, reason: Reason, cause: object = None, frames: int = 1) -> None:
        """The gate's drops are routine, and have no cause."""
        with self._lock:
            self.dropped[reason] += frames
        if cause is not None:
            self.report(reason, str(cause))
