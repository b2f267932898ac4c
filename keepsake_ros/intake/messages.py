"""What the intake takes, and how ROS-shaped messages become that without importing ROS."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.intrinsics import Intrinsics

SECOND = 1_000_000_000

Pixels: TypeAlias = NDArray[np.uint8]


class Transform(NamedTuple):
    """The pose of `child` in `parent`. The quaternion is x, y, z, w."""

    stamp_ns: int
    parent: str
    child: str
    position: tuple[float, ...]
    quaternion: tuple[float, ...]
    static: bool = False


class LazyImage(NamedTuple):
    """An image whose header has been checked. A frame that the gate skips is never decoded."""

    width: int
    height: int
    decode: Callable[[], Pixels]


# A trajectory alone has frames, but no pixels.
NO_IMAGE = LazyImage(0, 0, lambda: np.empty((0, 0, 3), np.uint8))


class CameraImage(NamedTuple):
    stamp_ns: int
    frame_id: str
    # Raises InputError if the image is malformed, as may the decoding.
    open: Callable[[], LazyImage]


class CorrectedPath(NamedTuple):
    # A nav_msgs/Path.
    message: Any


Message: TypeAlias = Transform | CameraImage | Intrinsics | CorrectedPath


def nanoseconds(stamp: Any) -> int:
    return int(stamp.sec) * SECOND + int(stamp.nanosec)


def frame_name(frame_id: str) -> str:
    return frame_id.lstrip("/")


def camera_info_beside(image_topic: str) -> str:
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


def placement(position: Any, orientation: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return (
        (position.x, position.y, position.z),
        (orientation.x, orientation.y, orientation.z, orientation.w),
    )


def from_tf(stamped: Any, *, static: bool) -> Transform:
    """From a geometry_msgs/TransformStamped."""
    header, transform = stamped.header, stamped.transform
    where = placement(transform.translation, transform.rotation)
    frames = frame_name(header.frame_id), frame_name(stamped.child_frame_id)
    return Transform(nanoseconds(header.stamp), *frames, *where, static)


def from_pose(message: Any) -> Transform:
    """From a PoseStamped, a PoseWithCovarianceStamped or an Odometry, which names its child."""
    pose = getattr(message.pose, "pose", message.pose)
    frames = frame_name(message.header.frame_id), frame_name(getattr(message, "child_frame_id", ""))
    where = placement(pose.position, pose.orientation)
    return Transform(nanoseconds(message.header.stamp), *frames, *where)
