"""TartanAir: pose_left.txt with image_left/ and depth_left/, or its second version's cameras."""

import re
from pathlib import Path

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.intake.images import load_picture, open_picture
from keepsake_ros.intake.messages import Metres
from keepsake_ros.sources.dataset import Dataset, Depth, Shot
from keepsake_ros.sources.formats.matrices import camera_of, from_quaternion, unstamped
from keepsake_ros.sources.formats.pose_table import first_row, header_of
from keepsake_ros.sources.image_files import (
    DEPTH_SUFFIXES,
    files_in,
    first_existing,
    read_depth,
    size_of_first,
)
from keepsake_ros.sources.recording import PoseFile, SourceOptions
from keepsake_ros.sources.table import Table

_WRITTEN = PoseFile(axes="frd")
_WIDTH = 7
_NAME = re.compile(r"pose_(left|right|[lr]cam_(front|back|left|right|top|bottom))")
# The sky is a sphere, some 10 km away.
_SKY_METRES = 1000


def find(folder: Path) -> Path | None:
    return first_existing(folder, ("pose_left.txt", "pose_lcam_front.txt", "pose_right.txt"))


def recognises(path: Path) -> bool:
    if path.is_dir() or len(first_row(path).fields) != _WIDTH:
        return False
    if _NAME.fullmatch(path.stem) or path.with_name("image_left").is_dir():
        return True
    if header_of(path):
        return False
    raise InputError(
        f"{first_row(path).place} has 7 fields, so it lacks either a stamp or a part of the pose. "
        "For 'tx ty tz qx qy qz qw' with x forward and z down, pass --trajectory-format tartanair. "
        "For other axes, add --camera-axes"
    )


def read(path: Path, options: SourceOptions) -> Dataset:
    placements = []
    for row in Table(path).rows():
        if len(row.fields) != _WIDTH:
            raise row.refuse("'tx ty tz qx qy qz qw' (TartanAir, 7 fields)")
        placements.append(from_quaternion(row.numbers(), _WRITTEN))
    trajectory = unstamped(placements, [path], _WRITTEN, options)
    named = _NAME.fullmatch(path.stem)
    side = named[1] if named else "left"

    def numbered(files: list[Path]) -> list[Shot]:
        """A name starts with its pose's row, as 000012_left.png does."""
        rows = {int(number[0]): file for file in files if (number := re.match("[0-9]+", file.name))}
        stamps = enumerate(trajectory.stamps.tolist())
        return [Shot(stamp_ns, rows[row]) for row, stamp_ns in stamps if row in rows]

    images = numbered(files_in(path.with_name(f"image_{side}")))
    depths = numbered(files_in(path.with_name(f"depth_{side}"), DEPTH_SUFFIXES))
    cameras = []
    if size := size_of_first(images):
        # Every camera sees 90 degrees across.
        width, height = size
        cameras = [(0, camera_of(path, (width / 2, width / 2, width / 2, height / 2), size))]
    depth = Depth(depths, _read_depth) if depths else None
    return Dataset(trajectory, images, cameras=cameras, depth=depth)


def _read_depth(shot: Shot, units_per_metre: float) -> Metres:
    picture = open_picture(shot.data()) if shot.path.suffix == ".png" else None
    if picture is not None and picture.mode == "RGBA":
        # The second version keeps a float's four bytes in OpenCV's order of channels.
        load_picture(picture)
        metres = np.ascontiguousarray(np.asarray(picture)[..., [2, 1, 0, 3]]).view("<f4")[..., 0]
    else:
        metres = read_depth(shot, units_per_metre)
    return np.where((metres > 0) & (metres < _SKY_METRES), metres, np.nan).astype(np.float32)
