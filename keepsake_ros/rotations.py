"""Poses to and from quaternions and angles."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from transforms3d.euler import euler2mat
from transforms3d.quaternions import mat2quat, quat2mat

from keepsake_ros.geometry import OPTICAL_IN_BODY, Floats, check_placement, slerp

# A position and an x, y, z, w quaternion.
Placement = tuple[Sequence[float], Sequence[float]]


def pose_matrix(position: Sequence[float], quaternion: Sequence[float]) -> Floats:
    """The pose at a position with an x, y, z, w quaternion."""
    check_placement(position, quaternion)
    x, y, z, w = quaternion
    pose = np.eye(4)
    pose[:3, :3] = quat2mat((w, x, y, z))
    pose[:3, 3] = position
    return pose


def camera_pose(position: Sequence[float], yaw: float, pitch: float = 0) -> Floats:
    """With z up: yaw from +x towards +y, and pitch upwards, in radians."""
    body = np.eye(4)
    body[:3, :3], body[:3, 3] = euler2mat(0, -pitch, yaw), position
    return body @ OPTICAL_IN_BODY


def quaternion_of(pose: Floats) -> list[float]:
    """x, y, z, w, with w not negative."""
    w, x, y, z = mat2quat(pose[:3, :3]).tolist()
    return [x, y, z, w]


def placement_of(pose: Floats) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The position and quaternion that `pose_matrix` takes."""
    return tuple(pose[:3, 3].tolist()), tuple(quaternion_of(pose))


def interpolated(stamps: NDArray[np.int64], poses: Floats, stamp_ns: int) -> Floats:
    """The pose at a stamp that the rising stamps cover."""
    after = int(stamps.searchsorted(stamp_ns))
    if stamps[after] == stamp_ns:
        return np.asarray(poses[after])
    share = (stamp_ns - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
    return pose_between(placement_of(poses[after - 1]), placement_of(poses[after]), share)


def pose_between(start: Placement, end: Placement, share: float) -> Floats:
    position = [a + share * (b - a) for a, b in zip(start[0], end[0], strict=True)]
    return pose_matrix(position, slerp(start[1], end[1], share))
