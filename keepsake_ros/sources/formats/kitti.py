"""KITTI's odometry poses, a 3x4 matrix in each row, and Replica's, a 4x4."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.sources.dataset import Dataset
from keepsake_ros.sources.formats.matrices import MATRICES, from_matrix, unstamped
from keepsake_ros.sources.formats.pose_table import first_row, header_of, is_in_seconds
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.table import Table

_WIDTHS = (12, 16)
_RATE = 10.0


def find(folder: Path) -> Path | None:
    """KITTI keeps its poses apart from its images."""
    return None


def recognises(path: Path) -> bool:
    if path.is_dir() or header_of(path):
        return False
    first = first_row(path)
    return len(first.fields) in _WIDTHS and is_in_seconds(first)


def read(path: Path, options: SourceOptions) -> Dataset:
    placements = []
    for row in Table(path).rows():
        if len(row.fields) not in _WIDTHS:
            raise row.refuse("a 3x4 pose (KITTI, 12 fields)")
        placements.append(from_matrix(row.numbers(), row.place, MATRICES))
    trajectory = unstamped(
        placements, [path], MATRICES, replace(options, rate=options.rate or _RATE)
    )
    times = path.with_name("times.txt")
    if options.rate or not times.exists():
        return Dataset(trajectory)
    stamps = [row.stamp_ns() for row in Table(times).rows()]
    if len(stamps) != len(placements):
        raise InputError(
            f"{times} has {len(stamps)} stamps for {len(placements)} poses: pass --rate instead"
        )
    return Dataset(trajectory._replace(stamps=np.array(stamps), files=[path, times]))
