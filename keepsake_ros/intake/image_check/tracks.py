"""Follows corners from one frame to another, for a limited number of pairs of frames."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.calibration import NO_INTRINSICS
from keepsake_ros.intake.lens import fitted
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.intake.poses import motion_between

# Positions and errors are in pixels of the image scaled to this longer side, from its centre.
NOMINAL_SIDE = 640
# Images are tracked at this longer side at most, and not at all below the other.
_TRACKED_SIDE = 320
_LEAST_SIDE = 96

# The frames of a pair are at least one of these apart.
_LEAST_METRES = 0.08
_LEAST_DEGREES = 3.0
# Beyond this, corners are lost or matched to the wrong place.
_MOST_DEGREES = 20.0
# Only pairs that turn tell all conventions apart, so few of the others are kept.
_TURNING_DEGREES = 1.5
_MOST_STRAIGHT_PAIRS = 10

_CORNERS_SOUGHT = 120
_CORNER_QUALITY = 0.01
_CORNER_SPACING = 12
_FLOW: dict[str, Any] = {"winSize": (15, 15), "maxLevel": 4}
# A corner that is followed there and back must end this near its start, in tracked pixels.
_ROUND_TRIP = 0.5
_LEAST_CORNERS = 20
_CORNERS_KEPT = 64
# Corners that stay put are on the robot or on the lens, and say nothing of the camera's motion.
_LEAST_FLOW = 1.0


class Sighting(NamedTuple):
    """What the check needs of a frame's pose."""

    # The pose of the frame that the image names, whatever its axes are.
    named_pose: Floats
    # The same frame's pose in the one that a trajectory file moves, if there is a file.
    mount: Floats | None
    # The image's pose in the camera's optical frame.
    viewpoint: Floats


class Pair(NamedTuple):
    sightings: tuple[Sighting, Sighting]
    # (2,M,2): where each frame shows the same corners.
    corners: Floats
    # fx, fy, cx and cy, if the camera states them.
    camera: Floats | None
    is_turning: bool

    @property
    def flow(self) -> float:
        """How far its corners typically move."""
        return float(np.median(np.linalg.norm(self.corners[1] - self.corners[0], axis=1)))


class Tracker:
    """Takes one camera's frames in order, and pairs those that lie a useful way apart."""

    def __init__(self) -> None:
        self._start: PosedFrame | None = None
        self._straight_pairs = 0

    def add(self, frame: PosedFrame) -> Pair | None:
        """The pair that this frame completes, if any."""
        start = self._start
        if start is None or start.image.size != frame.image.size:
            self._start = frame if is_trackable(frame) else None
            return None
        metres, degrees = motion_between(start.named_pose, frame.named_pose)
        if degrees < _LEAST_DEGREES and metres < _LEAST_METRES:
            return None
        self._start = frame
        is_turning = degrees >= _TURNING_DEGREES
        wants_straight = self._straight_pairs < _MOST_STRAIGHT_PAIRS
        if degrees > _MOST_DEGREES or not (is_turning or wants_straight):
            return None
        corners = _followed(_grey(start.pixels), _grey(frame.pixels))
        if corners is None:
            return None
        if not is_turning:
            self._straight_pairs += 1
        sightings = _sighting(start), _sighting(frame)
        return Pair(sightings, corners, _stated_camera(frame), is_turning)


def is_trackable(frame: PosedFrame) -> bool:
    return max(frame.image.size) >= _LEAST_SIDE


def _sighting(frame: PosedFrame) -> Sighting:
    mount = None if frame.mount is None else frame.mount @ frame.to_named
    return Sighting(frame.named_pose, mount, frame.viewpoint)


def _stated_camera(frame: PosedFrame) -> Floats | None:
    if frame.intrinsics == NO_INTRINSICS:
        return None
    fx, fy, cx, cy, width, height = fitted(frame.intrinsics, *frame.image.size)
    in_pixels = np.array([fx, fy, cx - (width - 1) / 2, cy - (height - 1) / 2])
    return np.asarray(in_pixels * NOMINAL_SIDE / max(width, height))


def _grey(pixels: Pixels) -> Pixels:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    height, width = grey.shape
    scale = _TRACKED_SIDE / max(width, height)
    if scale < 1:
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    return np.asarray(grey, np.uint8)


def _followed(first: Pixels, second: Pixels) -> Floats | None:
    """(2,M,2) corners in both images, or None if too few can be followed."""
    starts = cv2.goodFeaturesToTrack(first, _CORNERS_SOUGHT, _CORNER_QUALITY, _CORNER_SPACING)
    if starts is None or len(starts) < _LEAST_CORNERS:
        return None
    follow: Any = cv2.calcOpticalFlowPyrLK
    ends, is_found, _ = follow(first, second, starts, None, **_FLOW)
    returns, is_found_again, _ = follow(second, first, ends, None, **_FLOW)
    is_good = (is_found & is_found_again).astype(bool)
    is_good &= np.linalg.norm(returns - starts, axis=2) < _ROUND_TRIP
    is_good &= np.linalg.norm(ends - starts, axis=2) >= _LEAST_FLOW
    good = np.flatnonzero(is_good)
    if len(good) < _LEAST_CORNERS:
        return None
    # Every pair has as many, so that they stack. Some may then count twice.
    kept = good[np.arange(_CORNERS_KEPT) * len(good) // _CORNERS_KEPT]
    height, width = first.shape
    centred = np.array([starts[kept, 0], ends[kept, 0]]) - ((width - 1) / 2, (height - 1) / 2)
    return np.asarray(centred * NOMINAL_SIDE / max(width, height), float)
