"""What every kind of source is opened with, and as."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.messages import SECOND, CameraImage, DepthImage, Message, Transform

CAMERA_FRAME = "camera"
# Depth that is further ahead is on another clock, and must not use up the poses.
_DEPTH_LEAD = SECOND


@dataclass(frozen=True)
class SourceOptions:
    """None means "work it out"."""

    world_frame: str | None = None
    camera_frame: str | None = None
    pose_frame: str | None = None
    image_topic: str | None = None
    camera_info_topic: str | None = None
    depth_topic: str | None = None
    depth_camera_info_topic: str | None = None
    # The units in a metre, for depth that is stored as integers.
    depth_scale: float | None = None
    no_depth: bool | None = None
    pose_topic: str | None = None
    path_topic: str | None = None
    trajectory: Path | None = None
    trajectory_format: str | None = None
    quaternion_order: str | None = None
    pose_direction: str | None = None
    rate: float | None = None
    start: float | None = None
    intrinsics: Intrinsics | None = None
    # Leaves out the images that a data set's file of poses would bring along.
    poses_only: bool | None = None


class PoseFile(NamedTuple):
    """How a file's poses were taken to be written. The messages have them converted."""

    # The tf frame that they move.
    frame: str = CAMERA_FRAME
    axes: str = "optical"
    # "xyzw" or "wxyz". None for matrices.
    quaternion_order: str | None = "xyzw"
    # Or "world-to-camera".
    direction: str = "camera-to-world"
    # Why the order is only a guess, if it is. Then the images or an option must settle it.
    doubt: str = ""


@dataclass(frozen=True)
class Recording:
    """Its poses come as tf from `world_frame` to each image's frame, whatever the file held."""

    world_frame: str
    # Streams the recording from its start, in bounded memory.
    messages: Callable[[], Iterator[Message]]
    frames: int | None
    # Everything that it reads.
    files: list[Path]
    has_images: bool = True
    # What was chosen, assumed or found damaged. Reading may add to it.
    notes: list[str] = field(default_factory=list)
    has_depth: bool = False
    # None for a bag's own poses.
    pose_file: PoseFile | None = None
    # What it was opened with.
    options: SourceOptions = field(default_factory=SourceOptions)


def with_poses(messages: Iterable[Message], poses: Iterable[Transform]) -> Iterator[Message]:
    """Puts ahead of each image the poses that it needs, which must be in the order of stamps."""
    remaining = iter(poses)
    reached_ns = -math.inf
    for message in messages:
        while _needs_later_poses(message, reached_ns):
            pose = next(remaining, None)
            if pose is None:
                break
            reached_ns = pose.stamp_ns
            yield pose
        yield message


def _needs_later_poses(message: Message, reached_ns: float) -> bool:
    if isinstance(message, DepthImage):
        return reached_ns < message.stamp_ns < reached_ns + _DEPTH_LEAD
    return isinstance(message, CameraImage) and reached_ns < message.stamp_ns


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: natural_key(path.name))


def natural_key(name: str) -> list[tuple[int, str]]:
    """frame_2 comes before frame_10."""
    parts = re.split(r"([0-9]+)", name)
    return [(int(part), "") if index % 2 else (0, part) for index, part in enumerate(parts)]
