"""Poses: 4x4 camera-to-world matrices with optical axes, in metres."""

import math
from itertools import combinations_with_replacement, permutations
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.limits import MAX_POSITION

Floats: TypeAlias = NDArray[np.float64]

_LAST_ROW = np.array([0.0, 0, 0, 1])
# Loose enough for matrices that were rounded to bfloat16 or to three decimals.
_ROTATION_TOLERANCE = 0.02


def _rigidity_sums() -> list[dict[tuple[int, int, int], int]]:
    """Sums of signed products of three entries of a flat pose. Entry 15 is the 1 in its corner."""
    columns = combinations_with_replacement(range(3), 2)
    products = [{(row + i, row + j, 15): 1 for row in (0, 4, 8)} for i, j in columns]
    signs = zip(permutations(range(3)), (1, -1, -1, 1, 1, -1), strict=True)
    determinant = {(i, 4 + j, 8 + k): sign for (i, j, k), sign in signs}
    return [*products, determinant, *({(entry, 15, 15): 1} for entry in range(12, 16))]


_TERMS = [term for total in _rigidity_sums() for term in total]
_FACTORS = np.array(_TERMS).T
_SUMS = np.array([[total.get(term, 0.0) for total in _rigidity_sums()] for term in _TERMS])
_RIGID = np.eye(4).take(_FACTORS).prod(0) @ _SUMS


def checked_poses(poses: Floats, most: int) -> Floats:
    """(N,4,4) rigid transforms. Rotations that are slightly off are corrected in place."""
    if poses.shape == (4, 4):
        poses = poses[None]
    if poses.ndim != 3 or poses.shape[1:] != (4, 4):
        raise InputError(f"poses should have shape (N, 4, 4), not {poses.shape}")
    if not 1 <= len(poses) <= most:
        raise InputError(f"there should be 1 to {most} poses, not {len(poses)}")
    if not np.abs(poses).max() <= MAX_POSITION:
        _require(np.abs(poses) <= MAX_POSITION, f"has a NaN or a value beyond {MAX_POSITION:g}")
    # The products of the rotation's columns, its determinant and the last row, in a few calls.
    terms = poses.reshape(-1, 16).take(_FACTORS, axis=1)
    errors = np.abs((terms[:, 0] * terms[:, 1] * terms[:, 2]) @ _SUMS - _RIGID)
    if errors.max() > 1e-9:
        _require(np.abs(poses[:, 3] - _LAST_ROW) < 1e-4, "should end in 0 0 0 1: is it transposed?")
        _require(errors[:, :6] < _ROTATION_TOLERANCE, "is not rigid: it scales or shears")
        _require(errors[:, 6] < 1, "is a reflection: convert left-handed poses first")
        left, _, right = np.linalg.svd(poses[:, :3, :3])
        poses[:, :3, :3], poses[:, 3] = left @ right, _LAST_ROW
    return poses


def _require(holds: NDArray[np.bool_], fault: str) -> None:
    if not holds.all():
        raise InputError(f"pose {np.argwhere(~holds)[0][0]} {fault}")


def inverse(pose: Floats) -> Floats:
    result = np.eye(4)
    result[:3, :3] = pose[:3, :3].T
    result[:3, 3] = -pose[:3, 3] @ pose[:3, :3]
    return result


def angle_between(first: Floats, second: Floats) -> float:
    cosine = (np.vdot(first[:3, :3], second[:3, :3]) - 1) / 2
    return math.acos(min(max(float(cosine), -1.0), 1.0))
