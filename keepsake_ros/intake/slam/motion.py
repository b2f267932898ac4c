"""Sizes and blends of many poses at once."""

import math

import numpy as np

from keepsake_ros.geometry.poses import Floats

# A turn counts as the travel of a point this far from its axis.
_METRES_PER_RADIAN = 0.5


def coordinates(poses: Floats) -> Floats:
    """(N,12) points whose distances, in metres, count both travel and turning."""
    # For a small angle, the difference of two rotations has a norm of √2 times the angle.
    rotations = poses[:, :3, :3].reshape(-1, 9) * (_METRES_PER_RADIAN / math.sqrt(2))
    return np.hstack([poses[:, :3, 3], rotations])


def distances(first: Floats, second: Floats) -> Floats:
    """(N,) metres of travel and turning between two sets of poses."""
    return np.asarray(np.linalg.norm(coordinates(first) - coordinates(second), axis=1))


def blended(first: Floats, second: Floats, shares: Floats) -> Floats:
    """(N,4,4) poses that lie a share of the way from each first pose to each second."""
    poses = first + shares[:, None, None] * (second - first)
    left, _, right = np.linalg.svd(poses[:, :3, :3])
    poses[:, :3, :3] = left @ right
    return poses
