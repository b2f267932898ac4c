"""Images on disk with a trajectory file: TUM folders, image folders, videos, or no images."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np
import yaml

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import checked_poses
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.depth_images import decode_depth_file
from keepsake_ros.intake.images import open_compressed
from keepsake_ros.intake.levels import Levels
from keepsake_ros.intake.messages import (
    NO_IMAGE,
    CameraImage,
    DepthImage,
    LazyImage,
    Message,
    Pixels,
    Transform,
)
from keepsake_ros.rotations import placement_of
from keepsake_ros.sources.recording import CAMERA_FRAME, Recording, SourceOptions, with_poses
from keepsake_ros.sources.stamping import first_stamp, stamps_by_order, stamps_in_names
from keepsake_ros.sources.table import Table
from keepsake_ros.sources.trajectory import Trajectory, read_trajectory
from keepsake_ros.text import read_text

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mpg")
_TUM_UNITS_PER_METRE = 5000

ImageT = TypeVar("ImageT")


class _Footage(NamedTuple):
    # The colour and depth images, in the order of stamps.
    images: Callable[[], Iterator[CameraImage | DepthImage]]
    frames: int | None
    files: list[Path]
    notes: list[str]
    has_depth: bool = False


def open_trajectory(path: Path, options: SourceOptions) -> Recording:
    trajectory = read_trajectory(path, options)

    def frames() -> Iterator[CameraImage]:
        for stamp_ns in trajectory.stamps.tolist():
            yield CameraImage(stamp_ns, CAMERA_FRAME, lambda: NO_IMAGE)

    return _recording(_Footage(frames, len(trajectory.stamps), [], []), trajectory, options)


def open_tum(folder: Path, options: SourceOptions) -> Recording:
    path = options.trajectory or folder / "groundtruth.txt"
    if not options.trajectory and not path.exists():
        raise InputError(
            f"{folder} has images but no poses: it lacks groundtruth.txt, or pass --trajectory"
        )
    colour = _listed_in(folder / "rgb.txt")
    files = [folder / "rgb.txt", *(file for _, file in colour)]
    depth, notes = [], []
    depth_list = folder / "depth.txt"
    scale = options.depth_scale or _TUM_UNITS_PER_METRE
    if depth_list.exists() and not options.no_depth:
        try:
            depth = _listed_in(depth_list)
        except InputError as error:
            raise InputError(f"{error}. Pass --no-depth to go without it") from None
        files += [depth_list, *(file for _, file in depth)]
        notes.append(
            f"depth from {depth_list}, at {scale:g} units a metre (see --depth-scale, --no-depth)"
        )

    def images() -> Iterator[CameraImage | DepthImage]:
        streams: list[Iterator[CameraImage | DepthImage]]
        streams = [_depth_files(depth, scale), _image_files(colour)]
        return heapq.merge(*streams, key=lambda image: image.stamp_ns)

    footage = _Footage(images, len(colour), files, notes, bool(depth))
    return _recording(footage, read_trajectory(path, options), options)


def open_images(folder: Path, images: list[Path], options: SourceOptions) -> Recording:
    trajectory = _required_trajectory(folder, options)
    notes = []
    colour = [image for image in images if "depth" not in image.name.lower()]
    if 0 < len(colour) < len(images):
        notes.append(f"left out {len(images) - len(colour)} files with 'depth' in their names")
        images = colour
    named = None if options.rate else stamps_in_names(images, trajectory)
    stamps, note = named or stamps_by_order(len(images), options.rate, trajectory, options)
    notes.append(note)
    listed = sorted(zip(stamps, images, strict=False))
    footage = _Footage(partial(_image_files, listed), len(images), images, notes)
    # EuRoC keeps the camera's calibration beside its data folder.
    sensor = folder.absolute().parent / "sensor.yaml"
    is_mounted = trajectory.format == "euroc" and sensor.exists()
    return _recording(footage, trajectory, options, sensor if is_mounted else None)


def open_video(path: Path, options: SourceOptions) -> Recording:
    trajectory = _required_trajectory(path, options)
    video = _capture(path)
    count, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
    video.release()
    by_pose = count == len(trajectory.stamps) and options.start is None and not options.rate
    notes = [stamps_by_order(count, options.rate or rate, trajectory, options)[1]]

    def frames() -> Iterator[CameraImage]:
        stamps, _ = stamps_by_order(count, options.rate or rate, trajectory, options)
        start_ns = first_stamp(trajectory, options)
        video = _capture(path)
        read = 0
        try:
            for stamp_ns in stamps:
                has_frame, bgr = video.read()
                if not has_frame:
                    break
                if not by_pose and not options.rate:
                    # Phones record at a varying rate.
                    stamp_ns = start_ns + round(video.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
                read += 1
                yield CameraImage(stamp_ns, CAMERA_FRAME, partial(_open_bgr, bgr))
        finally:
            video.release()
        if read < count:
            notes.append(f"{path} ends after {read} of the {count} frames that it declares")

    footage = _Footage(frames, count if count > 0 else None, [path], notes)
    return _recording(footage, trajectory, options)


def _recording(
    footage: _Footage, trajectory: Trajectory, options: SourceOptions, sensor: Path | None = None
) -> Recording:
    world = options.world_frame or "map"
    first: list[Message] = [options.intrinsics] if options.intrinsics else []
    files = [*footage.files, *trajectory.files]
    if sensor:
        mount, camera = _euroc_camera(sensor)
        first = [mount, options.intrinsics or camera]
        files.append(sensor)
        footage.notes.append(f"the camera's mounting and calibration are from {sensor}")
    elif trajectory.format == "euroc":
        footage.notes.append(
            "EuRoC poses are the body's; without a sensor.yaml, they count as the camera's"
        )

    pose_file = trajectory.pose_file._replace(frame="body" if sensor else CAMERA_FRAME)

    def messages() -> Iterator[Message]:
        poses = trajectory.transforms(world, pose_file.frame)
        return itertools.chain(first, with_poses(footage.images(), poses))

    has_images = bool(footage.files)
    return Recording(
        world,
        messages,
        footage.frames,
        files,
        has_images,
        footage.notes,
        footage.has_depth,
        pose_file,
    )


def _listed_in(path: Path) -> list[tuple[int, Path]]:
    """The stamps and files of a TUM list, in the order of stamps."""
    listed = []
    for row in Table(path).rows():
        if len(row.fields) < 2:
            raise row.refuse("'timestamp filename'")
        # A name may have spaces in it.
        name = row.text.partition(row.fields[0])[2].strip('",; \t')
        listed.append((row.stamp_ns(), path.parent / name))
    return sorted(listed)


def _required_trajectory(source: Path, options: SourceOptions) -> Trajectory:
    if options.trajectory is None:
        raise InputError(
            f"{source} has images but no poses: pass a TUM, KITTI or EuRoC file as --trajectory"
        )
    return read_trajectory(options.trajectory, options)


def _euroc_camera(path: Path) -> tuple[Transform, Calibration]:
    try:
        sensor = yaml.safe_load(read_text(path).removeprefix("%YAML:1.0"))
        pose = checked_poses(np.array(sensor["T_BS"]["data"], float).reshape(4, 4), most=1)[0]
        fx, fy, cx, cy = map(float, sensor["intrinsics"])
        calibration = Calibration(
            Intrinsics(fx, fy, cx, cy),
            distortion_model=str(sensor.get("distortion_model", "")),
            distortion=tuple(map(float, sensor.get("distortion_coefficients", ()))),
        )
    except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} should hold a camera's T_BS and intrinsics: {error!r}") from None
    return Transform(0, "body", CAMERA_FRAME, *placement_of(pose), static=True), calibration


def _image_files(listed: list[tuple[int, Path]]) -> Iterator[CameraImage]:
    open_bytes = partial(open_compressed, levels=Levels())
    for stamp_ns, path in listed:
        yield CameraImage(stamp_ns, CAMERA_FRAME, partial(_read, path, open_bytes))


def _depth_files(listed: list[tuple[int, Path]], units_per_metre: float) -> Iterator[DepthImage]:
    decode = partial(decode_depth_file, units_per_metre=units_per_metre)
    for stamp_ns, path in listed:
        yield DepthImage(stamp_ns, CAMERA_FRAME, 0, partial(_read, path, decode))


def _read(path: Path, parse: Callable[[bytes], ImageT]) -> ImageT:
    try:
        return parse(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _capture(path: Path) -> cv2.VideoCapture:
    # The prefix keeps FFmpeg from reading a name as an address or a pattern.
    video = cv2.VideoCapture(f"file:{path.absolute()}", cv2.CAP_FFMPEG)
    if not video.isOpened():
        raise InputError(f"{path} is not a video that can be decoded")
    return video


def _open_bgr(frame: Any) -> LazyImage:
    height, width = frame.shape[:2]
    check_image_size(width, height)

    def decode() -> Pixels:
        return np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), dtype=np.uint8)

    return LazyImage(width, height, decode)
