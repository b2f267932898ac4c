"""Poses: 4x4 camera-to-world matrices with optical axes, in metres."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.limits import MAX_POSITION

Floats: TypeAlias = NDArray[np.float64]

_LAST_ROW = np.array([0.0, 0, 0, 1])
# Loose enough for matrices that were rounded to bfloat16 or to three decimals.
_ROTATION_TOLERANCE = 0.02
_LAST_ROW_TOLERANCE = 1e-4
# A pose that is this exact is left bit for bit as it was given.
_EXACT = 1e-9


def checked_poses(poses: Floats, most: int) -> Floats:
    """(N,4,4) rigid transforms, from one or many. Those slightly off are corrected in place.

    Raises:
        InputError: There are none or more than `most`, or one is not a rigid transform.
    """
    if poses.shape == (4, 4):
        poses = poses[None]
    if poses.ndim != 3 or poses.shape[1:] != (4, 4):
        raise InputError(f"poses should have shape (N, 4, 4), not {poses.shape}")
    if not 1 <= len(poses) <= most:
        raise InputError(f"there should be 1 to {most} poses, not {len(poses)}")
    _require(np.abs(poses) <= MAX_POSITION, f"has a NaN or a value beyond {MAX_POSITION:g}")

    rotations = poses[:, :3, :3]
    last_row_errors = np.abs(poses[:, 3] - _LAST_ROW)
    rotation_errors = np.abs(rotations.swapaxes(1, 2) @ rotations - np.eye(3))
    _require(last_row_errors < _LAST_ROW_TOLERANCE, "should end in 0 0 0 1: is it transposed?")
    _require(rotation_errors < _ROTATION_TOLERANCE, "is not rigid: it scales or shears")
    _require(np.linalg.det(rotations) > 0, "is a reflection: convert left-handed poses first")
    if max(last_row_errors.max(), rotation_errors.max()) > _EXACT:
        left, _, right = np.linalg.svd(rotations)
        poses[:, :3, :3] = left @ right
        poses[:, 3] = _LAST_ROW
    return poses


def _require(holds: NDArray[np.bool_], fault: str) -> None:
    if not holds.all():
        raise InputError(f"pose {np.argwhere(~holds)[0][0]} {fault}")


def inverse(pose: Floats) -> Floats:
    """Of one rigid transform."""
    result = np.eye(4)
    result[:3, :3] = pose[:3, :3].T
    result[:3, 3] = -pose[:3, 3] @ pose[:3, :3]
    return result


def angle_between(first: Floats, second: Floats) -> float:
    """The radians by which one pose is turned from another."""
    cosine = (np.vdot(first[:3, :3], second[:3, :3]) - 1) / 2
    return math.acos(min(max(float(cosine), -1.0), 1.0))
