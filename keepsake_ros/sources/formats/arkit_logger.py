"""The ios_logger app: ARposes.txt, with w first and OpenGL's axes, Frames.m4v and Frames.txt."""

from pathlib import Path

import numpy as np

from keepsake_ros.sources.dataset import Dataset
from keepsake_ros.sources.formats.matrices import camera_of, from_quaternion
from keepsake_ros.sources.formats.pose_table import SCALAR_FIRST, header_of, read_poses
from keepsake_ros.sources.image_files import first_existing
from keepsake_ros.sources.recording import PoseFile, SourceOptions
from keepsake_ros.sources.table import Table

_NAME = "ARposes.txt"
_WRITTEN = PoseFile(axes="opengl", quaternion_order="wxyz")
# After the stamp and the frame's number, if ARKit was on.
_INTRINSICS = range(2, 6)


def find(folder: Path) -> Path | None:
    return first_existing(folder, [_NAME])


def recognises(path: Path) -> bool:
    return path.name.lower() == _NAME.lower() and not path.is_dir()


def read(path: Path, options: SourceOptions) -> Dataset:
    columns = header_of(path) or SCALAR_FIRST
    raw = read_poses(path, columns, "'seconds, x, y, z, qw, qx, qy, qz' (ARKit, 8 fields)")
    written = _WRITTEN._replace(quaternion_order=raw.pose_file.quaternion_order)
    placements = np.array([from_quaternion(each, written) for each in raw.placements.tolist()])
    note = (
        f"{path} does not say its conventions. It is read as ARKit's, as with --quaternion-order "
        f"{written.quaternion_order} --camera-axes opengl"
    )
    trajectory = raw._replace(placements=placements, pose_file=written, notes=(*raw.notes, note))

    frames = path.with_name("Frames.txt")
    rows = list(Table(frames).rows()) if frames.exists() else []
    cameras = [
        (row.stamp_ns(), camera_of(row.place, row.numbers(_INTRINSICS)))
        for row in rows
        if len(row.fields) >= _INTRINSICS.stop
    ]
    return Dataset(
        trajectory,
        has_stamps=True,
        video=first_existing(path.parent, ["Frames.m4v"]),
        frame_stamps=[row.stamp_ns() for row in rows] or trajectory.stamps.tolist(),
        cameras=cameras,
        files=[frames],
    )
