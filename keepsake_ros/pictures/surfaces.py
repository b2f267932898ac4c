"""The surfaces that keyframes show, as coloured points for 3D viewers."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.depth import depth_in
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.geometry.projection import Cameras

# PCL's layout, which RViz, Foxglove and sensor_msgs_py read: rgb has the bits 0x00RRGGBB.
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<f4")])
# 6.4 MB, which a viewer takes every second without strain.
MOST_POINTS = 400_000
_MOST_POINTS_PER_KEYFRAME = 160 * 120
_WITHOUT_IMAGE = 160


class SurfaceCloud:
    """Keeps each keyframe's points for as long as it lives, so that only new ones cost time."""

    def __init__(self) -> None:
        self._points: WeakKeyDictionary[Keyframe, NDArray[np.void]] = WeakKeyDictionary()
        self._points_each = 0

    def of(self, keyframes: Sequence[Keyframe]) -> NDArray[np.void]:
        """At most MOST_POINTS of type POINT, in the world frame. Without depth there are none."""
        points_each = _MOST_POINTS_PER_KEYFRAME
        while points_each * len(keyframes) > MOST_POINTS:
            points_each //= 2
        if points_each != self._points_each:
            self._points.clear()
            self._points_each = points_each
        for keyframe in keyframes:
            if keyframe not in self._points:
                self._points[keyframe] = _surface_of(keyframe, points_each)
        return np.concatenate([np.empty(0, POINT), *(self._points[each] for each in keyframes)])


def _surface_of(keyframe: Keyframe, most_points: int) -> NDArray[np.void]:
    depth = depth_in(keyframe.tensors)
    if depth is None:
        return np.empty(0, POINT)
    scale = min(math.sqrt(most_points / depth.size), 1)
    height, width = (max(int(side * scale), 1) for side in depth.shape)
    # An average across an edge would put points in mid-air.
    grid = cv2.resize(depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)

    position = keyframe.pose[:3, 3]
    intrinsics = np.array([keyframe.intrinsics])
    camera = Cameras.of(keyframe.pose[None], intrinsics, position, torch.device("cpu"))
    offsets = camera.surface_points(torch.from_numpy(grid)[None])[0].numpy()

    points = np.empty(grid.size, POINT)
    points["x"], points["y"], points["z"] = offsets + position[:, None]
    points["rgb"] = _packed_colours(keyframe, width, height)
    return points[np.isfinite(grid).ravel()]


def _packed_colours(keyframe: Keyframe, width: int, height: int) -> NDArray[np.float32]:
    colours = np.full((height, width, 3), _WITHOUT_IMAGE, np.uint32)
    if keyframe.image is not None:
        image = keyframe.image.numpy(force=True)
        colours[:] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    red, green, blue = colours.reshape(-1, 3).T
    return np.asarray(red << 16 | green << 8 | blue, np.uint32).view(np.float32)
