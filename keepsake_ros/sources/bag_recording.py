"""A bag's chosen topics as the intake's messages."""

from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from keepsake_ros.errors import InputError
from keepsake_ros.intake.calibration import from_camera_info
from keepsake_ros.intake.images import from_image
from keepsake_ros.intake.messages import CameraImage, CorrectedPath, Message, from_pose, from_tf
from keepsake_ros.intake.poses import POSE_TOPIC_FRAME
from keepsake_ros.sources.bag import Bag
from keepsake_ros.sources.recording import Recording, SourceOptions, with_poses
from keepsake_ros.sources.survey import is_static
from keepsake_ros.sources.topics import Choice, choose
from keepsake_ros.sources.trajectory import read_trajectory


def open_bag(bag: Bag, options: SourceOptions) -> Recording:
    choice = choose(bag, options)
    if options.path_topic not in (None, *bag.named("nav_msgs/msg/Path")):
        raise InputError(
            f"{options.path_topic} is not a nav_msgs/Path in {bag.path}. {bag.listing()}"
        )
    trajectory = read_trajectory(options.trajectory, options) if options.trajectory else None
    poses = options.trajectory or choice.pose or "tf"
    if choice.tracked == choice.camera_frame:
        poses = f"{poses} (taken as the camera's own; see --pose-frame)"
    bag.notes.append(
        f"images from {choice.image}, intrinsics from {choice.camera_info or 'no topic'}, "
        f"poses from {poses}, in the world frame {choice.world_frame!r}"
    )

    def messages() -> Iterator[Message]:
        recorded = _messages(bag, choice, options)
        if trajectory is None or choice.tracked is None:
            return recorded
        return with_poses(recorded, trajectory.transforms(choice.world_frame, choice.tracked))

    files = bag.files + (trajectory.files if trajectory else [])
    return Recording(choice.world_frame, messages, bag.count(choice.image), files, notes=bag.notes)


def _messages(bag: Bag, choice: Choice, options: SourceOptions) -> Iterator[Message]:
    info = None if options.intrinsics else choice.camera_info
    # A CameraInfo that is published once may have been recorded late.
    if camera := options.intrinsics or (info and (m := bag.first(info)) and from_camera_info(m)):
        yield camera
    yield from (transform for transform in choice.static if transform.child != choice.tracked)
    stamp_ns = 0
    moved_by_us = choice.camera_frame if choice.tracked == POSE_TOPIC_FRAME else choice.tracked
    for topic, message in bag.read(
        {choice.image, *choice.tf, *filter(None, (info, choice.pose, options.path_topic))}
    ):
        if isinstance(message, InputError):
            if topic == choice.image:
                yield CameraImage(stamp_ns, choice.camera_frame, partial(_raise, message))
            elif (note := f"some messages on {topic} are malformed") not in bag.notes:
                bag.notes.append(note)
        elif topic == choice.image:
            image = from_image(message)._replace(frame_id=choice.camera_frame)
            stamp_ns = image.stamp_ns
            yield image
        elif topic == options.path_topic:
            yield CorrectedPath(message)
        elif topic == info:
            yield from_camera_info(message)
        elif topic == choice.pose and choice.tracked:
            pose = from_pose(message)
            yield pose._replace(parent=pose.parent or choice.world_frame, child=choice.tracked)
        else:
            transforms = (from_tf(each, static=is_static(topic)) for each in message.transforms)
            yield from (transform for transform in transforms if transform.child != moved_by_us)


def _raise(error: Exception) -> NoReturn:
    raise error
