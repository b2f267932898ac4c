"""Subscribes to one camera and feeds the intake."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from keepsake_ros.errors import InputError
from keepsake_ros.intake.calibration import from_camera_info
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.depth_images import from_depth
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.image_stream import VIDEO_TYPES, ImageStream
from keepsake_ros.intake.messages import Transform, from_pose
from keepsake_ros.intake.poses import POSE_TOPIC_FRAME, PoseSource
from keepsake_ros.ros import qos
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.subscription import MatchedSubscription
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.topics import camera_info_topic, depth_info_topic, is_remapped
from keepsake_ros.ros.transport import expects_losses, loss_advice

_TICK = 0.1
_SILENCE = 5.0
_IMAGE_TYPES = (Image, CompressedImage)
_POSE_TYPES = (PoseStamped, Odometry, PoseWithCovarianceStamped, TransformStamped)


class CameraInput:
    def __init__(
        self,
        resources: RosResources,
        topic: str,
        depth_topic: str | None,
        state: NodeState,
        intake: CameraIntake,
        poses: PoseSource,
        frame_counts: FrameCounts,
        on_pose: Callable[[Transform], None],
    ) -> None:
        self._state = state
        self._intake = intake
        self._poses = poses
        self._frame_counts = frame_counts
        self._after_pose = on_pose
        self._resources = resources
        self._stream = ImageStream()
        self._subscriptions: list[MatchedSubscription] = []
        self._seen_as_best_effort: set[MatchedSubscription] = set()
        resources.callback(intake.flush)

        node = resources.node
        self._follow(
            camera_info_topic(node, topic), [CameraInfo], qos.CAMERA_INFO, self._on_camera_info
        )
        types = [*_IMAGE_TYPES, *_installed_video_types()]
        self._image = self._follow(topic, types, qos.IMAGES, self._on_image, self._on_loss)
        # Ticks without a message. Unlike seconds, they do not pass while the process is held up.
        self._quiet = {self._image: 0}
        self._depth = self._depth_info = None
        if depth_topic:
            self._depth = self._follow(depth_topic, _IMAGE_TYPES, qos.IMAGES, self._on_depth)
            # Few cameras have depth, so its absence is a fault only if a topic was named for it.
            if depth_topic != "depth" or is_remapped(node, "depth"):
                self._quiet[self._depth] = 0
        if depth_topic and (info_topic := depth_info_topic(node, topic, depth_topic)):
            self._depth_info = self._follow(
                info_topic, [CameraInfo], qos.CAMERA_INFO, self._on_depth_info
            )
        if state.settings.pose_source == "topic" and topic == "image":
            self._pose = self._follow("pose", _POSE_TYPES, qos.POSES, self._on_pose)
            self._quiet[self._pose] = 0
            poses.expect_pose_topic(self._pose.name)
        self._refresh()
        resources.every(_TICK, self._tick)

    @property
    def has_publisher(self) -> bool:
        # It may have appeared since the last tick.
        if not self._image.had_publisher and self._state.active:
            self._image.refresh()
        return self._image.had_publisher

    def _follow(
        self,
        topic: str,
        types: Sequence[Any],
        wanted: Any,
        callback: Callable[[Any], None],
        on_loss: Callable[[int | None], None] | None = None,
    ) -> MatchedSubscription:
        node = self._resources.node
        subscription = MatchedSubscription(node, topic, types, wanted, callback, on_loss)
        self._resources.callback(subscription.close)
        self._subscriptions.append(subscription)
        return subscription

    def _on_loss(self, count: int | None) -> None:
        if self._image.is_best_effort:
            cause = f"images are lost on the way. {loss_advice()}"
        else:
            cause = "images are lost on the way: they come faster than the node or the link takes"
        self._frame_counts.report("transport", cause)
        if count:
            self._frame_counts.received += count
            self._frame_counts.drop("lost", frames=count)

    def _on_image(self, message: Any) -> None:
        self._quiet[self._image] = 0
        # A video is decoded even while paused, since each packet builds on those before it.
        for image in self._stream.images_in(message):
            if self._state.takes_frames:
                self._intake.add_image(image)
            else:
                self._frame_counts.received += 1
                self._frame_counts.drop("paused")

    def _on_camera_info(self, message: Any) -> None:
        self._intake.add_calibration(from_camera_info(message, self._image.name))

    def _on_depth(self, message: Any) -> None:
        if self._depth in self._quiet:
            self._quiet[self._depth] = 0
        if self._state.takes_frames:
            self._intake.add_depth(from_depth(message))

    def _on_depth_info(self, message: Any) -> None:
        assert self._depth is not None
        self._intake.add_depth_calibration(from_camera_info(message, self._depth.name))

    def _on_pose(self, message: Any) -> None:
        self._quiet[self._pose] = 0
        try:
            pose = from_pose(message)
            self._poses.add_pose(pose)
            self._after_pose(pose._replace(child=POSE_TOPIC_FRAME))
        except InputError as error:
            self._frame_counts.report("bad_pose", str(error))
        self._intake.poll()

    def _refresh(self) -> None:
        for subscription in self._subscriptions:
            subscription.refresh()
            if subscription.is_best_effort and subscription.message_type is Image:
                self._name_the_cure(subscription)
        if self._depth and self._depth.had_publisher:
            self._intake.depth.expects_images = True
        if self._depth_info and self._depth_info.had_publisher:
            self._intake.depth.expects_calibration = True

    def _name_the_cure(self, subscription: MatchedSubscription) -> None:
        """Once, and not as a fault: small images, or a camera that has the cure, lose nothing."""
        if subscription in self._seen_as_best_effort:
            return
        self._seen_as_best_effort.add(subscription)
        if expects_losses():
            log = self._resources.node.get_logger()
            log.warning(f"{subscription.name} is published as best effort. {loss_advice()}")

    def _tick(self) -> None:
        self._refresh()
        for subscription in self._quiet:
            self._quiet[subscription] += 1
        settings = self._state.settings
        stalled_for = (self._quiet[self._image] - 1) * _TICK
        if stalled_for >= settings.stall_timeout:
            self._intake.flush(await_poses=stalled_for < settings.pose_timeout)
        for subscription, ticks in self._quiet.items():
            if ticks % round(_SILENCE / _TICK) == 0:
                self._report_silence(subscription, ticks * _TICK)

    def _report_silence(self, subscription: MatchedSubscription, seconds: float) -> None:
        kinds = {self._image: "no_images", self._depth: "no_depth"}
        cause = subscription.why_silent()
        if subscription in kinds and subscription.is_best_effort:
            cause += f". {loss_advice()}"
        self._frame_counts.report(
            kinds.get(subscription, "no_poses"),
            f"nothing has arrived on {subscription.name} for {seconds:.0f} s: {cause}",
        )


def _installed_video_types() -> list[Any]:
    """Their packages are no dependencies of ours, and come with the camera's transport."""
    types = []
    for name in VIDEO_TYPES:
        package, _, message = name.split("/")
        with suppress(ImportError, AttributeError):
            types.append(getattr(importlib.import_module(f"{package}.msg"), message))
    return types
