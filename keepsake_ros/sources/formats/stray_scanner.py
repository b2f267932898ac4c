"""The Stray Scanner app: odometry.csv, rgb.mp4, camera_matrix.csv, depth/ and confidence/."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.images import load_picture, open_picture
from keepsake_ros.intake.messages import Metres
from keepsake_ros.sources.dataset import Dataset, Depth, Shot, Trajectory
from keepsake_ros.sources.formats.columns import Columns
from keepsake_ros.sources.formats.matrices import camera_in_matrix, camera_of, numbers_in, unstamped
from keepsake_ros.sources.formats.pose_table import read_poses
from keepsake_ros.sources.image_files import DEPTH_SUFFIXES, files_in, first_existing, read_depth
from keepsake_ros.sources.recording import PoseFile, SourceOptions
from keepsake_ros.sources.table import Row, Table

_POSE = ["x", "y", "z", "qx", "qy", "qz", "qw"]
_NAMES = ["timestamp", "frame", *_POSE]
_INTRINSICS = ("fx", "fy", "cx", "cy")


def find(folder: Path) -> Path | None:
    odometry = folder / "odometry.csv"
    return odometry if odometry.exists() and recognises(odometry) else None


def recognises(path: Path) -> bool:
    if path.name != "odometry.csv" or path.is_dir():
        return False
    names = _header(path)
    # The first version had neither stamps nor frame numbers.
    return set(_NAMES) <= set(names) or names == _POSE


def _header(path: Path) -> list[str]:
    table = Table(path)
    next(table.rows())
    titles = [heading for heading in table.headings if "qx" in heading.lower()]
    return re.findall(r"\w+", titles[-1].lower()) if titles else []


def read(path: Path, options: SourceOptions) -> Dataset:
    rows = list(Table(path).rows())
    names = _header(path)
    cameras: list[tuple[int, Calibration]] = []
    if names == _POSE:
        if short := [row for row in rows if len(row.fields) != len(_POSE)]:
            raise short[0].refuse(", ".join(_POSE))
        trajectory = unstamped([row.numbers() for row in rows], [path], PoseFile(), options)
    else:
        names = names if set(_NAMES) <= set(names) else _NAMES
        trajectory = _stamped(path, rows, names)
        cameras = sorted(_cameras_in(rows, names))
    matrix = path.with_name("camera_matrix.csv")
    if not cameras and matrix.exists():
        cameras = [(0, camera_in_matrix(numbers_in(matrix), matrix))]

    stamps = trajectory.stamps.tolist()
    files = files_in(path.with_name("depth"), DEPTH_SUFFIXES)
    numbered = {int(file.stem): file for file in files if file.stem.isdecimal()}
    depths = [Shot(stamp, numbered[row]) for row, stamp in enumerate(stamps) if row in numbered]
    return Dataset(
        trajectory,
        has_stamps=trajectory.has_stamps,
        video=first_existing(path.parent, ["rgb.mp4"]),
        frame_stamps=stamps,
        cameras=cameras,
        depth=Depth(depths, _read_confident_depth) if depths else None,
        files=[matrix],
    )


def _stamped(path: Path, rows: list[Row], names: list[str]) -> Trajectory:
    placement = tuple(map(names.index, _POSE))
    stamp = names.index("timestamp")
    width = max(stamp, *placement) + 1
    # The last columns are often empty.
    trimmed = [
        row._replace(fields=row.fields[:width]) if len(row.fields) <= len(names) else row
        for row in rows
    ]
    return read_poses(path, Columns(width, stamp, placement), ", ".join(names), trimmed)


def _cameras_in(rows: list[Row], names: list[str]) -> Iterator[tuple[int, Calibration]]:
    """Later versions give each frame's intrinsics, which change with the focus."""
    if not set(_INTRINSICS) <= set(names):
        return
    stamp, *intrinsics = map(names.index, ("timestamp", *_INTRINSICS))
    for row in rows:
        if (
            len(row.fields) > max(intrinsics)
            and np.isfinite(row.numbers([stamp, *intrinsics])).all()
        ):
            yield row.stamp_ns(column=stamp), camera_of(row.place, row.numbers(intrinsics))


def _read_confident_depth(shot: Shot, units_per_metre: float) -> Metres:
    """ARKit fills in depth that it did not measure, and gives it a confidence of 0."""
    metres = read_depth(shot, units_per_metre)
    confidence = shot.path.parent.with_name("confidence") / f"{shot.path.stem}.png"
    if confidence.exists():
        picture = open_picture(shot._replace(path=confidence).data())
        load_picture(picture)
        if picture.size[::-1] == metres.shape:
            metres[np.asarray(picture) == 0] = np.nan
    return metres
