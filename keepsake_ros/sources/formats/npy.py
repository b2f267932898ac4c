"""Poses as a NumPy array, with any images, intrinsics and depth that lie beside it."""

from pathlib import Path

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.sources.dataset import Dataset, Shot, Trajectory
from keepsake_ros.sources.formats.matrices import (
    MATRICES,
    camera_in_matrix,
    camera_of,
    from_matrix,
    unstamped,
)
from keepsake_ros.sources.formats.pose_table import SCALAR_LAST, read_poses
from keepsake_ros.sources.image_files import (
    DEPTH_SUFFIXES,
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    depth_of,
    files_in,
    first_existing,
)
from keepsake_ros.sources.recording import PoseFile, SourceOptions
from keepsake_ros.sources.table import Row

_NAMES = ("poses.npy", "poses_bounds.npy", "c2w.npy", "w2c.npy")
_MATRIX_SHAPES = ((4, 4), (3, 4), (16,), (12,))
# LLFF's poses_bounds.npy: a 3x5 matrix of pose, height, width and focal length, then two depths.
_LLFF_SHAPE = (17,)
_LLFF = PoseFile(axes="opengl", quaternion_order=None)
_MOST_NUMBERS = 17 * MAX_PATH_POSES


def find(folder: Path) -> Path | None:
    return first_existing(folder, _NAMES)


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".npy" and not path.is_dir()


def read(path: Path, options: SourceOptions) -> Dataset:
    poses = _load(path)
    trajectory = _trajectory(poses, path, options)
    stamps = trajectory.stamps.tolist()
    intrinsics = first_existing(path.parent, ("intrinsics.npy", "K.npy"))
    cameras = []
    if poses.shape[1:] == _LLFF_SHAPE:
        for height, width, focal in poses[:, 4:15:5]:
            cameras.append(camera_of(path, (focal, focal, width / 2, height / 2), (width, height)))
    elif intrinsics:
        cameras = _cameras(intrinsics, len(stamps))

    def one_for_each_pose(folders: tuple[str, ...], suffixes: tuple[str, ...]) -> list[Shot]:
        found = (files_in(path.parent / folder, suffixes) for folder in folders)
        files = next((files for files in found if len(files) == len(stamps)), [])
        return list(map(Shot, stamps, files))

    images = one_for_each_pose(("images", "rgb", "color", "frames", "."), IMAGE_SUFFIXES)
    videos = [] if images or path.name not in _NAMES else files_in(path.parent, VIDEO_SUFFIXES)
    has_footage = images or len(videos) == 1 or options.trajectory or options.poses_only
    return Dataset(
        trajectory,
        images,
        video=videos[0] if len(videos) == 1 else None,
        cameras=list(zip(stamps, cameras, strict=False)),
        depth=depth_of(one_for_each_pose(("depth", "depths"), DEPTH_SUFFIXES)),
        files=[intrinsics] if intrinsics else [],
        notes=[] if has_footage else [f"no folder of {len(stamps)} images lies beside {path}"],
    )


def _load(path: Path) -> Floats:
    try:
        # It reads only the header, and never runs a pickle.
        array = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "fiu" or not 0 < array.size <= _MOST_NUMBERS:
        raise InputError(
            f"{path} should hold 1 to {_MOST_NUMBERS} numbers, not {array.shape} {array.dtype}"
        )
    return np.array(array, float)


def _trajectory(poses: Floats, path: Path, options: SourceOptions) -> Trajectory:
    shape = poses.shape[1:]
    written = MATRICES
    if shape == _LLFF_SHAPE:
        down, right, back, position, _ = poses[:, :15].reshape(-1, 3, 5).transpose(2, 0, 1)
        poses = np.stack([right, -down, back, position], axis=2)
        written = _LLFF
    elif path.stem == "w2c":
        written = MATRICES._replace(direction="world-to-camera")
    if poses.shape[1:] in _MATRIX_SHAPES:
        rows = enumerate(poses.reshape(len(poses), -1).tolist())
        placements = [from_matrix(row, f"{path} row {number}", written) for number, row in rows]
        return unstamped(placements, [path], written, options)
    if shape == (7,):
        doubt = f"{path} does not say the order of its quaternions"
        return unstamped(poses.tolist(), [path], PoseFile(doubt=doubt), options)
    if shape == (SCALAR_LAST.width,):
        texts = ([repr(number) for number in row] for row in poses.tolist())
        table = [Row(f"{path} row {n}", " ".join(text), text) for n, text in enumerate(texts)]
        return read_poses(path, SCALAR_LAST, "TUM's 8 numbers", table)
    raise InputError(
        f"{path} has the shape {poses.shape}. Poses should be (N,4,4), (N,3,4), those flattened, "
        "(N,7) positions and quaternions, or (N,8) with a stamp first"
    )


def _cameras(path: Path, count: int) -> list[Calibration]:
    values = _load(path)
    if values.shape in ((3, 3), (1, 3, 3), (count, 3, 3)):
        return [camera_in_matrix(matrix, path) for matrix in values.reshape(-1, 9).tolist()]
    if values.shape in ((4,), (1, 4), (count, 4)):
        return [camera_of(path, row) for row in values.reshape(-1, 4).tolist()]
    raise InputError(
        f"{path} should hold fx, fy, cx, cy or a 3x3 matrix, once or for each of the {count} poses"
    )
