"""Moves pictures from one camera to another."""

import copy
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.messages import Pixels

Depth: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
# Depths within this share of each other are of one surface.
_SAME_SURFACE = 0.05


class Source(NamedTuple):
    pose: Floats
    camera: Intrinsics
    image: Pixels
    # Of the image's size.
    depth: Depth | None


class Surface:
    """What a camera's pixels lie on."""

    def __init__(self, pose: Floats, camera: Intrinsics, depth: Depth) -> None:
        self._to_world = pose @ np.linalg.inv(_projection(camera))
        # In column, row and inverse depth, a change of camera is one 4x4 homography.
        self._points = np.empty((*depth.shape, 3), np.float32)
        self._points[..., 0] = np.arange(depth.shape[1], dtype=np.float32)
        self._points[..., 1] = np.arange(depth.shape[0], dtype=np.float32)[:, None]
        self._points[..., 2] = 1 / depth

    def at(self, pixels: NDArray[np.intp]) -> "Surface":
        """Some pixels, by their (h,w) flat indices."""
        part = copy.copy(self)
        part._points = self._points.reshape(-1, 3).take(pixels, axis=0)
        return part

    def points(self, origin: Floats, stride: int) -> Depth:
        """(h,w,3) positions in the world's axes, for every stride-th pixel."""
        shift = np.eye(4)
        shift[:3, 3] = -origin
        some = self._points[stride // 2 :: stride, stride // 2 :: stride]
        return np.asarray(cv2.perspectiveTransform(some, shift @ self._to_world), np.float32)

    def in_camera(self, pose: Floats, camera: Intrinsics) -> list[Depth]:
        """Each pixel's column, row and inverse depth in another camera."""
        change = _projection(camera) @ inverse(pose) @ self._to_world
        moved = cv2.perspectiveTransform(self._points, change)
        return [np.asarray(part, np.float32) for part in cv2.split(moved)]

    def painted_from(self, source: Source) -> tuple[Pixels, Mask]:
        """The source's colours, and where they hold. Without its depth, nothing is hidden."""
        columns, rows, nearness = self.in_camera(source.pose, source.camera)
        height, width, _ = source.image.shape
        seen = (nearness > 0) & (columns > -0.5) & (columns < width - 0.5)
        seen &= (rows > -0.5) & (rows < height - 0.5)
        edge = cv2.BORDER_REPLICATE
        if source.depth is not None:
            depth = cv2.remap(source.depth, columns, rows, cv2.INTER_LINEAR, borderMode=edge)
            seen &= np.abs(depth * nearness - 1) < _SAME_SURFACE
        image = cv2.remap(source.image, columns, rows, cv2.INTER_LINEAR, borderMode=edge)
        return np.asarray(image, np.uint8), seen


def depth_from(sources: list[Source], pose: Floats, camera: Intrinsics, default: float) -> Depth:
    """The depth that the sources' surfaces have in a camera. Where there are none, their median."""
    nearest = np.zeros((camera.height, camera.width), np.float32)
    for source in sources:
        if source.depth is not None:
            surface = Surface(source.pose, source.camera, source.depth)
            columns, rows, nearness = surface.in_camera(pose, camera)
            columns, rows = columns.round(), rows.round()
            inside = (nearness > 0) & (columns >= 0) & (columns < camera.width)
            inside &= (rows >= 0) & (rows < camera.height)
            at = rows[inside].astype(int), columns[inside].astype(int)
            np.maximum.at(nearest, at, nearness[inside])
    # A surface that comes closer leaves cracks between its pixels.
    closed = np.asarray(cv2.morphologyEx(nearest, cv2.MORPH_CLOSE, np.ones((3, 3))), np.float32)
    closed[closed == 0] = np.median(closed[closed > 0]) if closed.any() else 1 / default
    return np.reciprocal(closed)


def _projection(camera: Intrinsics) -> Floats:
    fx, fy, cx, cy = camera[:4]
    return np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 0, 1], [0, 0, 1, 0]], np.float64)
