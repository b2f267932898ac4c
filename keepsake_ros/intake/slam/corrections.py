"""A corrected trajectory, as an edit of the memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.change import Change
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.memory.corrections import Stamps
from keepsake_ros.memory.memory import Memory

# So many poses, evenly spread, tell how the policy's past views move.
_MOST_FOR_PAST_VIEWS = 2048


class Correction(NamedTuple):
    """Where path_frame was at rising stamps, and where it was thought to be, if that is known."""

    stamps: Stamps
    poses: Floats
    before: Floats | None = None

    def apply(self, memory: Memory) -> Change:
        """Raises InputError if the keyframes of its time do not know their place in path_frame."""
        last = len(self.stamps) - 1
        spread = np.linspace(0, last, _MOST_FOR_PAST_VIEWS).round().astype(np.intp)
        rows = np.union1d(spread, rows_around(self.stamps, memory.bank.stamps))
        before = None if self.before is None else self.before[rows]
        return memory.correct(self.stamps[rows], self.poses[rows], None, before=before)


def rows_around(rising: Stamps, stamps: Stamps) -> NDArray[np.intp]:
    """The rows that are needed to interpolate at those stamps."""
    after = rising.searchsorted(stamps)
    return np.union1d(after - 1, after).clip(0, len(rising) - 1)
