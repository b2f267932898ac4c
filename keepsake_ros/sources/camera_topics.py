"""Picks a bag's image, depth and CameraInfo topics where there is one sensible choice."""

import posixpath
import re
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.depth_images import DEPTH_DTYPES
from keepsake_ros.intake.image_stream import VIDEO_TYPES
from keepsake_ros.intake.images import encoding_of
from keepsake_ros.intake.messages import base_topic, camera_info_beside, placement, stamp_and_frame
from keepsake_ros.rotations import pose_matrix
from keepsake_ros.sources.bag import Bag
from keepsake_ros.sources.recording import SourceOptions

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", *VIDEO_TYPES)
_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
# Depth cameras publish these in the same encodings as depth.
_NOT_DEPTH = re.compile(r"confidence|disparity|amplitude|thermal|infra|(\b|_)ir(\b|_)")


class CameraTopics(NamedTuple):
    image: str
    camera_info: str | None
    depth: str | None
    depth_camera_info: str | None
    # The frames that their first messages name.
    image_frame: str
    depth_frame: str
    # The depth camera's pose in the colour camera, where the bag has it outside tf.
    depth_mounting: Floats | None


def choose_camera_topics(bag: Bag, options: SourceOptions) -> CameraTopics:
    image = _image_topic(bag, options)
    depth = None if options.no_depth else _depth_topic(bag, image, options)
    info = _camera_info_topic(bag, image, options)
    depth_info = _depth_info_topic(bag, depth, options) if depth else None
    return CameraTopics(
        image,
        info,
        depth,
        None if depth_info == info else depth_info,
        _frame_of(bag, image),
        _frame_of(bag, depth) if depth else "",
        _realsense_mounting(bag, image, depth) if depth else None,
    )


def one_topic(bag: Bag, kind: str, candidates: list[str], given: str | None) -> str:
    """The given topic or the only candidate. Otherwise the error lists options to paste."""
    if given is None and len(candidates) > 1:
        raise InputError(f"{bag.path} has several {kind} topics. {_choices(kind, candidates)}")
    name = "/" + (given or candidates[0]).lstrip("/")
    if name not in candidates:
        choices = _choices(kind, candidates) if candidates else bag.listing()
        raise InputError(f"{bag.path} has no {kind} topic {name}. {choices}")
    return name


def _choices(kind: str, topics: list[str]) -> str:
    return "Choose one of:  " + "  ".join(f"--{kind}-topic {shlex.quote(name)}" for name in topics)


def _image_topic(bag: Bag, options: SourceOptions) -> str:
    topics = bag.named(*_IMAGE_TYPES)
    if not options.image_topic:
        topics = _originals([name for name in topics if _is_picture(bag, name)])
    if not topics:
        kind = "depth images but no colour or grey" if bag.named(*_IMAGE_TYPES) else "no"
        raise InputError(f"{bag.path} has {kind} images. {bag.listing()}")
    return one_topic(bag, "image", topics, options.image_topic)


def _depth_topic(bag: Bag, image: str, options: SourceOptions) -> str | None:
    others = [name for name in bag.named(*_IMAGE_TYPES) if name != image]
    if options.depth_topic:
        return one_topic(bag, "depth", others, options.depth_topic)
    image_frame = _frame_of(bag, image)
    topics = _originals([name for name in others if _is_depth(bag, name)])

    def nearness(name: str) -> tuple[int, bool, bool]:
        """The same camera's comes first, and of those the one that is already registered."""
        namespace = PurePosixPath(posixpath.commonpath([name, image]))
        return len(namespace.parts), _frame_of(bag, name) == image_frame, _says_depth(name)

    topics = [name for name in topics if _says_depth(name) or _frame_of(bag, name) == image_frame]
    best = max(map(nearness, topics), default=None)
    nearest = [name for name in topics if nearness(name) == best]
    if len(nearest) > 1:
        bag.notes.append(f"several depth topics fit, so none is used. {_choices('depth', nearest)}")
    return nearest[0] if len(nearest) == 1 else None


def _camera_info_topic(bag: Bag, image: str, options: SourceOptions) -> str | None:
    topics = bag.named(_INFO_TYPE)
    if options.camera_info_topic:
        return one_topic(bag, "camera-info", topics, options.camera_info_topic)
    if own := _info_of(image, topics):
        return own
    return topics[0] if len(topics) == len(bag.named(*_IMAGE_TYPES)) == 1 else None


def _depth_info_topic(bag: Bag, depth: str, options: SourceOptions) -> str | None:
    topics = bag.named(_INFO_TYPE)
    if options.depth_camera_info_topic:
        return one_topic(bag, "depth-camera-info", topics, options.depth_camera_info_topic)
    return _info_of(depth, topics)


def _info_of(image: str, topics: list[str]) -> str | None:
    """The RealSense Viewer keeps a stream's image/data beside its info/camera_info."""
    names = camera_info_beside(image), f"{_realsense_stream(image)}/info/camera_info"
    return next((name for name in names if name in topics), None)


def _realsense_mounting(bag: Bag, image: str, depth: str) -> Floats | None:
    """The RealSense Viewer gives each stream the pose, in its axes, of one reference camera."""
    references = []
    for topic in (image, depth):
        name = f"{_realsense_stream(topic)}/tf/0"
        if name not in bag.named("geometry_msgs/msg/Transform") or not (pose := bag.first(name)):
            return None
        references.append(pose_matrix(*placement(pose.translation, pose.rotation)))
    in_colour, in_depth = references
    return in_colour @ inverse(in_depth)


def _realsense_stream(topic: str) -> str:
    return topic.removesuffix("/image/data")


def _originals(topics: list[str]) -> list[str]:
    """A compressed copy of a raw topic is the same camera."""
    return [name for name in topics if base_topic(name) == name or base_topic(name) not in topics]


def _is_picture(bag: Bag, topic: str) -> bool:
    first = bag.first(topic)
    if first is None or _is_depth(bag, topic):
        return False
    return encoding_of(first) == "mono16" or encoding_of(first) not in DEPTH_DTYPES


def _is_depth(bag: Bag, topic: str) -> bool:
    first = bag.first(topic)
    if first is None or _NOT_DEPTH.search(topic.lower()):
        return False
    # mono16 is also what a grey camera sends.
    if encoding_of(first) == "mono16":
        return _says_depth(topic)
    return encoding_of(first) in DEPTH_DTYPES


def _says_depth(topic: str) -> bool:
    return "depth" in topic.lower()


def _frame_of(bag: Bag, topic: str) -> str:
    first = bag.first(topic)
    return stamp_and_frame(first)[1] if first else ""
