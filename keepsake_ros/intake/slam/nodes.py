"""Keeps track of a graph's nodes from message to message, and bends the trail onto them."""

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.intake.slam import timing
from keepsake_ros.intake.slam.corrections import Correction
from keepsake_ros.intake.slam.graphs import Graph
from keepsake_ros.intake.slam.matching import NEW, earlier_rows
from keepsake_ros.intake.slam.motion import distances
from keepsake_ros.intake.slam.trail import AGREEMENT, Trail
from keepsake_ros.memory.corrections import Stamps, is_real_move

# The stamp of a node that the robot was not seen at: a landmark, or part of a loaded map.
_NEVER = -1
# A node shows in the graph within this long of the robot's being there.
_MOST_LAG_NS = 10 * SECOND
# After this long and this far without a node, a localiser's tf is better than odometry.
_LONG_NS = 30 * SECOND
_FAR_METRES = 5.0
# The newest node takes its message's stamp if the robot was within this of it then.
_NEAR_STAMP = 0.3


class Nodes:
    """Those of the last message.

    Attributes:
        largest_move: The most metres, of travel and turning, by which that message moved a node.
        missed: How many new nodes in a row lay where the robot had not been.
    """

    def __init__(self, trail: Trail) -> None:
        self._trail = trail
        self._graph: Graph | None = None
        self._stamps: Stamps = np.empty(0, np.int64)
        # Whole poses, which the trail passes through.
        self._poses: Floats = np.empty((0, 4, 4))
        # Nodes that are new in the next message are later than this.
        self._since_ns = 0
        self.largest_move = 0.0
        self.missed = 0

    @property
    def last_ns(self) -> int | None:
        """The stamp of the newest node that the robot was seen at."""
        latest = int(self._stamps.max(initial=_NEVER))
        return None if latest == _NEVER else latest

    def follow(self, graph: Graph) -> Correction | None:
        """Takes the next message, in the world's frame. The trail must cover its stamps, if any."""
        trail = self._trail
        count = len(graph.poses)
        rows = earlier_rows(self._graph, graph) if self._graph else np.full(count, NEW)
        is_new = rows == NEW
        stamps = np.full(count, _NEVER, np.int64)
        stamps[~is_new] = self._stamps[rows[~is_new]]
        poses = graph.poses.copy()
        moves = np.tile(np.eye(4), (count, 1, 1))
        known = np.flatnonzero(stamps != _NEVER)
        poses[known], moves[known] = self._moved(graph, known, self._poses[rows[known]])
        changed = is_new | (moves != np.eye(4)).any(axis=(1, 2))
        if is_new.any():
            self._bridge_long_gap()

        if graph.is_stamped and graph.ids is not None:
            stamps[is_new] = graph.ids[is_new]
            smooth = trail.at(trail.smooth, stamps[is_new])
            moves[is_new] = poses[is_new] @ np.linalg.inv(smooth)
        else:
            count = self._time_new_nodes(
                graph, self._first_new(graph, is_new), stamps, poses, moves
            )
        if count:
            ids = None if graph.ids is None else graph.ids[:count]
            self._graph = graph._replace(poses=graph.poses[:count], ids=ids)
            self._stamps, self._poses = stamps[:count], poses[:count]
            self._since_ns = int(trail.stamps[-1]) - _MOST_LAG_NS
        timed = np.flatnonzero(stamps != _NEVER)
        return trail.bend(stamps[timed], moves[timed], changed[timed])

    def _moved(self, graph: Graph, rows: NDArray[np.intp], old: Floats) -> tuple[Floats, Floats]:
        """The known nodes' poses and moves. A move that is mere rounding is none."""
        poses = graph.poses[rows]
        if not graph.has_orientations and len(rows):
            positions = poses[:, :3, 3]
            if graph.is_flat:
                positions[:, 2] = old[:, 2, 3]
            poses = timing.turned_with(old, positions)
        self.largest_move = float(distances(old, poses).max(initial=0))
        moves = poses @ np.linalg.inv(old)
        is_still = ~is_real_move(moves, old)
        poses[is_still] = old[is_still]
        moves[is_still] = np.eye(4)
        return poses, moves

    def _bridge_long_gap(self) -> None:
        last_ns = self.last_ns
        if last_ns is not None and self._since_ns - last_ns > _LONG_NS:
            start, end = self._trail.travel_at(np.array([last_ns, self._since_ns]))
            if end - start > _FAR_METRES:
                self._trail.trust_tf(last_ns, self._since_ns)

    def _first_new(self, graph: Graph, is_new: NDArray[np.bool_]) -> int:
        """The row from which nodes are where the robot has been since the last message."""
        if not is_new.all():
            return int(np.flatnonzero(~is_new)[-1]) + 1
        # A first message may start with a loaded map, which the trail can cross by chance.
        trail = self._trail
        for row in reversed(range(len(is_new))):
            found = timing.passing(graph, row, trail.stamps, trail.reported)
            may_await_tf = found.is_ahead and row == len(is_new) - 1
            if found.metres > timing.NEAR_TF and not may_await_tf:
                return row + 1
        return 0

    def _time_new_nodes(
        self, graph: Graph, first: int, stamps: Stamps, poses: Floats, moves: Floats
    ) -> int:
        """Fills in their rows. Gives the number of nodes, without those that must wait for tf."""
        trail = self._trail
        timed = np.flatnonzero(stamps != _NEVER)
        move = moves[timed[-1]] if len(timed) else None
        last_ns = int(stamps.max())
        has_moved = move is not None and _shift(move, poses[timed[-1]]) > AGREEMENT
        for row in range(first, len(stamps)):
            found = self._own_stamp(graph, row, move) or timing.time_of(
                graph, row, trail, max(last_ns, self._since_ns), move, has_moved
            )
            if found and found.is_ahead:
                return row
            if found is None:
                self.missed += 1
            elif found.stamp_ns > last_ns:
                self.missed = 0
                last_ns = stamps[row] = found.stamp_ns
                poses[row] = timing.pose_of(graph, row, trail, last_ns, move)
                (smooth,) = trail.at(trail.smooth, stamps[row, None])
                move = moves[row] = poses[row] @ inverse(smooth)
        return len(stamps)

    def _own_stamp(self, graph: Graph, row: int, move: Floats | None) -> timing.Passing | None:
        trail = self._trail
        stamp_ns = graph.stamp_ns
        if not graph.ends_at_stamp or row < len(graph.poses) - 1:
            return None
        if not trail.stamps[0] <= stamp_ns <= trail.stamps[-1]:
            return None
        at = np.array([stamp_ns])
        expected = (
            trail.at(trail.reported, at) if move is None else move @ trail.at(trail.smooth, at)
        )
        (metres,) = distances(expected, graph.poses[row, None])
        return timing.Passing(stamp_ns, metres, is_ahead=False) if metres <= _NEAR_STAMP else None


def _shift(move: Floats, pose: Floats) -> float:
    """How far a move has carried what is now at that pose."""
    return float(distances(pose[None], (inverse(move) @ pose)[None])[0])
