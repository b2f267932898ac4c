"""What the intake takes, and how ROS-shaped messages become that without importing ROS."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.calibration import Calibration

SECOND = 1_000_000_000
_TRANSPORTS = ("compressed", "compressedDepth", "ffmpeg", "foxglove")

# (H,W,3) RGB.
Pixels: TypeAlias = NDArray[np.uint8]
# (H,W) metres along the optical axis, NaN where unknown.
Metres: TypeAlias = NDArray[np.float32]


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

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def nbytes(self) -> int:
        """Once decoded."""
        return 3 * self.width * self.height


# A trajectory alone has frames, but no pixels.
NO_IMAGE = LazyImage(0, 0, lambda: np.empty((0, 0, 3), np.uint8))


class CameraImage(NamedTuple):
    stamp_ns: int
    frame_id: str
    # Raises InputError if the image is malformed, as may the decoding.
    open: Callable[[], LazyImage]


class DepthImage(NamedTuple):
    stamp_ns: int
    frame_id: str
    # What it holds until it is decoded.
    nbytes: int
    # Raises InputError if the image is malformed.
    decode: Callable[[], Metres]


class DepthCalibration(NamedTuple):
    calibration: Calibration


class CorrectedPath(NamedTuple):
    # A SLAM system's graph: a Path, a MarkerArray or a PoseArray.
    message: Any


# Bare intrinsics stand for a pinhole camera.
Message: TypeAlias = (
    Transform
    | CameraImage
    | Intrinsics
    | Calibration
    | DepthImage
    | DepthCalibration
    | CorrectedPath
)


def nanoseconds(stamp: Any) -> int:
    return int(stamp.sec) * SECOND + int(stamp.nanosec)


def frame_name(frame_id: str) -> str:
    return frame_id.lstrip("/")


def stamp_and_frame(image: Any) -> tuple[int, str]:
    """Of any image message. A foxglove_msgs/CompressedVideo has no header."""
    if hasattr(image, "header"):
        return nanoseconds(image.header.stamp), frame_name(image.header.frame_id)
    return nanoseconds(image.timestamp), frame_name(image.frame_id)


def base_topic(image_topic: str) -> str:
    """The name without the suffix that image_transport gives a compressed copy."""
    namespace, _, name = image_topic.rpartition("/")
    return namespace if name in _TRANSPORTS else image_topic


def camera_info_beside(image_topic: str) -> str:
    return base_topic(image_topic).rpartition("/")[0] + "/camera_info"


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
    """From a PoseStamped, a PoseWithCovarianceStamped, a TransformStamped or an Odometry.

    The last two name their child.
    """
    if hasattr(message, "transform"):
        return from_tf(message, static=False)
    pose = getattr(message.pose, "pose", message.pose)
    frames = frame_name(message.header.frame_id), frame_name(getattr(message, "child_frame_id", ""))
    where = placement(pose.position, pose.orientation)
    return Transform(nanoseconds(message.header.stamp), *frames, *where)
