"""All the node's cameras, and the poses that they share."""

from concurrent.futures import Future
from functools import partial
from typing import Any

from nav_msgs.msg import Path
from tf2_msgs.msg import TFMessage

from keepsake_ros.bank.change import Change
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.chunker import PosedFrame, remember
from keepsake_ros.intake.corrections import correction_from
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.messages import from_tf
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.memory.memory import Memory
from keepsake_ros.ros import qos
from keepsake_ros.ros.memory_node.camera_input import CameraInput
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.updates import Updates
from keepsake_ros.ros.resources import RosResources


class Cameras:
    def __init__(
        self,
        resources: RosResources,
        memory: Memory,
        state: NodeState,
        updates: Updates,
        frame_counts: FrameCounts,
    ) -> None:
        self._memory, self._state, self._updates, self._frame_counts = (
            memory,
            state,
            updates,
            frame_counts,
        )
        self.poses = PoseSource(state.settings)
        self.intakes = {
            topic: CameraIntake(self.poses, frame_counts, self._on_chunk, is_first=topic == "image")
            for topic in ["image", *state.settings.more_images.replace(",", " ").split()]
        }
        self.intakes["image"].on_reset = self._on_new_world
        self._inputs: list[CameraInput] = []
        self._correcting: Future[Change] | None = None
        resources.subscribe(TFMessage, "/tf", qos.POSES, lambda tf: self._on_tf(tf, static=False))
        resources.subscribe(
            TFMessage, "/tf_static", qos.TF_STATIC, lambda tf: self._on_tf(tf, static=True)
        )
        resources.subscribe(Path, "corrected_path", qos.LATEST, self._on_path)

    def subscribe(self, resources: RosResources) -> None:
        self._inputs = [
            CameraInput(resources, topic, self._state, intake, self.poses, self._frame_counts)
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

    def _on_chunk(self, chunk: list[PosedFrame]) -> None:
        nbytes = sum(frame.pixels.nbytes for frame in chunk)
        update = self._updates.submit(len(chunk), nbytes, partial(remember, self._memory, chunk))
        update.add_done_callback(self._after_chunk)

    def _after_chunk(self, update: Future[Change]) -> None:
        if update.cancelled() or update.exception():
            self._look_anew()

    def _on_new_world(self) -> None:
        self.before_edit()
        if not self._state.settings.query_only:
            self._updates.edit_unasked("failed", self._memory.reset)

    def _on_tf(self, message: Any, *, static: bool) -> None:
        for stamped in message.transforms:
            self.poses.add_transform(from_tf(stamped, static=static), self._frame_counts.report)
        for intake in self.intakes.values():
            intake.poll()

    def _on_path(self, message: Any) -> None:
        if not self._state.active or self._state.settings.query_only:
            return
        if correction := correction_from(message, self.poses, self._frame_counts.report):
            self.flush()
            # A newer trajectory makes one that is still waiting pointless.
            if self._correcting:
                self._correcting.cancel()
            self._correcting = self._updates.edit_unasked("path", partial(correction, self._memory))
