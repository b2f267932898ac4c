"""Reads what SLAM systems publish of their optimised past, whatever its type."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.intake.messages import nanoseconds, placement
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.memory.corrections import Stamps
from keepsake_ros.rotations import check_placement

GRAPH_TYPES = (
    "nav_msgs/msg/Path",
    "visualization_msgs/msg/MarkerArray",
    "geometry_msgs/msg/PoseArray",
)
_SLAM_TOPICS = (
    "/mapPath",
    "/graph_visualization",
    "/trajectory_node_list",
    "/mapping/path",
    "/pose_graph_nodes",
)
# Of visualization_msgs/Marker.
_ADD = 0
_SPHERE = 2
_LINE_STRIP = 4


class Graph(NamedTuple):
    """A pose graph's nodes, oldest first."""

    frame_id: str
    # (N,4,4). Without orientations, the rotations mean nothing.
    poses: Floats
    has_orientations: bool = True
    # Whether the positions' heights mean nothing.
    is_flat: bool = False
    # Rising numbers that name the nodes from one message to the next.
    ids: Stamps | None = None
    # Whether the ids are the nodes' stamps.
    is_stamped: bool = False
    # No node is later than this, if it is not 0.
    stamp_ns: int = 0
    # Whether the last node is of that very moment.
    ends_at_stamp: bool = False


def is_slam_topic(name: str) -> bool:
    """Whether a SLAM system that we know publishes its graph under that name."""
    return name.endswith(_SLAM_TOPICS)


def graph_in(message: Any) -> Graph | None:
    """None if it has no nodes yet. Raises InputError if it is malformed, or no graph at all."""
    if hasattr(message, "markers"):
        return _from_markers(message.markers)
    if not len(message.poses):
        return None
    _check_size(message.poses)
    # cuVSLAM's reply to get_all_poses has no header.
    frame_id = message.header.frame_id if hasattr(message, "header") else ""
    if not hasattr(message.poses[0], "header"):
        return Graph(frame_id, _matrices(message.poses), stamp_ns=nanoseconds(message.header.stamp))

    poses = _matrices([each.pose for each in message.poses])
    listed = np.array([nanoseconds(each.header.stamp) for each in message.poses], np.int64)
    stamps, rows = np.unique(listed, return_index=True)
    if len(stamps) == 1:
        # RTAB-Map gives every pose the stamp of the newest.
        return Graph(frame_id, poses, stamp_ns=int(stamps[0]), ends_at_stamp=True)
    return Graph(frame_id, poses[rows], ids=stamps, is_stamped=True)


def _from_markers(markers: Sequence[Any]) -> Graph | None:
    drawn = [marker for marker in markers if marker.action == _ADD]
    # slam_toolbox draws a sphere for each node, under the node's id.
    if spheres := [marker for marker in drawn if marker.type == _SPHERE]:
        ids, rows = np.unique([sphere.id for sphere in spheres], return_index=True)
        points = [spheres[row].pose.position for row in rows]
        return _from_points(spheres[0].header, points)._replace(ids=ids.astype(np.int64))
    # Cartographer draws a line through the nodes, in pieces that share their ends.
    lines = [marker for marker in drawn if marker.type == _LINE_STRIP]
    if drawn and not lines:
        raise InputError(
            "its markers show no nodes, as spheres or as a line strip. slam_toolbox hides them "
            "in interactive mode"
        )
    points = []
    for line in lines:
        shares_an_end = bool(points) and len(line.points) > 0 and line.points[0] == points[-1]
        points += line.points[1:] if shares_an_end else line.points
    return _from_points(lines[0].header, points) if points else None


def _from_points(header: Any, points: Sequence[Any]) -> Graph:
    _check_size(points)
    poses = np.tile(np.eye(4), (len(points), 1, 1))
    poses[:, :3, 3] = [(point.x, point.y, point.z) for point in points]
    poses = checked_poses(poses, MAX_PATH_POSES)
    return Graph(
        header.frame_id,
        poses,
        has_orientations=False,
        is_flat=not poses[:, 2, 3].any(),
        stamp_ns=nanoseconds(header.stamp),
    )


def _matrices(poses: Sequence[Any]) -> Floats:
    """All at once: a path has thousands of poses, and comes every second."""
    placements = [placement(pose.position, pose.orientation) for pose in poses]
    positions, quaternions = (np.array(part, float) for part in zip(*placements, strict=True))
    lengths = np.linalg.norm(quaternions, axis=1, keepdims=True)
    # argmax finds a NaN first.
    check_placement(*placements[np.abs(lengths - 1).argmax()])
    quaternions /= lengths
    # Each quaternion (v, w) turns an axis a to a + 2w (v x a) + 2 v x (v x a).
    vectors, scalars = quaternions[:, None, :3], quaternions[:, None, 3:]
    crossed = 2 * np.cross(vectors, np.eye(3))
    axes = np.eye(3) + scalars * crossed + np.cross(vectors, crossed)
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[:, :3, :3] = axes.swapaxes(1, 2)
    matrices[:, :3, 3] = positions
    return checked_poses(matrices, MAX_PATH_POSES)


def _check_size(nodes: Sequence[Any]) -> None:
    if len(nodes) > MAX_PATH_POSES:
        raise InputError(f"it has over {MAX_PATH_POSES} poses")
