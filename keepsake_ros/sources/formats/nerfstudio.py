"""The transforms.json of nerfstudio, Instant NGP and NeRF's Blender scenes."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.sources.dataset import Dataset, Shot
from keepsake_ros.sources.formats.matrices import camera_of, from_matrix, unstamped
from keepsake_ros.sources.image_files import (
    IMAGE_SUFFIXES,
    depth_of,
    first_existing,
    size_of_first,
)
from keepsake_ros.sources.recording import PoseFile, SourceOptions, natural_key
from keepsake_ros.text import read_text

_WRITTEN = PoseFile(axes="opengl", quaternion_order=None)
_PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")


def find(folder: Path) -> Path | None:
    return first_existing(folder, ("transforms.json", "transforms_train.json"))


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not path.is_dir()


def read(path: Path, options: SourceOptions) -> Dataset:
    try:
        return _read(path, json.loads(read_text(path)), options)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is not a transforms.json: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path} is not a transforms.json: {error}") from None


def _read(path: Path, scene: dict[str, Any], options: SourceOptions) -> Dataset:
    # A frame may repeat any of the scene's values with its own.
    frames = [scene | frame for frame in scene["frames"]]
    frames.sort(key=lambda frame: natural_key(frame["file_path"]))
    placements = []
    for frame in frames:
        matrix = np.array(frame["transform_matrix"], float).ravel().tolist()
        placements.append(from_matrix(matrix, f"{path}, {frame['file_path']}", _WRITTEN))
    trajectory = unstamped(placements, [path], _WRITTEN, options)
    stamped = list(zip(trajectory.stamps.tolist(), frames, strict=True))

    images = [Shot(stamp_ns, _image(path, frame["file_path"])) for stamp_ns, frame in stamped]
    size = size_of_first(images)
    cameras = [(stamp_ns, _camera(path, frame, size)) for stamp_ns, frame in stamped]
    depth = depth_of(
        [
            Shot(stamp_ns, _beside(path, name))
            for stamp_ns, frame in stamped
            if (name := frame.get("depth_file_path") or frame.get("depth_path"))
        ]
    )
    if depth and scene.get("integer_depth_scale", 0) > 0:
        depth = depth._replace(units_per_metre=1 / scene["integer_depth_scale"])
    known = [(stamp_ns, camera) for stamp_ns, camera in cameras if camera]
    return Dataset(trajectory, images, cameras=known, depth=depth)


def _beside(path: Path, name: str) -> Path:
    return path.parent / name.replace("\\", "/")


def _image(path: Path, name: str) -> Path:
    """Blender's scenes leave out the suffix."""
    image = _beside(path, name)
    if image.suffix.lower() in IMAGE_SUFFIXES:
        return image
    names = [image.name + suffix for suffix in IMAGE_SUFFIXES]
    return first_existing(image.parent, names) or image.parent / names[0]


def _camera(
    path: Path, frame: dict[str, Any], image_size: tuple[int, int] | None
) -> Calibration | None:
    size = (frame["w"], frame["h"]) if "w" in frame and "h" in frame else image_size
    width, height = size or (0, 0)
    fx, fy = _focal_length(frame, "x", width), _focal_length(frame, "y", height)
    if not (fx or fy) or not (size or "cx" in frame):
        return None
    pinhole = fx or fy, fy or fx, frame.get("cx", width / 2), frame.get("cy", height / 2)
    model = frame.get("camera_model", "OPENCV")
    if model == "OPENCV_FISHEYE" or frame.get("is_fisheye"):
        distortion_model, names = "equidistant", "k1 k2 k3 k4"
    elif model in _PERSPECTIVE:
        distortion_model, names = "plumb_bob", "k1 k2 p1 p2 k3"
    else:
        raise InputError(f"{path}: the camera model {model} is not OPENCV or OPENCV_FISHEYE")
    distortion = [frame.get(name, 0) for name in names.split()]
    return camera_of(path, pinhole, (width, height), distortion_model, distortion)


def _focal_length(frame: dict[str, Any], axis: str, side: float) -> float:
    """0 if the frame has none along this axis."""
    if f"fl_{axis}" in frame:
        return float(frame[f"fl_{axis}"])
    angle = frame.get(f"camera_angle_{axis}")
    return side / 2 / math.tan(angle / 2) if angle else 0
