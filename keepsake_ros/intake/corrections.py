"""A SLAM system's corrected trajectory, as an edit of the memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.messages import nanoseconds, placement
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import pose_matrix


def correction_from(
    path: Any, poses: PoseSource, report: Report
) -> Callable[[Memory], Change] | None:
    """From a nav_msgs/Path. The work is left to the call, which may be on another thread."""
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

    def correct(memory: Memory) -> Change:
        stamps = np.array([nanoseconds(each.header.stamp) for each in path.poses], np.int64)
        if len(set(stamps.tolist())) < min(len(stamps), 2):
            raise InputError("a corrected path's poses each need their own stamp")
        stamps, first = np.unique(stamps, return_index=True)
        # Only the poses on either side of a keyframe matter, however long the path has grown.
        after = stamps.searchsorted(memory.bank.stamps)
        needed = np.unique(np.r_[0, after - 1, after, len(stamps) - 1].clip(0, len(stamps) - 1))
        chosen = (path.poses[index].pose for index in first[needed])
        matrices = np.array([pose_matrix(*placement(p.position, p.orientation)) for p in chosen])
        return memory.correct(
            stamps[needed], matrices if to_world is None else to_world @ matrices, None
        )

    return correct if path.poses else None
