"""Trajectory files in the TUM, KITTI and EuRoC formats, or with a header of their own."""

import itertools
import math
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.intake.messages import SECOND, Transform
from keepsake_ros.rotations import quaternion_of
from keepsake_ros.sources.columns import Columns, named_columns
from keepsake_ros.sources.recording import PoseFile, SourceOptions
from keepsake_ros.sources.table import LATEST_SECONDS, STAMP_UNITS, Row, Table

_LAYOUTS = {
    "tum": "'timestamp tx ty tz qx qy qz qw' (TUM, 8 fields)",
    "kitti": "a 3x4 pose (KITTI, 12 fields)",
    "euroc": "'nanoseconds, px, py, pz, qw, qx, qy, qz, ...' (EuRoC, 8 or 17 fields)",
}
_TUM = Columns(width=8, stamp=0, placement=(1, 2, 3, 4, 5, 6, 7))
_EUROC = Columns(width=17, stamp=0, placement=(1, 2, 3, 5, 6, 7, 4), unit_ns=1)
_KITTI_WIDTH = 12
_KITTI_RATE = 10.0
_YEAR_2001 = 10**9 * SECOND


class Trajectory(NamedTuple):
    format: str
    stamps: NDArray[np.int64]
    # (N,7): the position, then the quaternion as x, y, z, w.
    placements: Floats
    files: list[Path]
    pose_file: PoseFile

    def transforms(self, parent: str, child: str) -> Iterator[Transform]:
        for stamp, placement in zip(self.stamps, self.placements, strict=True):
            values = tuple(placement.tolist())
            yield Transform(int(stamp), parent, child, values[:3], values[3:])


def read_trajectory(path: Path, options: SourceOptions) -> Trajectory:
    table = Table(path)
    rows = table.rows()
    first = next(rows)
    rows = itertools.chain([first], rows)
    width = len(first.fields)
    named = None if options.trajectory_format else named_columns(table, width)
    if named:
        is_euroc = named.placement == _EUROC.placement and _unit_ns(first, named) == 1
        if is_euroc and width == _EUROC.width:
            # Its velocities and biases need no names.
            named = named._replace(width=width)
        stamps, placements = _read_rows(rows, named, f"{named.width} fields, as its header has")
        format = "euroc" if is_euroc else "tum"
        return Trajectory(format, stamps, placements, [path], _pose_file(named))

    format = options.trajectory_format or _recognise(first)
    if format == "kitti":
        placements = np.array([_kitti_placement(row) for row in rows])
        stamps, files = _kitti_stamps(path, len(placements), options.rate)
        return Trajectory(
            format, stamps, placements, [path, *files], PoseFile(quaternion_order=None)
        )
    columns = _TUM if format == "tum" else _EUROC._replace(width=max(width, _TUM.width))
    pose_file = _pose_file(columns)
    if format == "tum" and "," in first.text and not options.trajectory_format:
        doubt = f"{path} has commas and no header, so it may not be a TUM file"
        pose_file = pose_file._replace(doubt=doubt)
    return Trajectory(format, *_read_rows(rows, columns, _LAYOUTS[format]), [path], pose_file)


def _pose_file(columns: Columns) -> PoseFile:
    *vector, scalar = columns.placement[3:]
    return PoseFile(quaternion_order="wxyz" if scalar < min(vector) else "xyzw")


def _recognise(first: Row) -> str:
    """The format of a file without a header."""
    width = len(first.fields)
    is_in_seconds = not LATEST_SECONDS <= abs(float(first.fields[0])) < math.inf
    if width == _KITTI_WIDTH and is_in_seconds:
        return "kitti"
    if width == _EUROC.width and not is_in_seconds:
        return "euroc"
    if width != _TUM.width:
        raise first.refuse(", or ".join(_LAYOUTS.values()))
    # ORB-SLAM3 writes TUM's rows, with nanoseconds that have a decimal point.
    if is_in_seconds or ("." in first.fields[0] and "," not in first.text):
        return "tum"
    raise InputError(
        f"{first.place}: the stamp is too large to be in seconds, and no header gives the "
        "quaternion's order. For qw qx qy qz, pass --trajectory-format euroc. For qx qy qz qw, "
        "pass --trajectory-format tum"
    )


def _read_rows(
    rows: Iterable[Row], columns: Columns, expected: str
) -> tuple[NDArray[np.int64], Floats]:
    """The stamps and placements, in the order of stamps."""
    stamps, placements = array("q"), array("d")
    unit_ns = None
    for row in rows:
        if len(row.fields) != columns.width:
            raise row.refuse(expected)
        if row.has_lost_stamp(columns.stamp):
            continue
        unit_ns = unit_ns or _unit_ns(row, columns)
        stamps.append(row.stamp_ns(unit_ns, columns.stamp))
        placements.extend(_numbers(row, columns.placement))
    if not stamps:
        raise row.refuse("a row whose stamp is a number")
    order = np.argsort(stamps, kind="stable")
    return np.array(stamps)[order], np.array(placements).reshape(len(stamps), -1)[order]


def _unit_ns(row: Row, columns: Columns) -> int:
    """The header's unit, or else the one in which the stamp is a date, or else seconds."""
    if columns.unit_ns:
        return columns.unit_ns
    (stamp,) = _numbers(row, [columns.stamp])
    for unit_ns in STAMP_UNITS.values():
        if _YEAR_2001 <= stamp * unit_ns < LATEST_SECONDS * SECOND:
            return unit_ns
    # EuRoC's columns are in nanoseconds, which a simulator counts from zero.
    return 1 if columns.placement == _EUROC.placement and stamp >= LATEST_SECONDS else SECOND


def _numbers(row: Row, columns: Iterable[int]) -> list[float]:
    try:
        return [float(row.fields[column]) for column in columns]
    except ValueError as error:
        raise InputError(f"{row.place}: {error}") from None


def _kitti_placement(row: Row) -> list[float]:
    if len(row.fields) != _KITTI_WIDTH:
        raise row.refuse(_LAYOUTS["kitti"])
    numbers = _numbers(row, range(_KITTI_WIDTH))
    if not all(map(math.isfinite, numbers)):
        # A lost pose costs only its own frame.
        return [math.nan] * len(_TUM.placement)
    try:
        pose = checked_poses(np.reshape([*numbers, 0, 0, 0, 1], (4, 4)), most=1)[0]
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None
    return [*pose[:3, 3], *quaternion_of(pose)]


def _kitti_stamps(
    path: Path, count: int, rate: float | None
) -> tuple[NDArray[np.int64], list[Path]]:
    times = path.with_name("times.txt")
    if rate or not times.exists():
        return np.rint(np.arange(count) * SECOND / (rate or _KITTI_RATE)).astype(np.int64), []
    stamps = [row.stamp_ns() for row in Table(times).rows()]
    if len(stamps) != count:
        raise InputError(f"{times} has {len(stamps)} stamps for {count} poses: pass --rate instead")
    return np.array(stamps), [times]
