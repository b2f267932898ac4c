"""Picks a bag's topics and world frame where there is one sensible choice."""

import shlex
from contextlib import suppress
from typing import NamedTuple

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.intake.images import from_image, is_depth
from keepsake_ros.intake.messages import Transform, camera_info_beside, from_pose
from keepsake_ros.intake.poses import POSE_TOPIC_FRAME
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.rotations import placement_of
from keepsake_ros.sources.bag import TF_TYPES, Bag
from keepsake_ros.sources.recording import CAMERA_FRAME, SourceOptions
from keepsake_ros.sources.survey import Survey, is_static

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "nav_msgs/msg/Odometry",
)


class Choice(NamedTuple):
    image: str
    camera_info: str | None
    pose: str | None
    tf: list[str]
    world_frame: str
    camera_frame: str
    # The frame that the pose topic or the trajectory file moves, in place of tf.
    tracked: str | None
    # They may have been recorded after the first images.
    static: list[Transform]


def choose(bag: Bag, options: SourceOptions) -> Choice:
    image = _image_topic(bag, options)
    first = bag.first(image)
    camera = options.camera_frame or (first and from_image(first).frame_id) or CAMERA_FRAME
    tf, info = _tf_topics(bag, image), _camera_info_topic(bag, image, options)
    survey = Survey(bag, tf, camera, options.world_frame or "map")
    tree, static = survey.tree, survey.static
    pose = tracked = None
    parent = options.world_frame or "map"
    if options.trajectory:
        tracked = options.pose_frame or camera
    elif (candidates := _pose_candidates(bag, survey, camera, options)) is not None:
        pose, sample = _pose_topic(bag, candidates, camera, options)
        parent = sample.parent or parent
        if parent == camera:
            camera = f"{camera}_camera"
        tracked = options.pose_frame or sample.child or camera
    if tracked:
        if tracked not in tree.ancestors(camera):
            # It is beside the camera, as an IMU is, so the camera is hung from it directly.
            mount = _mount(survey.rigid, tracked, camera)
            static = [*(each for each in static if each.child != camera), mount]
            tracked = mount.parent
            tree.add(mount)
        tree.add(Transform(0, parent, tracked, (0, 0, 0), (0, 0, 0, 1)))
    world = options.world_frame or (
        "map" if tree.moves("map", camera) else tree.ancestors(camera)[-1]
    )
    if not (tracked or options.world_frame) and (late := survey.late_start(camera)):
        bag.notes.append(late)
    return Choice(image, info, pose, tf, world, camera, tracked, static)


def _pose_candidates(
    bag: Bag, survey: Survey, camera: str, options: SourceOptions
) -> list[str] | None:
    """The topics that could supply the poses, or None where tf does."""
    topics, chain = bag.named(*_POSE_TYPES), survey.tree.ancestors(camera)
    if options.pose_topic or not survey.tree.moves(chain[-1], camera):
        return topics
    if (options.world_frame or "map") in chain:
        return None
    # tf may describe only the robot's own joints, and leave its travels to a topic.
    fixed = not survey.rigid.moves(chain[-1], camera)
    samples = {name: from_pose(first) for name in topics if (first := bag.first(name))}
    beyond = {name: sample for name, sample in samples.items() if sample.parent not in chain}
    return [name for name, sample in beyond.items() if fixed or sample.child == chain[-1]] or None


def _pose_topic(
    bag: Bag, candidates: list[str], camera: str, options: SourceOptions
) -> tuple[str, Transform]:
    if not candidates:
        raise InputError(
            f"{bag.path} has no poses: tf does not move the camera's frame {camera!r}, and there "
            "is no PoseStamped or Odometry topic. Pass --camera-frame or --trajectory. "
            + bag.listing()
        )
    topic = _one(bag, "pose", candidates, options.pose_topic)
    if (message := bag.first(topic)) is None:
        raise InputError(f"{bag.path} has no readable message on {topic}")
    return topic, from_pose(message)


def _mount(tree: TransformHistory, tracked: str, camera: str) -> Transform:
    with suppress(TransformError):
        if not tree.moves(tracked, camera):
            pose = tree.lookup(tracked, camera, None)
            placement = placement_of(pose)
            return Transform(0, POSE_TOPIC_FRAME, camera, *placement, static=True)
    raise InputError(
        f"the poses track {tracked!r}, but tf does not fix the camera {camera!r} to that. If they "
        f"are the same, pass --pose-frame {shlex.quote(camera)}, and --camera-axes body if its x "
        "axis points forward"
    )


def _one(bag: Bag, kind: str, candidates: list[str], given: str | None) -> str:
    options = "  ".join(f"--{kind}-topic {shlex.quote(name)}" for name in candidates)
    if given is None and len(candidates) > 1:
        raise InputError(f"{bag.path} has several {kind} topics. Choose one of:  {options}")
    name = "/" + (given or candidates[0]).lstrip("/")
    if name not in candidates:
        choices = f"Choose one of:  {options}" if candidates else bag.listing()
        raise InputError(f"{bag.path} has no {kind} topic {name}. {choices}")
    return name


def _image_topic(bag: Bag, options: SourceOptions) -> str:
    topics = bag.named(*_IMAGE_TYPES)
    if not options.image_topic:
        topics = [name for name in topics if (first := bag.first(name)) and not is_depth(first)]
        # A compressed copy of a raw topic is the same camera.
        topics = [
            n for n in topics if not (n.endswith("/compressed") and n.rpartition("/")[0] in topics)
        ]
    if not topics:
        kind = "depth images but no colour or grey" if bag.named(*_IMAGE_TYPES) else "no"
        raise InputError(f"{bag.path} has {kind} images. {bag.listing()}")
    return _one(bag, "image", topics, options.image_topic)


def _camera_info_topic(bag: Bag, image: str, options: SourceOptions) -> str | None:
    topics = bag.named("sensor_msgs/msg/CameraInfo")
    if options.camera_info_topic:
        return _one(bag, "camera-info", topics, options.camera_info_topic)
    if camera_info_beside(image) in topics:
        return camera_info_beside(image)
    return topics[0] if len(topics) == len(bag.named(*_IMAGE_TYPES)) == 1 else None


def _tf_topics(bag: Bag, image: str) -> list[str]:
    """With a tree for each robot, those of the camera's namespace."""
    topics = bag.named(*TF_TYPES)
    ours = [name for name in topics if image.startswith(name.rpartition("/")[0] + "/")]
    moving = [name for name in topics if not is_static(name)]
    return sorted({*ours, *moving}) if len(moving) == 1 else ours or topics
