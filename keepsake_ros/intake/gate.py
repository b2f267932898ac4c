"""Skips frames that add nothing. It reads stamps and never the load, so a replay agrees."""

import math

import cv2
import numpy as np

from keepsake_ros.geometry.poses import Floats, angle_between
from keepsake_ros.intake.frame_counts import Reason
from keepsake_ros.intake.messages import SECOND, LazyImage, Pixels
from keepsake_ros.settings.camera import CameraSettings

# While the camera stands still, this is how often an image is decoded to look for change.
_LOOK_EVERY = SECOND // 2
# Averaging over a cell removes sensor noise.
_CELLS = (32, 24)
_CHANGED_LEVELS = 20
# Without this slack, jitter would halve the rate of a camera that runs at exactly the limit.
_RATE_SLACK = 0.9
# Only a view that has moved this many thresholds gets more than this share of the rate.
_LEAP, _USUAL_RATE_SHARE = 4, 0.75


class Gate:
    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        self._pose: Floats | None = None
        self._cells = np.empty(0, np.uint8)
        self._passed_ns = self._looked_ns = 0

    def screen(self, stamp_ns: int, pose: Floats, image: LazyImage) -> Pixels | Reason:
        """The pixels of a frame that passes, or why it does not."""
        settings = self._settings
        if not settings.gate:
            return image.decode()
        moved, leapt = self._motion_to(pose)
        # Differences are absolute so that frames keep flowing after the clock jumps back.
        if not moved and abs(stamp_ns - self._looked_ns) < _LOOK_EVERY:
            return "redundant"
        share = 1 if leapt else _USUAL_RATE_SHARE
        interval = _RATE_SLACK * SECOND / (share * settings.gate_max_rate)
        if self._pose is not None and abs(stamp_ns - self._passed_ns) < interval:
            return "rate_limited"
        pixels = image.decode()
        cells = _cells(pixels)
        self._looked_ns = stamp_ns
        if not moved and self._changed_share(cells) < settings.gate_change:
            return "redundant"
        self._pose, self._cells, self._passed_ns = pose, cells, stamp_ns
        return pixels

    def _motion_to(self, pose: Floats) -> tuple[bool, bool]:
        """Whether it is a threshold away from the last frame that passed, and whether a leap."""
        if self._pose is None:
            return True, True
        metres = math.dist(pose[:3, 3], self._pose[:3, 3])
        degrees = math.degrees(angle_between(pose, self._pose))
        distance, angle = self._settings.gate_distance, self._settings.gate_angle_deg
        moved, leapt = (metres >= n * distance or degrees >= n * angle for n in (1, _LEAP))
        return moved, leapt

    def _changed_share(self, cells: Pixels) -> float:
        return float((cv2.absdiff(cells, self._cells).max(axis=2) > _CHANGED_LEVELS).mean())


def _cells(pixels: Pixels) -> Pixels:
    if not pixels.size:
        return np.zeros((*_CELLS[::-1], 3), np.uint8)
    # 64 samples a cell cost the same at any resolution.
    samples = cv2.resize(pixels, (8 * _CELLS[0], 8 * _CELLS[1]), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(samples, _CELLS, interpolation=cv2.INTER_AREA), dtype=np.uint8)
