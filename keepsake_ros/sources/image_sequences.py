"""Images on disk with a trajectory file: TUM folders, image folders, videos, or no images."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import checked_poses
from keepsake_ros.intake.images import open_compressed
from keepsake_ros.intake.messages import (
    NO_IMAGE,
    CameraImage,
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


def open_trajectory(path: Path, options: SourceOptions) -> Recording:
    trajectory = read_trajectory(path, options)

    def frames() -> Iterator[CameraImage]:
        return (CameraImage(int(s), CAMERA_FRAME, lambda: NO_IMAGE) for s in trajectory.stamps)

    return _recording(frames, len(trajectory.stamps), [], trajectory, options, [])


def open_tum(folder: Path, options: SourceOptions) -> Recording:
    path = options.trajectory or folder / "groundtruth.txt"
    if not options.trajectory and not path.exists():
        raise InputError(
            f"{folder} has images but no poses: it lacks groundtruth.txt, or pass --trajectory"
        )
    listed = []
    for row in Table(folder / "rgb.txt").rows():
        if len(row.fields) < 2:
            raise row.refuse("'timestamp filename'")
        # A name may have spaces in it.
        name = row.text.partition(row.fields[0])[2].strip('",; \t')
        listed.append((row.stamp_ns(), folder / name))
    listed.sort()
    files = [folder / "rgb.txt", *(file for _, file in listed)]
    return _recording(
        partial(_image_files, listed),
        len(listed),
        files,
        read_trajectory(path, options),
        options,
        [],
    )


def open_images(folder: Path, images: list[Path], options: SourceOptions) -> Recording:
    trajectory, notes = _required_trajectory(folder, options), []
    colour = [image for image in images if "depth" not in image.name.lower()]
    if 0 < len(colour) < len(images):
        notes.append(f"left out {len(images) - len(colour)} files with 'depth' in their names")
        images = colour
    named = None if options.rate else stamps_in_names(images, trajectory)
    stamps, note = named or stamps_by_order(len(images), options.rate, trajectory, options)
    notes.append(note)
    listed = sorted(zip(stamps, images, strict=False))
    # EuRoC keeps the camera's calibration beside its data folder.
    sensor = folder.absolute().parent / "sensor.yaml"
    mounted = trajectory.format == "euroc" and sensor.exists()
    frames = partial(_image_files, listed)
    return _recording(
        frames, len(images), images, trajectory, options, notes, sensor if mounted else None
    )


def open_video(path: Path, options: SourceOptions) -> Recording:
    trajectory = _required_trajectory(path, options)
    video = _capture(path)
    count, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
    video.release()
    by_pose = count == len(trajectory.stamps) and options.start is None and not options.rate
    notes = [stamps_by_order(count, options.rate or rate, trajectory, options)[1]]

    def frames() -> Iterator[CameraImage]:
        stamps = iter(stamps_by_order(count, options.rate or rate, trajectory, options)[0])
        video, start_ns, read = _capture(path), first_stamp(trajectory, options), 0
        try:
            while (frame := video.read())[0] and (stamp_ns := next(stamps, None)) is not None:
                if not by_pose and not options.rate:
                    # Phones record at a varying rate.
                    stamp_ns = start_ns + round(video.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
                read += 1
                yield CameraImage(stamp_ns, CAMERA_FRAME, partial(_open_bgr, frame[1]))
        finally:
            video.release()
        if read < count:
            notes.append(f"{path} ends after {read} of the {count} frames that it declares")

    return _recording(frames, count if count > 0 else None, [path], trajectory, options, notes)


def _recording(
    frames: Callable[[], Iterator[CameraImage]],
    count: int | None,
    files: list[Path],
    trajectory: Trajectory,
    options: SourceOptions,
    notes: list[str],
    sensor: Path | None = None,
) -> Recording:
    world = options.world_frame or "map"
    first: list[Message] = [options.intrinsics] if options.intrinsics else []
    if sensor:
        mount, camera = _euroc_camera(sensor)
        first = [mount, options.intrinsics or camera]
        notes.append(f"the camera's mounting and intrinsics are from {sensor}")
    elif trajectory.format == "euroc":
        notes.append(
            "EuRoC poses are the body's; without a sensor.yaml, they count as the camera's"
        )

    def messages() -> Iterator[Message]:
        poses = trajectory.transforms(world, "body" if sensor else CAMERA_FRAME)
        return itertools.chain(first, with_poses(frames(), poses))

    read = [*files, *trajectory.files, *([sensor] if sensor else [])]
    return Recording(world, messages, count, read, bool(files), notes)


def _required_trajectory(source: Path, options: SourceOptions) -> Trajectory:
    if options.trajectory is None:
        raise InputError(
            f"{source} has images but no poses: pass a TUM, KITTI or EuRoC file as --trajectory"
        )
    return read_trajectory(options.trajectory, options)


def _euroc_camera(path: Path) -> tuple[Transform, Intrinsics]:
    try:
        sensor = yaml.safe_load(read_text(path).removeprefix("%YAML:1.0"))
        pose = checked_poses(np.array(sensor["T_BS"]["data"], float).reshape(4, 4), most=1)[0]
        fx, fy, cx, cy = map(float, sensor["intrinsics"])
    except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} should hold a camera's T_BS and intrinsics: {error!r}") from None
    placement = placement_of(pose)
    return Transform(0, "body", CAMERA_FRAME, *placement, static=True), Intrinsics(fx, fy, cx, cy)


def _image_files(listed: list[tuple[int, Path]]) -> Iterator[CameraImage]:
    return (CameraImage(stamp, CAMERA_FRAME, partial(_open_file, path)) for stamp, path in listed)


def _open_file(path: Path) -> LazyImage:
    try:
        return open_compressed(path.read_bytes())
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
