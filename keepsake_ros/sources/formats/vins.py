"""What VINS-Mono and VINS-Fusion write: the IMU's poses, in nanoseconds and with w first."""

import re
from pathlib import Path

import cv2
import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.sources.dataset import Dataset
from keepsake_ros.sources.formats.matrices import camera_of, carried
from keepsake_ros.sources.formats.pose_table import (
    SCALAR_FIRST,
    first_row,
    header_of,
    is_in_seconds,
    read_poses,
)
from keepsake_ros.sources.image_files import files_in, first_existing
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.text import read_text

# With loops closed first.
_NAMES = ("vins_result_loop.csv", "vio_loop.csv", "vins_result_no_loop.csv", "vio.csv")
_ROW = "'nanoseconds, px, py, pz, qw, qx, qy, qz' and perhaps a velocity (VINS, 8 or 11 fields)"
_WIDTH_WITH_VELOCITY = 11
# Stamps that are closer than this are not in nanoseconds.
_LEAST_STEP_NS = 10_000
_MOUNT_KEYS = re.compile(r"^(body_T_cam0|extrinsicRotation)\b", re.MULTILINE)


def find(folder: Path) -> Path | None:
    return first_existing(folder, _NAMES)


def recognises(path: Path) -> bool:
    if path.is_dir() or header_of(path):
        return False
    first = first_row(path)
    # Users often patch it to write TUM's rows, in seconds and with spaces, under the same names.
    is_as_written = "," in first.text or first.fields[0].isdigit()
    if path.name in _NAMES and is_as_written:
        return len(first.fields) in (SCALAR_FIRST.width, _WIDTH_WITH_VELOCITY)
    return (
        "," in first.text and len(first.fields) == _WIDTH_WITH_VELOCITY and not is_in_seconds(first)
    )


def read(path: Path, options: SourceOptions) -> Dataset:
    first = first_row(path)
    width = max(len(first.fields), SCALAR_FIRST.width)
    columns = SCALAR_FIRST._replace(width=width, unit_ns=1 if first.fields[0].isdigit() else None)
    trajectory = read_poses(path, columns, _ROW)._replace(tracks_body=True)
    if len(trajectory.stamps) > 1 and np.median(np.diff(trajectory.stamps)) < _LEAST_STEP_NS:
        raise InputError(f"{path} has stamps in whole seconds, or in some unit but nanoseconds")
    configs = [
        each for each in files_in(path.parent, (".yaml",)) if _MOUNT_KEYS.search(read_text(each))
    ]
    if len(configs) != 1 or options.pose_frame:
        return Dataset(trajectory)
    try:
        mount, cameras = _configuration(configs[0])
    # OpenCV's bindings wrap a parser's error in a SystemError.
    except (cv2.error, SystemError, TypeError, ValueError) as error:
        raise InputError(
            f"{configs[0]} is not a VINS configuration: {error.__cause__ or error}"
        ) from None
    parts = "mounting and calibration are" if cameras else "mounting, but no calibration, is"
    return Dataset(
        carried(trajectory, mount)._replace(tracks_body=False),
        cameras=[(0, camera) for camera in cameras],
        files=configs,
        notes=[f"the camera's {parts} from {configs[0]}"],
    )


def _configuration(path: Path) -> tuple[Floats, list[Calibration]]:
    config = _storage(path)
    if config.getNode("body_T_cam0").empty():
        mount = np.eye(4)
        mount[:3, :3] = config.getNode("extrinsicRotation").mat()
        mount[:3, 3] = np.ravel(config.getNode("extrinsicTranslation").mat())
    else:
        mount = np.array(config.getNode("body_T_cam0").mat(), float)
    # VINS-Fusion keeps each camera in a file of its own.
    camera_file = path.parent / config.getNode("cam0_calib").string()
    if camera_file.is_file():
        config = _storage(camera_file)
    return checked_poses(mount, most=1)[0], _cameras(config, path)


def _storage(path: Path) -> cv2.FileStorage:
    return cv2.FileStorage(read_text(path), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)


def _cameras(config: cv2.FileStorage, path: Path) -> list[Calibration]:
    """None for a model that cannot be undistorted, such as MEI."""

    def values(group: str, names: str) -> list[float]:
        return [config.getNode(group).getNode(name).real() for name in names.split()]

    model = config.getNode("model_type").string().upper()
    size = config.getNode("image_width").real(), config.getNode("image_height").real()
    if model == "PINHOLE":
        pinhole = values("projection_parameters", "fx fy cx cy")
        distortion = values("distortion_parameters", "k1 k2 p1 p2")
        return [camera_of(path, pinhole, size, "plumb_bob", distortion)]
    if model == "KANNALA_BRANDT":
        numbers = values("projection_parameters", "mu mv u0 v0 k2 k3 k4 k5")
        return [camera_of(path, numbers[:4], size, "equidistant", numbers[4:])]
    return []
