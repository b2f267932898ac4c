"""The demo's ROS side: start the real node, feed it a camera, and query it."""

import json
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray

from keepsake_ros.demo.outcome import Outcome, View
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.geometry import Floats
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import Message
from keepsake_ros.ros import qos
from keepsake_ros.ros.context import ros_context
from keepsake_ros.ros.convert import pose_message, poses_from
from keepsake_ros.ros.player import Player
from keepsake_ros.ros.transport import keep_discovery_local
from keepsake_ros.srv import GetKeyframes, Retrieve

# Long enough to download the encoder on a slow line.
_PATIENCE = 900.0


def run_demo(
    messages: Iterable[Message], targets: Floats, parameters: dict[str, object]
) -> Outcome:
    with _graph(parameters) as (node, wait):
        readings: dict[str, str] = {}

        def on_diagnostics(message: Any) -> None:
            readings.update((pair.key, pair.value) for pair in message.status[0].values)

        def call(service: Any, name: str, request: Any) -> Any:
            client = node.create_client(service, name)
            wait(client.service_is_ready)
            reply = client.call_async(request)
            wait(reply.done)
            return reply.result()

        player = Player(node)
        node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, qos.LATEST)
        wait(lambda: player.is_heard and bool(readings))
        player.play(messages)
        # The reading that is already waiting may be from before the last frame.
        for _ in range(2):
            readings.clear()
            wait(lambda: bool(readings))
        wait(lambda: readings["frames_pending"] == "0")

        stored = call(GetKeyframes, "keepsake/get_keyframes", GetKeyframes.Request())
        request = Retrieve.Request()
        request.query.poses = [pose_message(pose) for pose in targets]
        request.query.held_instance = stored.instance
        request.query.held_ids = [keyframe.id for keyframe in stored.keyframes]
        answer = call(Retrieve, "keepsake/retrieve", request).retrieval
    if answer.status.code:
        raise KeepsakeError(f"the node refused the demo's query: {answer.status.message}")
    views = {
        k.id: View(poses_from([k.pose])[0], open_raw(k.image).decode()) for k in stored.keyframes
    }
    hits = [
        (id, score) if id in views else None
        for id, score in zip(answer.ids, answer.scores, strict=True)
    ]
    return Outcome(views, hits, readings)


@contextmanager
def _graph(
    parameters: dict[str, object],
) -> Iterator[tuple[Any, Callable[[Callable[[], bool]], None]]]:
    """A client node and a running memory, on topics that no real robot listens to."""
    keep_discovery_local()
    namespace = f"/keepsake_demo_{uuid.uuid4().hex[:8]}"
    arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    for topic in ("/tf", "/tf_static", "/clock", "/diagnostics"):
        arguments += ["-r", f"{topic}:={namespace}{topic}"]
    command = [sys.executable, "-m", "keepsake_ros.cli.node", *arguments, *_as_flags(parameters)]

    def wait(condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if memory.poll() is not None or time.monotonic() > deadline:
                raise KeepsakeError("the node stopped or did not answer: its log is above")
            rclpy.spin_once(node, timeout_sec=0.05)

    with ros_context(arguments, receives_camera=False):
        node = rclpy.create_node("camera")
        with subprocess.Popen(command, stdout=sys.stderr) as memory:
            try:
                yield node, wait
            finally:
                memory.terminate()


def _as_flags(parameters: dict[str, object]) -> Iterator[str]:
    for name, value in parameters.items():
        yield from ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")
