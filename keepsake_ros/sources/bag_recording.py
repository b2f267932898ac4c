"""A bag's chosen topics as the intake's messages."""

import shlex
from collections.abc import Iterator
from typing import Any

from keepsake_ros.errors import InputError
from keepsake_ros.intake.calibration import from_camera_info
from keepsake_ros.intake.depth_images import MILLIMETRES, from_depth
from keepsake_ros.intake.image_stream import ImageStream
from keepsake_ros.intake.messages import (
    CameraImage,
    CorrectedPath,
    DepthCalibration,
    Message,
    from_pose,
    from_tf,
)
from keepsake_ros.intake.poses import POSE_TOPIC_FRAME
from keepsake_ros.intake.slam.graphs import GRAPH_TYPES, is_slam_topic
from keepsake_ros.sources.bag import Bag
from keepsake_ros.sources.camera_topics import choose_camera_topics
from keepsake_ros.sources.pose_topics import choose_pose_topics
from keepsake_ros.sources.recording import Recording, SourceOptions, with_poses
from keepsake_ros.sources.survey import is_static
from keepsake_ros.sources.trajectory import read_trajectory


def open_bag(bag: Bag, options: SourceOptions) -> Recording:
    reader = _Reader(bag, options)
    camera, poses = reader.camera, reader.poses
    if options.path_topic not in (None, *bag.named(*GRAPH_TYPES)):
        raise InputError(
            f"{options.path_topic} is not a Path, a MarkerArray or a PoseArray in {bag.path}. "
            + bag.listing()
        )
    if not options.path_topic and (graphs := [*filter(is_slam_topic, bag.named(*GRAPH_TYPES))]):
        bag.notes.append(
            f"to follow loop closures, replay with --path-topic {shlex.quote(graphs[0])} and "
            "--path-frame"
        )
    trajectory = read_trajectory(options.trajectory, options) if options.trajectory else None
    if trajectory:
        bag.notes.extend(trajectory.notes)
    pose_source = options.trajectory or poses.pose or "tf"
    if poses.tracked == poses.camera_frame:
        pose_source = f"{pose_source} (taken as the camera's own; see --pose-frame)"
    bag.notes.append(
        f"images from {camera.image}, intrinsics from {camera.camera_info or 'no topic'}, "
        f"poses from {pose_source}, in the world frame {poses.world_frame!r}"
    )
    if camera.depth:
        intrinsics = camera.depth_camera_info and f", with {camera.depth_camera_info}"
        bag.notes.append(f"depth from {camera.depth}{intrinsics or ''} (see --no-depth)")

    def messages() -> Iterator[Message]:
        if trajectory is None or poses.tracked is None:
            return reader.messages()
        transforms = trajectory.transforms(poses.world_frame, poses.tracked)
        return with_poses(reader.messages(), transforms)

    pose_file = None
    if trajectory and poses.tracked:
        pose_file = trajectory.pose_file._replace(frame=poses.tracked)
    return Recording(
        poses.world_frame,
        messages,
        bag.count(camera.image),
        bag.files + (trajectory.files if trajectory else []),
        notes=bag.notes,
        has_depth=camera.depth is not None,
        pose_file=pose_file,
    )


class _Reader:
    def __init__(self, bag: Bag, options: SourceOptions) -> None:
        self._bag = bag
        self._options = options
        self.camera = choose_camera_topics(bag, options)
        self.poses = choose_pose_topics(bag, self.camera, options)

    def messages(self) -> Iterator[Message]:
        camera, poses, options = self.camera, self.poses, self._options
        infos = [camera.depth_camera_info, None if options.intrinsics else camera.camera_info]
        if options.intrinsics:
            yield options.intrinsics
        # A CameraInfo that is published once may have been recorded late.
        for topic in filter(None, infos):
            if first := self._bag.first(topic):
                yield from self._converted(topic, first)
        yield from (transform for transform in poses.static if transform.child != poses.tracked)

        topics = [camera.image, camera.depth, *infos, *poses.tf, poses.pose, options.path_topic]
        stream = ImageStream()
        for topic, message in self._bag.read(set(filter(None, topics))):
            if topic == camera.image:
                yield from self._in_camera_frame(stream.images_in(message))
            elif not isinstance(message, InputError):
                yield from self._converted(topic, message)
            elif (note := f"some messages on {topic} are malformed") not in self._bag.notes:
                self._bag.notes.append(note)
        yield from self._in_camera_frame(stream.finish())

    def _in_camera_frame(self, images: list[CameraImage]) -> list[CameraImage]:
        return [image._replace(frame_id=self.poses.camera_frame) for image in images]

    def _converted(self, topic: str, message: Any) -> Iterator[Message]:
        camera, poses = self.camera, self.poses
        if topic == camera.depth:
            depth = from_depth(message, self._options.depth_scale or MILLIMETRES)
            yield depth._replace(frame_id=poses.depth_frame)
        elif topic == camera.camera_info:
            yield from_camera_info(message, camera.image)
        elif topic == camera.depth_camera_info:
            yield DepthCalibration(from_camera_info(message, camera.depth or ""))
        elif topic == self._options.path_topic:
            yield CorrectedPath(message)
        elif topic == poses.pose and poses.tracked:
            pose = from_pose(message)
            yield pose._replace(parent=pose.parent or poses.world_frame, child=poses.tracked)
        else:
            # tf must not move the frame that the pose topic or the trajectory file does.
            replaced = poses.camera_frame if poses.tracked == POSE_TOPIC_FRAME else poses.tracked
            transforms = (from_tf(each, static=is_static(topic)) for each in message.transforms)
            yield from (transform for transform in transforms if transform.child != replaced)
