"""A folder in the TUM RGB-D layout: rgb.txt lists the images, and groundtruth.txt the poses."""

import heapq
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path

from keepsake_ros.errors import InputError
from keepsake_ros.intake.images import open_compressed
from keepsake_ros.intake.messages import CameraImage, LazyImage, Transform
from keepsake_ros.sources.table import read_table

CAMERA_FRAME = "camera"
_POSE_COLUMNS = ("timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw")


def read_tum(folder: Path, world_frame: str) -> Iterator[Transform | CameraImage]:
    """Poses and images in the order of their stamps. Images are read only when opened."""
    if not folder.is_dir():
        fault = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {fault}: give a folder with rgb.txt and groundtruth.txt")
    for name, content in (("rgb.txt", "images"), ("groundtruth.txt", "poses")):
        if not (folder / name).exists():
            raise InputError(f"{folder} has no {name}, which lists the {content}")
    poses = read_trajectory(folder / "groundtruth.txt", world_frame)
    images = [
        CameraImage(row.stamp_ns, CAMERA_FRAME, partial(_open, folder / row.fields[0]))
        for row in read_table(folder / "rgb.txt", ("timestamp", "filename")).rows
    ]
    return iter(heapq.merge(poses, images, key=attrgetter("stamp_ns")))


def read_trajectory(path: Path, world_frame: str) -> list[Transform]:
    table = read_table(path, _POSE_COLUMNS)
    for heading in table.headings:
        _check_column_order(heading, path)
    poses = []
    for row in table.rows:
        try:
            numbers = tuple(map(float, row.fields))
        except ValueError as error:
            raise InputError(f"{row.place}: {error}") from None
        poses.append(Transform(row.stamp_ns, world_frame, CAMERA_FRAME, numbers[:3], numbers[3:]))
    return poses


def _check_column_order(heading: list[str], path: Path) -> None:
    axes = "".join(name[-1:].lower() for name in heading[1:])
    names = [name.lower() for name in heading]
    quaternion_first = "qx" in names[:4]
    if sorted(axes) == sorted("xyzxyzw") and (axes != "xyzxyzw" or quaternion_first):
        raise InputError(
            f"{path} has the columns '{' '.join(heading)}', "
            f"but their order should be '{' '.join(_POSE_COLUMNS)}'"
        )


def _open(path: Path) -> LazyImage:
    try:
        return open_compressed(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
