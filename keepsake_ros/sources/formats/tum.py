"""TUM RGB-D folders and trajectories, and any table whose header names its columns."""

from pathlib import Path

from keepsake_ros.errors import InputError
from keepsake_ros.sources.dataset import Dataset, Depth, Shot, Trajectory
from keepsake_ros.sources.formats.pose_table import (
    SCALAR_LAST,
    first_row,
    header_of,
    is_in_seconds,
    read_poses,
)
from keepsake_ros.sources.image_files import read_depth
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.table import Table

_UNITS_PER_METRE = 5000
_ROW = "'timestamp tx ty tz qx qy qz qw' (TUM, 8 fields)"
_OTHER_ROWS = (
    "a 3x4 pose (KITTI, 12 fields), or 'nanoseconds, px, py, pz, qw, qx, qy, qz, ...' "
    "(EuRoC, 8 or 17 fields), or lie under a header that names its columns"
)


def find(folder: Path) -> Path | None:
    return folder if (folder / "rgb.txt").exists() else None


def recognises(path: Path) -> bool:
    """It is asked last, and says what is wrong with a file of no format."""
    return not path.is_dir() or find(path) is not None


def read(path: Path, options: SourceOptions) -> Dataset:
    if not path.is_dir():
        return Dataset(_trajectory(path, options))
    ground_truth = path / "groundtruth.txt"
    is_replaced = options.trajectory not in (None, path)
    if not is_replaced and not ground_truth.exists():
        raise InputError(
            f"{path} has images but no poses: it lacks groundtruth.txt, or pass --trajectory"
        )
    lists = [path / "rgb.txt", path / "depth.txt"]
    depth = None
    if lists[1].exists() and not options.no_depth:
        try:
            depth = Depth(_listed_in(lists[1]), read_depth, _UNITS_PER_METRE)
        except InputError as error:
            raise InputError(f"{error}. Pass --no-depth to go without it") from None
    return Dataset(
        None if is_replaced else _trajectory(ground_truth, options),
        _listed_in(lists[0]),
        has_stamps=True,
        depth=depth,
        files=lists if depth else lists[:1],
    )


def _trajectory(path: Path, options: SourceOptions) -> Trajectory:
    if options.trajectory_format == "tum":
        return read_poses(path, SCALAR_LAST, _ROW)
    if named := header_of(path):
        return read_poses(path, named, f"{named.width} fields, as its header has")
    first = first_row(path)
    if len(first.fields) != SCALAR_LAST.width:
        raise first.refuse(f"{_ROW}, or {_OTHER_ROWS}")
    has_commas = "," in first.text
    # ORB-SLAM3 writes TUM's rows, with nanoseconds that have a decimal point.
    is_orb_slam = "." in first.fields[0] and not has_commas
    if not (is_in_seconds(first) or is_orb_slam or options.quaternion_order):
        raise InputError(
            f"{first.place}: the stamp is too large to be in seconds, and no header gives the "
            "quaternion's order. For qw qx qy qz, pass --trajectory-format euroc. For qx qy qz qw, "
            "pass --trajectory-format tum"
        )
    trajectory = read_poses(path, SCALAR_LAST, _ROW)
    if not has_commas:
        return trajectory
    doubt = f"{path} has commas and no header, so it may not be a TUM file"
    return trajectory._replace(pose_file=trajectory.pose_file._replace(doubt=doubt))


def _listed_in(path: Path) -> list[Shot]:
    listed = []
    for row in Table(path).rows():
        if len(row.fields) < 2:
            raise row.refuse("'timestamp filename'")
        # A name may have spaces in it.
        name = row.text.partition(row.fields[0])[2].strip('",; \t')
        listed.append(Shot(row.stamp_ns(), path.parent / name))
    return sorted(listed)
