"""The simulator as a node: a camera with depth, tf and a clock, free-running or in lockstep."""

from collections import deque
from typing import Any

from sensor_msgs.msg import Image

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.frames import Frames
from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import CameraImage, LazyImage, Transform
from keepsake_ros.ros import qos
from keepsake_ros.ros.context import ros_context, spin_until_interrupted
from keepsake_ros.ros.convert import chunk_message
from keepsake_ros.ros.parameters import node_with_settings
from keepsake_ros.ros.player import Player, depth_message
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.status import answering
from keepsake_ros.rotations import placement_of
from keepsake_ros.simulation.settings import RATE, SimulatorNodeSettings
from keepsake_ros.simulation.simulator import BYTES_PER_PIXEL, Simulator, View
from keepsake_ros.srv import Step

CAMERA_FRAME = "camera_optical"
_MOST_BYTES_PER_STEP = 1 << 30
# Free-running, the camera waits this long to be found by those who listen.
_DISCOVERY_SECONDS = 3.0


class SimulatorNode:
    def __init__(self, node: Any, settings: SimulatorNodeSettings, simulator: Simulator) -> None:
        self._node, self._settings, self._simulator = node, settings, simulator
        period = settings.every / RATE / settings.speed
        # The next frame's number. It is negative while the camera waits.
        self._next = 0 if settings.lockstep else -round(_DISCOVERY_SECONDS / period)
        # The newest frames that no step has taken yet, with their numbers.
        self._untaken: deque[tuple[int, View]] = deque(maxlen=1)
        self._player = Player(node)
        self._player.publish(simulator.camera)
        resources = RosResources(node)
        self._depth = resources.publisher(Image, "depth", qos.IMAGES)
        resources.serve(Step, "~/step", answering(self._step))
        if not settings.lockstep:
            resources.every(period, self._advance)

    def _step(self, request: Any, reply: Any) -> None:
        simulator, count = self._simulator, request.frames
        most = _MOST_BYTES_PER_STEP // (
            BYTES_PER_PIXEL * simulator.camera.width * simulator.camera.height
        )
        if not 1 <= count <= most:
            raise InputError(f"a step takes 1 to {most} frames of this size, not {count}")
        self._untaken = deque(self._untaken, maxlen=count)
        if self._settings.lockstep:
            for _ in range(count):
                self._advance()
        reply.finished = self._next >= len(simulator.poses)
        if self._untaken and (reply.finished or len(self._untaken) == count):
            reply.chunk = self._take_chunk()

    def _take_chunk(self) -> Any:
        frames = [frame for frame, _ in self._untaken]
        views = [view for _, view in self._untaken]
        self._untaken.clear()
        checked = Frames.checked(
            self._simulator.poses[frames],
            [view.image for view in views],
            self._simulator.camera,
            self._simulator.stamps[frames],
            tensors={DEPTH: [view.depth for view in views]},
        )
        chunk = chunk_message(checked)
        chunk.header.frame_id = self._settings.world_frame
        return chunk

    def _advance(self) -> None:
        simulator, frame = self._simulator, self._next
        self._next += 1
        if not 0 <= frame < len(simulator.poses):
            return
        view, stamp_ns = simulator.view(frame), int(simulator.stamps[frame])
        self._untaken.append((frame, view))
        self._player.set_clock(stamp_ns)
        placement = placement_of(simulator.poses[frame])
        self._player.publish(
            Transform(stamp_ns, self._settings.world_frame, CAMERA_FRAME, *placement)
        )
        image = LazyImage(simulator.camera.width, simulator.camera.height, lambda: view.image)
        if self._player.is_camera_heard:
            self._player.publish(CameraImage(stamp_ns, CAMERA_FRAME, lambda: image))
        if self._depth.get_subscription_count():
            self._depth.publish(depth_message(view.depth, stamp_ns, CAMERA_FRAME))
        if self._next == len(simulator.poses):
            self._node.get_logger().info(f"the path has ended, after {self._next} frames")


def run(arguments: list[str]) -> int:
    with ros_context(arguments, receives_camera=False):
        node, settings = node_with_settings("simulator", SimulatorNodeSettings)
        with Simulator(settings) as simulator:
            SimulatorNode(node, settings, simulator)
            node.get_logger().info(f"{len(simulator.poses)} frames along {settings.path}")
            spin_until_interrupted(node)
    return 0
