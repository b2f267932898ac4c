"""Where the robot has been, as tf told it and as a pose graph has corrected it since."""

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.intake.slam.corrections import Correction, rows_around
from keepsake_ros.intake.slam.motion import blended, distances
from keepsake_ros.memory.corrections import Stamps, is_real_move

# The most metres by which a pose may differ from another and still agree with it.
AGREEMENT = 0.05
# Odometry drifts by no more than this between two nodes. More is a re-localisation.
_DRIFT_METRES = 0.3
_DRIFT_SHARE = 0.2
# So far before the first node, and after the last, poses still follow it.
_REACH_METRES = 2.0
# Keeps `travel` rising while the robot is parked.
_CREEP_PER_SECOND = 1e-4
# Thinning keeps this many of the newest samples, and as many of the others.
_KEPT = 4096


class Trail:
    """Samples of path_frame's pose, oldest first.

    Attributes:
        travel: Metres of travel and turning since the first sample.
        reported: What tf said at the time. It jumps when the SLAM system corrects itself.
        smooth: Odometry, bent so as to pass through the graph's nodes.
        placed: What the keyframes go by: `smooth` where nodes vouch for that, else `reported`.
    """

    def __init__(self) -> None:
        self.stamps: Stamps = np.empty(0, np.int64)
        self.travel: Floats = np.empty(0)
        self.reported: Floats = np.empty((0, 4, 4))
        self.smooth: Floats = np.empty((0, 4, 4))
        self.placed: Floats = np.empty((0, 4, 4))
        self._thin_at = 4 * _KEPT

    def __len__(self) -> int:
        return len(self.stamps)

    def extend(self, stamps: list[int], reported: list[Floats], steps: list[Floats]) -> None:
        """`steps` are the odometry's motions since each sample before."""
        last = self.smooth[-1] if len(self) else reported[0] @ inverse(steps[0])
        smooth = []
        for step in steps:
            last = last @ step
            smooth.append(last)
        seconds = np.diff(stamps, prepend=self.stamps[-1] if len(self) else stamps[0]) / SECOND
        strides = distances(np.array(steps), np.eye(4)[None]) + _CREEP_PER_SECOND * seconds
        travelled = self.travel[-1] if len(self) else 0
        self.stamps = np.concatenate([self.stamps, stamps])
        self.travel = np.concatenate([self.travel, travelled + strides.cumsum()])
        self.reported = np.concatenate([self.reported, reported])
        self.placed = np.concatenate([self.placed, reported])
        self.smooth = np.concatenate([self.smooth, smooth])

    def thin(self, keyframe_stamps: Stamps) -> None:
        """Bounds its size. What a keyframe's pose is interpolated from stays exact."""
        if len(self) < self._thin_at:
            return
        evenly = self.travel.searchsorted(np.linspace(0, self.travel[-1], _KEPT, endpoint=False))
        newest = np.arange(len(self) - _KEPT, len(self))
        needed = rows_around(self.stamps, keyframe_stamps)
        rows = np.unique(np.concatenate([evenly, newest, needed]))
        for name in ("stamps", "travel", "reported", "smooth", "placed"):
            setattr(self, name, getattr(self, name)[rows])
        self._thin_at = len(self) + 2 * _KEPT

    def at(self, poses: Floats, stamps: Stamps) -> Floats:
        """One of its own arrays of poses, interpolated at stamps that it covers."""
        after = self.stamps.searchsorted(stamps)
        before = np.maximum(after - 1, 0)
        spans = np.maximum(self.stamps[after] - self.stamps[before], 1)
        return blended(poses[before], poses[after], (stamps - self.stamps[before]) / spans)

    def travel_at(self, stamps: Stamps) -> Floats:
        start = self.stamps[0]
        return np.asarray(np.interp(stamps - start, self.stamps - start, self.travel))

    def trust_tf(self, start_ns: int, end_ns: int) -> None:
        """Takes the placed poses of that time for the smooth ones, where odometry knows less."""
        start = int(self.stamps.searchsorted(start_ns))
        end = int(self.stamps.searchsorted(end_ns, "right")) - 1
        if start <= end:
            self.smooth[end:] = self.placed[end] @ inverse(self.smooth[end]) @ self.smooth[end:]
            self.smooth[start:end] = self.placed[start:end]

    def bend(self, stamps: Stamps, moves: Floats, changed: NDArray[np.bool_]) -> Correction | None:
        """Moves the smooth poses with the nodes at these stamps, and places the keyframes there.

        Only the stretch around the changed nodes is touched. None if nothing really moves.
        """
        rows = np.flatnonzero(changed)
        if not len(rows):
            return None
        around = slice(max(rows[0] - 1, 0), rows[-1] + 2)
        stamps, moves = stamps[around], moves[around]
        start = int(self.stamps.searchsorted(stamps[0]))
        end = int(self.stamps.searchsorted(stamps[-1], "right"))
        self.smooth[start:end] = self._between_nodes(slice(start, end), stamps, moves)
        if changed[-1]:
            self.smooth[end:] = moves[-1] @ self.smooth[end:]
        # The sample beyond the last node lets a keyframe just before it be interpolated.
        end = min(end + int(self.stamps[end - 1] < stamps[-1]), len(self))
        if changed[0] and self.travel[start] <= _REACH_METRES:
            self.smooth[:start] = moves[0] @ self.smooth[:start]
            start = 0
        return self._place(start, end)

    def settle_after(self, last_node_ns: int) -> Correction | None:
        """Places what came after the last node, but before tf had caught up with the graph."""
        start = int(self.stamps.searchsorted(last_node_ns))
        reach = self.travel[start] + _REACH_METRES
        end = int(self.travel.searchsorted(reach, "right"))
        disagrees = distances(self.smooth[start:end], self.placed[start:end]) > AGREEMENT
        if disagrees[-1] or not disagrees.any():
            return None
        return self._place(start, start + int(np.flatnonzero(disagrees)[-1]) + 1)

    def _between_nodes(self, rows: slice, stamps: Stamps, moves: Floats) -> Floats:
        smooth = self.smooth[rows]
        before = stamps.searchsorted(self.stamps[rows], "right") - 1
        after = np.minimum(before + 1, len(stamps) - 1)
        with_earlier, with_later = moves[before] @ smooth, moves[after] @ smooth
        travel = self.travel_at(stamps)
        spans = travel[after] - travel[before]
        shares = (self.travel[rows] - travel[before]) / np.where(spans > 0, spans, 1)

        # Across a re-localisation, each pose goes with the node that it agrees with.
        is_torn = distances(with_earlier, with_later) > _DRIFT_METRES + _DRIFT_SHARE * spans
        placed = self.placed[rows]
        is_later = distances(with_later, placed) < distances(with_earlier, placed)
        shares = np.where(is_torn & (shares > 0), is_later, shares)
        return blended(with_earlier, with_later, shares)

    def _place(self, start: int, end: int) -> Correction | None:
        # With a sample to either side, for the keyframes between.
        rows = slice(max(start - 1, 0), end + 1)
        before = self.placed[rows].copy()
        after = before.copy()
        after[start - rows.start : end - rows.start] = self.smooth[start:end]
        if not is_real_move(after @ np.linalg.inv(before), before).any():
            return None
        self.placed[rows] = after
        return Correction(self.stamps[rows], after, before)
