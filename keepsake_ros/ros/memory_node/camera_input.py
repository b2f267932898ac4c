"""Subscribes to one camera and feeds the intake."""

from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from keepsake_ros.errors import InputError
from keepsake_ros.intake.calibration import from_camera_info
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.images import from_image
from keepsake_ros.intake.messages import from_pose
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.ros import qos
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.subscription import MatchedSubscription
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.topics import camera_info_topic
from keepsake_ros.ros.transport import loss_advice

_TICK = 0.1
_SILENCE = 5.0


class CameraInput:
    def __init__(
        self,
        resources: RosResources,
        topic: str,
        state: NodeState,
        intake: CameraIntake,
        poses: PoseSource,
        frame_counts: FrameCounts,
    ) -> None:
        self._state, settings = state, state.settings
        self._settings, self._intake, self._poses, self._frame_counts = (
            settings,
            intake,
            poses,
            frame_counts,
        )
        follow = partial(MatchedSubscription, resources.node)
        self._info = follow(
            camera_info_topic(resources.node, topic),
            [CameraInfo],
            qos.CAMERA_INFO,
            self._on_camera_info,
        )
        self._image = follow(
            topic, [Image, CompressedImage], qos.IMAGES, self._on_image, self._on_loss
        )
        # Ticks without a message. Unlike seconds, they do not pass while the process is held up.
        self._quiet = {self._image: 0}
        if settings.pose_source == "topic" and topic == "image":
            types = [PoseStamped, Odometry, PoseWithCovarianceStamped]
            self._pose = follow("pose", types, qos.POSES, self._on_pose)
            self._quiet[self._pose] = 0
            poses.expect_pose_topic()
        resources.callback(intake.flush)
        for subscription in (self._info, *self._quiet):
            resources.callback(subscription.close)
        resources.every(_TICK, self._tick)

    @property
    def has_publisher(self) -> bool:
        # It may have appeared since the last tick.
        if not self._image.had_publisher and self._state.active:
            self._image.refresh()
        return self._image.had_publisher

    def _on_loss(self, event: Any) -> None:
        # Fast DDS's count overflows for fragmented messages, so it is not passed on.
        self._frame_counts.report("transport", f"images are lost on the way. {loss_advice()}")

    def _on_image(self, message: Any) -> None:
        self._quiet[self._image] = 0
        if self._state.takes_frames:
            self._intake.add_image(from_image(message))
        else:
            self._frame_counts.received += 1
            self._frame_counts.drop("paused")

    def _on_camera_info(self, message: Any) -> None:
        self._intake.add_calibration(from_camera_info(message))

    def _on_pose(self, message: Any) -> None:
        self._quiet[self._pose] = 0
        try:
            self._poses.add_pose(from_pose(message))
        except InputError as error:
            self._frame_counts.report("bad_pose", str(error))
        self._intake.poll()

    def _tick(self) -> None:
        self._info.refresh()
        for subscription in self._quiet:
            subscription.refresh()
            self._quiet[subscription] += 1
        stalled_for = (self._quiet[self._image] - 1) * _TICK
        if stalled_for >= self._settings.stall_timeout:
            self._intake.flush(await_poses=stalled_for < self._settings.pose_timeout)
        for subscription, ticks in self._quiet.items():
            if ticks % round(_SILENCE / _TICK) == 0:
                self._report_silence(subscription, ticks * _TICK)

    def _report_silence(self, subscription: MatchedSubscription, seconds: float) -> None:
        cause = subscription.why_silent()
        is_image = subscription is self._image
        if is_image and subscription.is_best_effort:
            cause += f". {loss_advice()}"
        self._frame_counts.report(
            "no_images" if is_image else "no_poses",
            f"nothing has arrived on {subscription.name} for {seconds:.0f} s: {cause}",
        )
