"""The demo's ROS side: start the real node, feed it a camera, and query it."""

from collections.abc import Iterable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from keepsake_ros.demo.outcome import Outcome, View
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import Message
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import pose_message, poses_from
from keepsake_ros.ros.player import Player
from keepsake_ros.ros.tools.private_graph import NODE, PrivateGraph
from keepsake_ros.srv import GetKeyframes, Retrieve


def run_demo(
    messages: Iterable[Message], targets: Floats, parameters: dict[str, object]
) -> Outcome:
    with PrivateGraph("camera") as graph:
        graph.start(NODE, parameters)
        node, wait = graph.node, graph.wait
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
