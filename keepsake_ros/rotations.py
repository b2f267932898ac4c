"""Poses to and from quaternions and angles."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from transforms3d.euler import euler2mat
from transforms3d.quaternions import mat2quat, quat2mat

from keepsake_ros.errors import InputError
from keepsake_ros.limits import MAX_POSITION

Pose: TypeAlias = NDArray[np.float64]

# Columns: the optical x, y and z axes in a body frame (x forward, y left, z up).
OPTICAL_IN_BODY: Pose = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_QUATERNION_TOLERANCE = 0.1
# Below this angle an arc is as good as a line, and its sines would vanish.
_LEAST_ARC = 1e-6

# A position and an x, y, z, w quaternion.
Placement = tuple[Sequence[float], Sequence[float]]


def pose_matrix(position: Sequence[float], quaternion: Sequence[float]) -> Pose:
    """The pose at a position with an x, y, z, w quaternion."""
    check_placement(position, quaternion)
    x, y, z, w = quaternion
    pose = np.eye(4)
    pose[:3, :3] = quat2mat((w, x, y, z))
    pose[:3, 3] = position
    return pose


def camera_pose(position: Sequence[float], yaw: float, pitch: float = 0) -> Pose:
    """The (4,4) camera-to-world pose, with optical axes, of a camera in a world with z up.

    `position` is x, y and z in metres. `yaw` turns from +x towards +y, and `pitch` upwards, both
    in radians.
    """
    body = np.eye(4)
    body[:3, :3] = euler2mat(0, -pitch, yaw)
    body[:3, 3] = position
    return body @ OPTICAL_IN_BODY


def quaternion_of(pose: Pose) -> list[float]:
    """x, y, z, w, with w not negative."""
    w, x, y, z = mat2quat(pose[:3, :3]).tolist()
    return [x, y, z, w]


def placement_of(pose: Pose) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The position and quaternion that `pose_matrix` takes."""
    return tuple(pose[:3, 3].tolist()), tuple(quaternion_of(pose))


def interpolated(stamps: NDArray[np.int64], poses: Pose, stamp_ns: int) -> Pose:
    """The pose at a stamp that the rising stamps cover."""
    after = int(stamps.searchsorted(stamp_ns))
    if stamps[after] == stamp_ns:
        return np.asarray(poses[after])
    share = (stamp_ns - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
    return pose_between(placement_of(poses[after - 1]), placement_of(poses[after]), share)


def pose_between(start: Placement, end: Placement, share: float) -> Pose:
    position = [a + share * (b - a) for a, b in zip(start[0], end[0], strict=True)]
    return pose_matrix(position, slerp(start[1], end[1], share))


def check_placement(position: Sequence[float], quaternion: Sequence[float]) -> None:
    if not math.hypot(*position) <= MAX_POSITION:
        raise InputError(
            f"the position {tuple(position)} has a NaN or is beyond {MAX_POSITION:g} m"
        )
    if not abs(math.hypot(*quaternion) - 1) <= _QUATERNION_TOLERANCE:
        raise InputError(f"the quaternion {tuple(quaternion)} should have length 1")


def slerp(start: Sequence[float], end: Sequence[float], share: float) -> list[float]:
    """The quaternion a share of the way along the shorter arc."""
    first = np.divide(start, math.hypot(*start))
    second = np.divide(end, math.hypot(*end))
    cosine = float(first @ second)
    angle = math.acos(min(abs(cosine), 1.0))
    weights = (1 - share, share)
    if angle > _LEAST_ARC:
        weights = (math.sin(weights[0] * angle), math.sin(weights[1] * angle))
    between = weights[0] * first + math.copysign(weights[1], cosine) * second
    return list(between / math.hypot(*between))
