"""Skips frames that add nothing. It reads stamps and never the load, so a replay agrees."""

import cv2
import numpy as np

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.frame_counts import Reason
from keepsake_ros.intake.messages import SECOND, LazyImage, Pixels
from keepsake_ros.intake.poses import motion_between
from keepsake_ros.settings.camera import CameraSettings

# While the camera stands still, this is how often an image is decoded to look for change.
_LOOK_EVERY = SECOND // 2
# Images are compared on a grid of this width and height. Averaging over a cell removes noise.
_CELLS = (32, 24)
# A fixed number of samples along a cell's side costs the same at any resolution.
_SAMPLES_PER_SIDE = 8
_CHANGED_LEVELS = 20
# After a change before a still camera, this many frames pass on this share of gate_change.
# Otherwise the last to pass could be one with the edge of a passer-by still in it.
_SETTLING_FRAMES = 3
_SETTLING_SHARE = 0.1
# Without this slack, jitter would halve the rate of a camera that runs at exactly the limit.
_RATE_SLACK = 0.9
# A view that has moved this many thresholds has leapt, and may use the whole of gate_max_rate.
_LEAP = 4
# Other views get this share, so that quick, blurred stretches do not outnumber slow, sharp ones.
_USUAL_RATE_SHARE = 0.75


class Gate:
    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        # Of the last frame that passed.
        self._pose: Floats | None = None
        self._cells = np.empty(0, np.uint8)
        self._passed_ns = 0
        # Of the last frame that was decoded.
        self._looked_ns = 0
        self._settling_frames = 0

    def screen(self, stamp_ns: int, pose: Floats, image: LazyImage) -> Pixels | Reason:
        """The pixels of a frame that passes, or why it does not."""
        settings = self._settings
        if not settings.gate:
            return image.decode()
        has_moved = self._has_moved(pose, thresholds=1)
        # Differences are absolute so that frames keep flowing after the clock jumps back.
        if not has_moved and abs(stamp_ns - self._looked_ns) < _LOOK_EVERY:
            return "redundant"
        share = 1 if self._has_moved(pose, thresholds=_LEAP) else _USUAL_RATE_SHARE
        interval = _RATE_SLACK * SECOND / (share * settings.gate_max_rate)
        if self._pose is not None and abs(stamp_ns - self._passed_ns) < interval:
            return "rate_limited"
        pixels = image.decode()
        cells = _cells(pixels)
        self._looked_ns = stamp_ns
        if has_moved:
            self._settling_frames = 0
        elif not self._has_changed(cells):
            return "redundant"
        self._pose = pose
        self._cells = cells
        self._passed_ns = stamp_ns
        return pixels

    def _has_moved(self, pose: Floats, thresholds: int) -> bool:
        if self._pose is None:
            return True
        metres, degrees = motion_between(self._pose, pose)
        return (
            metres >= thresholds * self._settings.gate_distance
            or degrees >= thresholds * self._settings.gate_angle_deg
        )

    def _has_changed(self, cells: Pixels) -> bool:
        share = (cv2.absdiff(cells, self._cells).max(axis=2) > _CHANGED_LEVELS).mean()
        if share >= self._settings.gate_change:
            self._settling_frames = _SETTLING_FRAMES
            return True
        if self._settling_frames and share >= _SETTLING_SHARE * self._settings.gate_change:
            self._settling_frames -= 1
            return True
        return False


def _cells(pixels: Pixels) -> Pixels:
    width, height = _CELLS
    if not pixels.size:
        return np.zeros((height, width, 3), np.uint8)
    size = _SAMPLES_PER_SIDE * width, _SAMPLES_PER_SIDE * height
    samples = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(samples, _CELLS, interpolation=cv2.INTER_AREA), dtype=np.uint8)
