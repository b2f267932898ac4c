"""Works out how a bag's poses reach its camera, and which frame is the world."""

import shlex
from contextlib import suppress
from typing import NamedTuple

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.intake.messages import Transform, from_pose
from keepsake_ros.intake.poses import POSE_TOPIC_FRAME, base_tracked_by
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.rotations import placement_of
from keepsake_ros.sources.bag import TF_TYPES, Bag
from keepsake_ros.sources.camera_topics import CameraTopics, one_topic
from keepsake_ros.sources.recording import CAMERA_FRAME, SourceOptions
from keepsake_ros.sources.survey import Survey, is_static

_POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
)


class PoseTopics(NamedTuple):
    pose: str | None
    tf: list[str]
    world_frame: str
    camera_frame: str
    depth_frame: str
    # The frame that the pose topic or the trajectory file moves, in place of tf.
    tracked: str | None
    # They may have been recorded after the first images.
    static: list[Transform]


def choose_pose_topics(bag: Bag, topics: CameraTopics, options: SourceOptions) -> PoseTopics:
    camera = options.camera_frame or topics.image_frame or CAMERA_FRAME
    has_depth_camera = topics.depth_frame not in ("", topics.image_frame, camera)
    depth_camera = topics.depth_frame if has_depth_camera else camera
    tf = _tf_topics(bag, topics.image)
    # The frame that the pose topic or the trajectory file is given in.
    parent = options.world_frame or "map"
    survey = Survey(bag, tf, camera, depth_camera, parent)
    tree, static = survey.tree, survey.static

    pose = tracked = None
    if options.trajectory:
        tracked = options.pose_frame or camera
    elif (candidates := _pose_candidates(bag, survey, camera, options)) is not None:
        pose, sample = _pose_topic(bag, candidates, camera, options)
        parent = sample.parent or parent
        if parent == camera:
            camera = f"{camera}_camera"
        tracked = options.pose_frame or sample.child
        if not tracked and (tracked := base_tracked_by(pose, camera, tree)):
            bag.notes.append(
                f"{pose} is taken as the pose of {tracked!r}, on which tf mounts the camera. If it "
                f"is the camera's own, pass --pose-frame {shlex.quote(camera)}"
            )
        tracked = tracked or camera

    if topics.depth_mounting is not None:
        depth_camera = "keepsake_depth_optical"
        mounting = placement_of(topics.depth_mounting)
        static.append(Transform(0, camera, depth_camera, *mounting, static=True))
    elif not has_depth_camera:
        depth_camera = camera
    elif tracked and (fixed := _fixed(survey.rigid, camera, depth_camera)):
        # The poses may cut the camera loose from tf, so the depth camera is hung from it directly.
        depth_camera = f"keepsake_{depth_camera}"
        static.append(fixed._replace(child=depth_camera))
    if tracked and tracked not in tree.ancestors(camera):
        # It is beside the camera, as an IMU is, so the camera is hung from it directly.
        mount = _mount(survey.rigid, tracked, camera)
        static = [*(each for each in static if each.child != camera), mount]
        tracked = mount.parent
        tree.add(mount)
    if tracked:
        tree.add(Transform(0, parent, tracked, (0, 0, 0), (0, 0, 0, 1)))

    world = options.world_frame or (
        "map" if tree.moves("map", camera) else tree.ancestors(camera)[-1]
    )
    if not (tracked or options.world_frame) and (late := survey.late_start(camera)):
        bag.notes.append(late)
    return PoseTopics(pose, tf, world, camera, depth_camera, tracked, static)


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
            "is no PoseStamped, TransformStamped or Odometry topic. "
            "Pass --camera-frame or --trajectory. " + bag.listing()
        )
    topic = one_topic(bag, "pose", candidates, options.pose_topic)
    if (message := bag.first(topic)) is None:
        raise InputError(f"{bag.path} has no readable message on {topic}")
    return topic, from_pose(message)


def _fixed(tree: TransformHistory, parent: str, child: str) -> Transform | None:
    """One static transform in place of those between two frames, if nothing there moves."""
    with suppress(TransformError, InputError):
        if not tree.moves(parent, child):
            placement = placement_of(tree.lookup(parent, child, None))
            return Transform(0, parent, child, *placement, static=True)
    return None


def _mount(tree: TransformHistory, tracked: str, camera: str) -> Transform:
    if fixed := _fixed(tree, tracked, camera):
        return fixed._replace(parent=POSE_TOPIC_FRAME)
    raise InputError(
        f"the poses track {tracked!r}, but tf does not fix the camera {camera!r} to that. If they "
        f"are the same, pass --pose-frame {shlex.quote(camera)}, and --camera-axes body if its x "
        "axis points forward"
    )


def _tf_topics(bag: Bag, image: str) -> list[str]:
    """With a tree for each robot, those of the camera's namespace."""
    topics = bag.named(*TF_TYPES)
    ours = [name for name in topics if image.startswith(name.rpartition("/")[0] + "/")]
    moving = [name for name in topics if not is_static(name)]
    return sorted({*ours, *moving}) if len(moving) == 1 else ours or topics
