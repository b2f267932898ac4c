"""Keyframes as wire-frame pyramids, for 3D viewers."""

import math

import numpy as np

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats

# Red, green and blue from 0 to 1, by a keyframe's origin.
COLOURS = {"observed": (0.2, 0.75, 1.0), "generated": (1.0, 0.6, 0.15)}
# Pairs of vertices: 0 is the camera, and 1 to 4 are the image's corners.
_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
_LENGTH_IN_A_ROOM = 0.2
_LENGTHS_PER_SCENE_DEPTH = 10
_MOST_LENGTHS_PER_MAP = 100


def frustum_length(poses: Floats, scene_depth: float) -> float:
    """Metres that keep the frusta of (N,4,4) poses visible when the whole map is in view.

    A `scene_depth` of 0 is unknown. The length then doubles as the map grows.
    """
    if scene_depth:
        return scene_depth / _LENGTHS_PER_SCENE_DEPTH
    extent = float(np.ptp(poses[:, :3, 3], axis=0).max()) if len(poses) else 0.0
    growth = max(extent / (_MOST_LENGTHS_PER_MAP * _LENGTH_IN_A_ROOM), 1)
    return _LENGTH_IN_A_ROOM * 2.0 ** math.ceil(math.log2(growth))


def frustum_edges(intrinsics: Intrinsics, length: float) -> Floats:
    """(16,3): the two ends of each of eight lines, in the camera's frame."""
    vertices = length * np.vstack([np.zeros(3), intrinsics.corner_rays()])
    return np.asarray(vertices[_EDGES])
