"""A data set's images or video, poses, calibration and depth as the intake's messages."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.images import open_compressed
from keepsake_ros.intake.levels import Levels
from keepsake_ros.intake.messages import (
    NO_IMAGE,
    CameraImage,
    DepthCalibration,
    DepthImage,
    LazyImage,
    Message,
    Transform,
)
from keepsake_ros.rotations import placement_of
from keepsake_ros.sources.dataset import Dataset, Depth, Shot, Trajectory
from keepsake_ros.sources.recording import CAMERA_FRAME, Recording, SourceOptions, with_poses
from keepsake_ros.sources.stamping import stamps_of_frames
from keepsake_ros.sources.video import Video

_BODY_FRAME = "body"

ImageT = TypeVar("ImageT")


def open_dataset(dataset: Dataset, trajectory: Trajectory, options: SourceOptions) -> Recording:
    """Without images or a video, each pose is a frame that has no pixels."""
    notes = [*dataset.notes, *trajectory.notes]
    has_images = bool(dataset.video or dataset.images)
    count, colour = _colour(dataset, trajectory, options, notes)
    depth = dataset.depth if has_images and not options.no_depth else None
    first: list[Message] = [options.intrinsics] if options.intrinsics else []
    if depth:
        depth = depth._replace(units_per_metre=options.depth_scale or depth.units_per_metre)
        notes.append(
            f"depth from {depth.shots[0].path.parent}, at {depth.units_per_metre:g} units a metre "
            "if it is in integers (see --depth-scale, --no-depth)"
        )
        if depth.camera:
            first.append(DepthCalibration(depth.camera))
    tracked = _tracked_frame(dataset, trajectory, options, notes)
    if tracked == _BODY_FRAME and dataset.mount is not None:
        first.append(Transform(0, tracked, CAMERA_FRAME, *placement_of(dataset.mount), static=True))
    world = options.world_frame or "map"

    def messages() -> Iterator[Message]:
        yield from first
        streams: list[Iterator[CameraImage | DepthImage]] = [_depth_images(depth), colour()]
        images = heapq.merge(*streams, key=lambda image: image.stamp_ns)
        posed = with_poses(images, trajectory.transforms(world, tracked))
        yield from _calibrated(posed, () if options.intrinsics else dataset.cameras)

    shots = [*dataset.images, *(depth.shots if depth else ())]
    files = [*trajectory.files, *dataset.files, *(shot.path for shot in shots)]
    return Recording(
        world,
        messages,
        count,
        list(dict.fromkeys([*files, dataset.video] if dataset.video else files)),
        has_images,
        notes,
        has_depth=depth is not None,
        pose_file=trajectory.pose_file._replace(frame=tracked),
    )


def _colour(
    dataset: Dataset, trajectory: Trajectory, options: SourceOptions, notes: list[str]
) -> tuple[int, Callable[[], Iterator[CameraImage]]]:
    """How many frames there are, and what streams them."""
    if dataset.images:
        return len(dataset.images), partial(_image_files, dataset.images)
    if dataset.video is None:
        return len(trajectory.stamps), partial(_without_pixels, trajectory.stamps.tolist())
    # A calibration is for the sensor's rows and columns, however the phone was held.
    video = Video(dataset.video, upright=not dataset.frame_stamps)
    stamps = list(dataset.frame_stamps)
    if len(stamps) != len(video.times_ns) or options.rate or options.start is not None:
        stamps, note = stamps_of_frames(video, trajectory, options, dataset.video_start_ns)
        notes.append(note)

    def opened(number: int, frame: LazyImage | None) -> LazyImage:
        if frame is None:
            raise InputError(f"frame {number} of {dataset.video} is corrupt")
        return frame

    def frames() -> Iterator[CameraImage]:
        for number, frame in enumerate(video.frames()):
            yield CameraImage(stamps[number], CAMERA_FRAME, partial(opened, number, frame))

    return len(stamps), frames


def _tracked_frame(
    dataset: Dataset, trajectory: Trajectory, options: SourceOptions, notes: list[str]
) -> str:
    tracks_body = trajectory.tracks_body
    if options.pose_frame:
        tracks_body = not options.pose_frame.startswith("cam")
    if dataset.mount is None:
        if tracks_body:
            notes.append(
                "the poses are a body's, but nothing says where the camera is mounted on it, "
                "so they count as the camera's"
            )
        return CAMERA_FRAME
    if tracks_body:
        notes.append("the poses are taken as the body's. If not, pass --pose-frame camera")
        return _BODY_FRAME
    notes.append(
        "the poses are taken as the camera's. If they are the IMU's, pass --pose-frame body"
    )
    return CAMERA_FRAME


def _calibrated(
    messages: Iterable[Message], cameras: Sequence[tuple[int, Calibration]]
) -> Iterator[Message]:
    """Puts a calibration ahead of each image for which it changes."""
    since = [stamp for stamp, _ in cameras]
    latest = None
    for message in messages:
        if cameras and isinstance(message, CameraImage):
            message = message._replace(open=cache(message.open))
            _, camera = cameras[max(bisect_right(since, message.stamp_ns) - 1, 0)]
            # The intake counts an image that cannot be opened.
            with suppress(InputError):
                camera = _fitted(camera, *message.open().size)
                if camera != latest:
                    latest = camera
                    yield camera
        yield message


def _fitted(calibration: Calibration, width: int, height: int) -> Calibration:
    """An image would wait for a calibration of its own size, and then take a later frame's."""
    camera = calibration.raw
    if not camera.width or not width:
        return calibration
    across, down = width / camera.width, height / camera.height
    scaled = camera.fx * across, camera.fy * down, camera.cx * across, camera.cy * down
    return calibration._replace(raw=Intrinsics(*scaled, width, height))


def _without_pixels(stamps: list[int]) -> Iterator[CameraImage]:
    for stamp_ns in stamps:
        yield CameraImage(stamp_ns, CAMERA_FRAME, lambda: NO_IMAGE)


def _image_files(shots: Sequence[Shot]) -> Iterator[CameraImage]:
    levels = Levels()

    def read(shot: Shot) -> LazyImage:
        return open_compressed(shot.data(), levels=levels)

    for shot in shots:
        yield CameraImage(shot.stamp_ns, CAMERA_FRAME, partial(_naming_the_file, read, shot))


def _depth_images(depth: Depth | None) -> Iterator[DepthImage]:
    if depth is None:
        return
    for shot in depth.shots:
        decode = partial(_naming_the_file, lambda s: depth.read(s, depth.units_per_metre), shot)
        yield DepthImage(shot.stamp_ns, CAMERA_FRAME, 0, decode)


def _naming_the_file(read: Callable[[Shot], ImageT], shot: Shot) -> ImageT:
    try:
        return read(shot)
    except ValueError as error:
        raise InputError(f"{shot.path}: {error}") from None
