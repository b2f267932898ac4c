"""What a CameraInfo says about the images of one topic."""

import re
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros.geometry.intrinsics import MOST_WIDTH_PER_FOCAL, Intrinsics

NO_INTRINSICS = Intrinsics(0, 0, 0, 0)
_NO_ROTATION = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_NO_BASELINE = (0.0, 0.0, 0.0)
_LARGEST_VALUE = 1e9
# Loose enough for an R that was printed with three decimals.
_ROTATION_TOLERANCE = 0.01
_RECTIFIED_WORDS = {"rect", "rectified", "undistorted"}


class Calibration(NamedTuple):
    """K and D describe a camera's raw image. P and R describe the same image after rectifying."""

    # From K and from P.
    raw: Intrinsics = NO_INTRINSICS
    rectified: Intrinsics = NO_INTRINSICS
    distortion_model: str = ""
    distortion: tuple[float, ...] = ()
    # R, row by row: from the camera's axes to the rectified image's.
    rotation: tuple[float, ...] = _NO_ROTATION
    # From P: this camera's position in the rectified axes of its stereo pair's first camera.
    baseline: tuple[float, ...] = _NO_BASELINE
    # Which of the two the topic carries. None: nothing tells, and it is taken as raw.
    is_rectified: bool | None = None

    @property
    def intrinsics(self) -> Intrinsics:
        """Those of the topic's images, or NO_INTRINSICS."""
        if self.is_rectified and self.rectified != NO_INTRINSICS:
            return self.rectified
        return self.raw

    def following(self, colour: "Calibration") -> "Calibration":
        """Depth that repeats the colour camera's CameraInfo is rectified if the colour is."""
        return colour if self == colour._replace(is_rectified=None) else self


def from_camera_info(info: Any, image_topic: str = "") -> Calibration:
    """From a sensor_msgs/CameraInfo. Only the topic's name tells whether it is rectified."""
    # ROS 1 spells the matrices in capitals.
    k, d, r, p = (np.array(getattr(info, n if hasattr(info, n) else n.upper())) for n in "kdrp")
    projection = p.reshape(3, 4)
    raw = _as_published(k.reshape(3, 3), info)
    rectified = _as_published(projection, info)
    calibration = Calibration(raw, rectified, info.distortion_model, tuple(d.tolist()))
    if rectified == NO_INTRINSICS:
        return calibration._replace(is_rectified=_named_as_rectified(image_topic))
    # Without a lens, there is no raw image for it to describe.
    has_no_lens = raw == NO_INTRINSICS or (
        raw == rectified and not info.distortion_model and not len(d)
    )
    return calibration._replace(
        rotation=_rotation(r.reshape(3, 3)),
        baseline=_baseline(projection),
        is_rectified=has_no_lens or _named_as_rectified(image_topic),
    )


def _named_as_rectified(topic: str) -> bool | None:
    words = set(re.split(r"[/_]", topic.lower()))
    if words & _RECTIFIED_WORDS:
        return True
    return False if "raw" in words else None


def _as_published(matrix: Any, info: Any) -> Intrinsics:
    """K or P for the image as published: after its region of interest and binning."""
    region = info.roi
    across, down = max(info.binning_x, 1), max(info.binning_y, 1)
    width = (region.width or info.width) // across
    height = (region.height or info.height) // down
    camera = Intrinsics(
        float(matrix[0, 0]) / across,
        float(matrix[1, 1]) / down,
        (float(matrix[0, 2]) - region.x_offset) / across,
        (float(matrix[1, 2]) - region.y_offset) / down,
    )
    if width and height:
        camera = camera._replace(width=width, height=height)
    is_in_pixels = min(camera.fx, camera.fy) >= max(camera.width / MOST_WIDTH_PER_FOCAL, 1)
    is_finite = all(abs(value) < _LARGEST_VALUE for value in camera)
    return camera if is_in_pixels and is_finite else NO_INTRINSICS


def _rotation(r: Any) -> tuple[float, ...]:
    """Many drivers leave R as zeros."""
    if not (np.abs(r) < 2).all() or np.linalg.det(r) < 0:
        return _NO_ROTATION
    if np.abs(r @ r.T - np.eye(3)).max() > _ROTATION_TOLERANCE:
        return _NO_ROTATION
    return tuple(r.ravel().tolist())


def _baseline(projection: Any) -> tuple[float, ...]:
    """P's last column is the focal length times the first camera's position in this one."""
    x, y = (-float(projection[axis, 3] / projection[axis, axis]) for axis in (0, 1))
    return (x, y, 0.0) if abs(x) + abs(y) < _LARGEST_VALUE else _NO_BASELINE


class Calibrations:
    """A topic's latest calibration. Stamps are ignored: drivers often leave them unrelated."""

    def __init__(self) -> None:
        self._latest: Calibration | None = None
        # Images of the old size may still be waiting for their poses after a change.
        self._before_resize: Calibration | None = None

    def add(self, calibration: Calibration) -> None:
        if self._latest is not None and _size(self._latest) != _size(calibration):
            self._before_resize = self._latest
        self._latest = calibration

    def matching(self, size: tuple[int, int]) -> Calibration | None:
        """The one for images of this width and height, if it has come."""
        if self._latest and _size(self._latest) in (size, (0, 0)):
            return self._latest
        if self._before_resize and _size(self._before_resize) == size:
            return self._before_resize
        return None

    def best(self, size: tuple[int, int]) -> Calibration:
        """One for another size is rescaled later on."""
        return self.matching(size) or self._latest or Calibration()


def _size(calibration: Calibration) -> tuple[int, int]:
    return calibration.intrinsics.width, calibration.intrinsics.height
