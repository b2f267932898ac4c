"""EuRoC's ASL layout: a folder for each sensor, with its data and a sensor.yaml."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, checked_poses, inverse
from keepsake_ros.sources.dataset import Dataset, Shot, Trajectory
from keepsake_ros.sources.formats.matrices import camera_of, carried
from keepsake_ros.sources.formats.pose_table import (
    SCALAR_FIRST,
    first_row,
    header_of,
    is_in_seconds,
    read_poses,
    unit_of,
)
from keepsake_ros.sources.image_files import files_in, first_existing
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.table import LATEST_SECONDS
from keepsake_ros.text import read_text

_ROW = "'nanoseconds, px, py, pz, qw, qx, qy, qz, ...' (EuRoC, 8 or 17 fields)"
# With velocities and biases.
_STATE_WIDTH = 17
_POSES = ("state_groundtruth_estimate0/data.csv", "vicon0/data.csv", "mocap0/data.csv")
_STAMP = re.compile(r"[0-9]{1,19}")
_BAD_SENSOR = (yaml.YAMLError, LookupError, TypeError, ValueError)


def find(folder: Path) -> Path | None:
    """The first camera's folder of images, unless this is in another camera's."""
    places = (folder, folder / "data", folder / "cam0/data", folder / "mav0/cam0/data")
    return next((place for place in places if _holds_images(place)), None)


def _holds_images(folder: Path) -> bool:
    camera = folder.resolve().parent
    is_camera = (camera / "sensor.yaml").exists() or re.fullmatch(r"cam[0-9]", camera.name)
    if folder.resolve().name != "data" or not is_camera:
        return False
    return any(
        _STAMP.fullmatch(image.stem) and int(image.stem) >= LATEST_SECONDS
        for image in files_in(folder)
    )


def recognises(path: Path) -> bool:
    if path.is_dir():
        return _holds_images(path)
    first = first_row(path)
    if named := header_of(path):
        return named.placement == SCALAR_FIRST.placement and unit_of(first, named) == 1
    return len(first.fields) == _STATE_WIDTH and not is_in_seconds(first)


def read(path: Path, options: SourceOptions) -> Dataset:
    if not path.is_dir():
        return Dataset(_trajectory(path))
    camera = path.resolve().parent
    poses = (
        None if options.trajectory not in (None, path) else first_existing(camera.parent, _POSES)
    )
    images = [Shot(int(each.stem), each) for each in files_in(path) if _STAMP.fullmatch(each.stem)]
    trajectory = _trajectory(poses) if poses else None
    sensor = camera / "sensor.yaml"
    if not sensor.exists():
        return Dataset(trajectory, images, has_stamps=True)
    try:
        values = _values_in(sensor)
        model = str(values.get("distortion_model", ""))
        distortion = values.get("distortion_coefficients", ())
        calibration = camera_of(sensor, values["intrinsics"], model=model, distortion=distortion)
        mount = _mount(values)
    except _BAD_SENSOR as error:
        raise InputError(
            f"{sensor} should hold a camera's T_BS and intrinsics: {error!r}"
        ) from None
    return Dataset(
        trajectory,
        images,
        has_stamps=True,
        cameras=[(0, calibration)],
        mount=mount,
        files=[sensor],
        notes=[f"the camera's mounting and calibration are from {sensor}"],
    )


def _trajectory(path: Path) -> Trajectory:
    width = max(len(first_row(path).fields), SCALAR_FIRST.width)
    columns = SCALAR_FIRST._replace(width=width, unit_ns=1)
    trajectory = read_poses(path, columns, _ROW)._replace(tracks_body=True)
    sensor = path.with_name("sensor.yaml")
    if path.name != "data.csv" or not sensor.exists():
        if path.resolve().parent.name.startswith("vicon"):
            raise InputError(f"{path} tracks a marker, whose place on the body needs {sensor}")
        return trajectory
    try:
        marker = _mount(_values_in(sensor))
    except _BAD_SENSOR as error:
        raise InputError(f"{sensor} should hold the sensor's T_BS: {error!r}") from None
    if np.allclose(marker, np.eye(4)):
        return trajectory
    note = f"{path} tracks a marker, whose place on the body is from {sensor}"
    body = carried(trajectory, inverse(marker))
    return body._replace(files=[path, sensor], notes=(*trajectory.notes, note))


def _values_in(sensor: Path) -> Any:
    return dict(yaml.safe_load(read_text(sensor).removeprefix("%YAML:1.0")))


def _mount(values: Any) -> Floats:
    return np.asarray(checked_poses(np.array(values["T_BS"]["data"], float).reshape(4, 4), 1)[0])
