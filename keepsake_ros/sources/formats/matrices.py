"""Poses and cameras from the numbers that formats hold."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, checked_poses, inverse
from keepsake_ros.intake.axes.named import AXES
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.rotations import pose_matrix, quaternion_of
from keepsake_ros.sources.dataset import Trajectory
from keepsake_ros.sources.recording import PoseFile, SourceOptions
from keepsake_ros.sources.table import Table

MATRICES = PoseFile(quaternion_order=None)
LOST = (math.nan,) * 7
# Photos have no rate. At this one, the default gate skips none for coming too soon.
_NOMINAL_RATE = 5.0
_LAST_ROW = (0.0, 0.0, 0.0, 1.0)
_MOST_PIXELS = 1e9


def nominal_stamps(count: int, options: SourceOptions) -> NDArray[np.int64]:
    """For poses that have an order, but no stamps."""
    return np.rint(np.arange(count) * SECOND / (options.rate or _NOMINAL_RATE)).astype(np.int64)


def unstamped(
    placements: Sequence[Sequence[float]],
    files: list[Path],
    written: PoseFile,
    options: SourceOptions,
) -> Trajectory:
    if not len(placements):
        raise InputError(f"{files[0]} has no poses")
    stamps = nominal_stamps(len(placements), options)
    return Trajectory(stamps, np.array(placements), files, written, has_stamps=False)


def from_matrix(numbers: Sequence[float], place: object, written: PoseFile) -> Sequence[float]:
    """The optical camera-to-world placement, from the rows of a 3x4 or 4x4 matrix."""
    if len(numbers) not in (12, 16):
        raise InputError(f"{place} should hold a 3x4 or 4x4 pose, but has {len(numbers)} numbers")
    # Trackers mark a lost pose with NaN, infinity or zeros. It costs only its own frame.
    if not all(map(math.isfinite, numbers)) or not any(numbers[:12]):
        return LOST
    try:
        pose = checked_poses(np.reshape([*numbers, *_LAST_ROW][:16], (4, 4)), most=1)[0]
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return _as_optical(pose, written)


def from_quaternion(
    placement: Sequence[float], written: PoseFile, mount: Floats | None = None
) -> Sequence[float]:
    """The same from a position and x, y, z, w. `mount` is a pose in the frame that they track."""
    try:
        pose = pose_matrix(placement[:3], placement[3:])
    except InputError:
        return LOST
    return _as_optical(pose if mount is None else pose @ mount, written)


def _as_optical(pose: Floats, written: PoseFile) -> list[float]:
    if written.direction == "world-to-camera":
        pose = inverse(pose)
    pose = pose @ AXES[written.axes]
    return [*pose[:3, 3], *quaternion_of(pose)]


def carried(trajectory: Trajectory, mount: Floats) -> Trajectory:
    """The poses of a frame that is fixed at `mount` in the tracked one."""
    placements = [from_quaternion(each, MATRICES, mount) for each in trajectory.placements.tolist()]
    return trajectory._replace(placements=np.array(placements))


def numbers_in(path: Path) -> list[float]:
    return [number for row in Table(path).rows() for number in row.numbers()]


def camera_of(
    place: object,
    pinhole: Iterable[float],
    size: Iterable[float] = (0, 0),
    model: str = "",
    distortion: Iterable[float] = (),
) -> Calibration:
    """From fx, fy, cx and cy in pixels, and the width and height that they are for, if known."""
    fx, fy, cx, cy, width, height = numbers = [float(each) for each in (*pinhole, *size)]
    if not all(abs(each) < _MOST_PIXELS for each in numbers) or min(fx, fy) < 1:
        raise InputError(f"{place}: the intrinsics {numbers[:4]} should be finite and in pixels")
    camera = Intrinsics(fx, fy, cx, cy)
    if min(width, height) >= 1:
        camera = camera._replace(width=round(width), height=round(height))
    return Calibration(camera, distortion_model=model, distortion=tuple(map(float, distortion)))


def camera_in_matrix(
    numbers: Sequence[float], place: object, size: Iterable[float] = (0, 0)
) -> Calibration:
    """From the rows of a 3x3 or 4x4 matrix K."""
    side = math.isqrt(len(numbers))
    if len(numbers) not in (9, 16) or any(numbers[2 * side : 2 * side + 2]):
        raise InputError(f"{place} should hold the rows of a 3x3 or 4x4 intrinsic matrix")
    return camera_of(place, (numbers[0], numbers[side + 1], numbers[2], numbers[side + 2]), size)
