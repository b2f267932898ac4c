"""A SLAM system's corrected trajectory, as an edit of the memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.messages import nanoseconds, placement
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.memory.corrections import Stamps, is_real_move, moves_onto
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import pose_matrix


class Correction:
    """A nav_msgs/Path. Only the poses that are needed are read, however long it has grown."""

    def __init__(self, path: Any, to_world: Floats) -> None:
        self._path = path
        self._to_world = to_world

    def moves_any(self, frames: Sequence[PosedFrame]) -> bool:
        """Whether it puts one of these frames elsewhere."""
        if not frames:
            return False
        stamps = np.array([frame.stamp_ns for frame in frames])
        poses = np.array([frame.pose for frame in frames])
        mounts = np.array([frame.mount for frame in frames])
        try:
            path_stamps, path_poses = self._around(stamps)
        except InputError:
            # `apply` raises it again.
            return False
        moves = moves_onto(path_stamps, path_poses, stamps, poses, mounts)
        return bool(is_real_move(moves, poses).any())

    def apply(self, memory: Memory) -> Change:
        """Raises InputError if the path is malformed."""
        return memory.correct(*self._around(memory.bank.stamps), None)

    def _around(self, times: Stamps) -> tuple[Stamps, Floats]:
        """The stamps and poses of the path's two ends, and of its poses next to those times."""
        stamps, rows = self._in_order
        last = len(stamps) - 1
        after = stamps.searchsorted(times)
        needed = np.unique(np.concatenate([[0, last], after - 1, after]).clip(0, last))
        chosen = (self._path.poses[row].pose for row in rows[needed])
        poses = [pose_matrix(*placement(pose.position, pose.orientation)) for pose in chosen]
        return stamps[needed], self._to_world @ np.array(poses)

    @cached_property
    def _in_order(self) -> tuple[Stamps, NDArray[np.intp]]:
        """The rising stamps, and the path's row for each."""
        listed = np.array([nanoseconds(each.header.stamp) for each in self._path.poses], np.int64)
        stamps, rows = np.unique(listed, return_index=True)
        if len(stamps) == 1 and len(listed) > 1:
            raise InputError("a corrected path's poses each need their own stamp")
        return stamps, rows


def correction_from(path: Any, poses: PoseSource, report: Report) -> Correction | None:
    """None if the path is empty, or cannot be used, which is reported."""
    try:
        # A wrong guess would silently turn every keyframe.
        if not poses.settings.path_frame:
            raise InputError("set path_frame to the frame that it tracks, such as base_link")
        if len(path.poses) > MAX_PATH_POSES:
            raise InputError(f"it has over {MAX_PATH_POSES} poses")
        to_world = poses.to_world(path.header.frame_id, 0)
    except KeepsakeError as error:
        report("path", f"ignoring a corrected path: {error}")
        return None
    if not path.poses:
        return None
    return Correction(path, np.eye(4) if to_world is None else to_world)
