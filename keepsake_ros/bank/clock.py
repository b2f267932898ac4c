"""Notices when stamps start again, as when a bag loops or a simulator is reset.

A corrected trajectory applies only to the frames of the current clock. A stamp of 0 means that
none was given, except on the first frame of a clock.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Several cameras' chunks overtake each other by less than this.
_LEAST_JUMP_NS = 5 * 10**9


class Clock(NamedTuple):
    """What the stamps of observed frames have shown so far."""

    # The id of its first frame. Earlier frames have no stamp, or one of another clock.
    since: int = 0
    # 0 until a frame has had a stamp.
    latest_ns: int = 0
    # The clock before the last update, if that update jumped. It may have been a stray one.
    before_jump: "Clock | None" = None

    def owns(self, ids: NDArray[np.int64], stamps: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these frames have a stamp of this clock."""
        return np.asarray((ids == self.since) | ((ids > self.since) & (stamps != 0)))

    def without_stamps(self, ids: NDArray[np.int64]) -> "Clock":
        """After an update that gave no stamps. Its first frame must not pass for time zero."""
        return self._replace(since=int(ids[-1]) + 1) if ids[0] == self.since else self

    def advanced(self, ids: NDArray[np.int64], stamps: NDArray[np.int64]) -> "Clock":
        """After an update whose observed frames have these ids and stamps."""
        times = stamps[stamps != 0].tolist()
        if not times:
            return self
        clock = self._resumed_at(times[0])
        if not clock.latest_ns:
            return Clock(clock.since, max(times))
        earliest = clock.latest_ns - _LEAST_JUMP_NS
        if times[-1] < earliest:
            unjumped = np.flatnonzero((stamps >= earliest) & (stamps != 0))
            start = unjumped[-1] + 1 if len(unjumped) else 0
            return Clock(int(ids[start]), int(stamps[start:].max()), clock)
        jumped_ahead = times[0] > clock.latest_ns + _LEAST_JUMP_NS
        return Clock(clock.since, max(clock.latest_ns, *times), clock if jumped_ahead else None)

    def _resumed_at(self, stamp_ns: int) -> "Clock":
        """The clock before a jump, if this stamp follows on from that one better than from this."""
        before = self.before_jump
        if before and 0 < stamp_ns - before.latest_ns < abs(stamp_ns - self.latest_ns):
            return before
        return self._replace(before_jump=None)
