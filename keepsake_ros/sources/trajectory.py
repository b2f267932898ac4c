"""Trajectory files in the TUM, KITTI and EuRoC formats."""

import itertools
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.intake.messages import SECOND, Transform
from keepsake_ros.rotations import quaternion_of
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.table import LATEST_SECONDS, Row, Table, split

_LAYOUTS = {
    "tum": "'timestamp tx ty tz qx qy qz qw' (TUM, 8 fields)",
    "kitti": "a 3x4 pose (KITTI, 12 fields)",
    "euroc": "'nanoseconds, px, py, pz, qw, qx, qy, qz, ...' (EuRoC, 8 or 17 fields)",
}
_KITTI_RATE = 10.0


class Trajectory(NamedTuple):
    format: str
    stamps: NDArray[np.int64]
    # (N,7): the position, then the quaternion as x, y, z, w.
    placements: Floats
    files: list[Path]

    def transforms(self, parent: str, child: str) -> Iterator[Transform]:
        for stamp, placement in zip(self.stamps, self.placements, strict=True):
            values = tuple(placement.tolist())
            yield Transform(int(stamp), parent, child, values[:3], values[3:])


def read_trajectory(path: Path, options: SourceOptions) -> Trajectory:
    table = Table(path)
    rows = table.rows()
    first = next(rows)
    format = options.trajectory_format or _recognise(first, table)
    width = {"tum": 8, "kitti": 12, "euroc": max(len(first.fields), 8)}[format]
    stamps, placements = array("q"), array("d")
    for row in itertools.chain([first], rows):
        if len(row.fields) != width:
            raise row.refuse(_LAYOUTS[format])
        try:
            placements.extend(_placement(list(map(float, row.fields)), format))
        except ValueError as error:
            raise InputError(f"{row.place}: {error}") from None
        if format != "kitti":
            stamps.append(row.stamp_ns(1 if format == "euroc" else SECOND))
    poses = np.array(placements).reshape(-1, 7)
    if format == "kitti":
        times, files = _kitti_stamps(path, len(poses), options.rate)
        return Trajectory(format, times, poses, [path, *files])
    order = np.argsort(stamps, kind="stable")
    return Trajectory(format, np.array(stamps)[order], poses[order], [path])


def _recognise(first: Row, table: Table) -> str:
    in_nanoseconds = abs(float(first.fields[0])) >= LATEST_SECONDS
    orders = {_column_order(heading) for heading in table.headings} - {None}
    if len(first.fields) == 12 and not in_nanoseconds:
        return "kitti"
    named_as_euroc = orders == {"xyzwxyz"} or (not orders and len(first.fields) == 17)
    if in_nanoseconds and named_as_euroc:
        return "euroc"
    if len(first.fields) != 8:
        raise first.refuse(", or ".join(_LAYOUTS.values()))
    if orders - {"xyzxyzw"}:
        raise InputError(f"{table.path} names its columns in another order than {_LAYOUTS['tum']}")
    if in_nanoseconds and not orders:
        raise InputError(
            f"{first.place}: the stamp is too large to be in seconds. If the rows are "
            f"{_LAYOUTS['euroc']}, pass --trajectory-format euroc"
        )
    return "tum"


def _column_order(heading: str) -> str | None:
    """The axes that a header names after its stamp, such as xyzxyzw."""
    names = split(re.sub(r"\s*(\[.*?\]|\(.*?\))", "", heading).lower())
    for start in range(1, len(names) - 6):
        axes = "".join(name[-1:] for name in names[start : start + 7])
        if sorted(axes) == sorted("xyzxyzw"):
            return "quaternion first" if names[start].startswith("q") else axes
    return None


def _placement(numbers: list[float], format: str) -> list[float]:
    if format == "tum":
        return numbers[1:]
    if format == "euroc":
        return [*numbers[1:4], *numbers[5:8], numbers[4]]
    pose = checked_poses(np.reshape([*numbers, 0, 0, 0, 1], (4, 4)), most=1)[0]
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
