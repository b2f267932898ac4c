"""All the node's cameras, and the poses that they share."""

from concurrent.futures import Future
from functools import partial
from typing import Any

from tf2_msgs.msg import TFMessage

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import InputError
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.image_check.live import LiveCheck
from keepsake_ros.intake.messages import from_tf
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.queues import QueuedMemory
from keepsake_ros.intake.slam.follower import Edit, Follower
from keepsake_ros.ros import qos
from keepsake_ros.ros.memory_node.camera_input import CameraInput
from keepsake_ros.ros.memory_node.slam_input import SlamInput
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.updates import Updates
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.settings.node import NodeSettings

_NO_DEPTH = "none"


class Cameras:
    def __init__(
        self,
        resources: RosResources,
        memory: QueuedMemory,
        state: NodeState,
        updates: Updates,
        frame_counts: FrameCounts,
    ) -> None:
        self._memory = memory
        self._state = state
        self._updates = updates
        self._frame_counts = frame_counts
        self.poses = PoseSource(state.settings)
        self._depth_topics = _depth_topics(state.settings)
        self.intakes = {
            topic: CameraIntake(
                self.poses, frame_counts, partial(self._on_chunk, topic), is_first=topic == "image"
            )
            for topic in self._depth_topics
        }
        self._checks = {
            topic: LiveCheck(memory, self.poses, intake, frame_counts.report)
            for topic, intake in self.intakes.items()
        }
        self.intakes["image"].on_reset = self._on_new_world
        self._inputs: list[CameraInput] = []
        self._correcting: Future[Change] | None = None
        self._follower = Follower(
            self.poses, list(self.intakes.values()), memory, self._correct, frame_counts.report
        )
        resources.subscribe(TFMessage, "/tf", qos.POSES, lambda tf: self._on_tf(tf, static=False))
        resources.subscribe(
            TFMessage, "/tf_static", qos.TF_STATIC, lambda tf: self._on_tf(tf, static=True)
        )
        SlamInput(resources, self._follower, self._may_correct, frame_counts.report)

    def subscribe(self, resources: RosResources) -> None:
        self._inputs = [
            CameraInput(
                resources,
                topic,
                self._depth_topics[topic],
                self._state,
                intake,
                self.poses,
                self._frame_counts,
                self._follower.add_transform,
            )
            for topic, intake in self.intakes.items()
        ]

    def has_publisher(self) -> bool:
        return any(camera.has_publisher for camera in self._inputs)

    def flush(self) -> None:
        for intake in self.intakes.values():
            intake.flush(await_poses=self._state.takes_frames)

    def before_edit(self) -> None:
        """An edit may remove the view that a parked camera's gate still compares with."""
        self.flush()
        self._look_anew()

    def _look_anew(self) -> None:
        for intake in self.intakes.values():
            intake.look_anew()

    def _on_chunk(self, topic: str, chunk: list[PosedFrame]) -> None:
        self._follower.place(chunk)
        nbytes = sum(frame.nbytes for frame in chunk)
        remember = partial(self._checks[topic].remember, chunk)
        update = self._updates.submit(len(chunk), nbytes, remember)
        update.add_done_callback(self._after_chunk)

    def _after_chunk(self, update: Future[Change]) -> None:
        if update.cancelled() or update.exception():
            self._look_anew()

    def _on_new_world(self) -> None:
        self.before_edit()
        if not self._state.settings.query_only:
            self._updates.edit_unasked("failed", self._memory.reset, step="clock_jump")

    def _on_tf(self, message: Any, *, static: bool) -> None:
        for stamped in message.transforms:
            transform = from_tf(stamped, static=static)
            self.poses.add_transform(transform, self._frame_counts.report)
            self._follower.add_transform(transform)
        for intake in self.intakes.values():
            intake.poll()

    def _may_correct(self) -> bool:
        """One correction waits at a time: by its turn, a newer graph has replaced those between."""
        is_waiting = self._correcting is not None and not self._correcting.done()
        return self._state.active and not self._state.settings.query_only and not is_waiting

    def _correct(self, edit: Edit) -> None:
        self._correcting = self._updates.edit_unasked("path", edit)


def _depth_topics(settings: NodeSettings) -> dict[str, str | None]:
    """By image topic."""
    images = settings.more_images.replace(",", " ").split()
    depths = settings.more_depths.replace(",", " ").split() or [_NO_DEPTH] * len(images)
    if len(depths) != len(images):
        raise InputError(
            f"more_depths names {len(depths)} topics for the {len(images)} of more_images: "
            f"give one for each, or {_NO_DEPTH}"
        )
    topics: dict[str, str | None] = {"image": "depth"}
    for image, depth in zip(images, depths, strict=True):
        topics[image] = None if depth.lower() == _NO_DEPTH else depth
    return topics
