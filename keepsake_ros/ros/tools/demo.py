"""The demo's ROS side: start the real node, feed it a camera, and query it."""

from collections.abc import Iterable
from typing import Any

from keepsake_ros.demo.outcome import Outcome, View
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import Message
from keepsake_ros.msg import Query
from keepsake_ros.ros.convert import pose_message, poses_from
from keepsake_ros.ros.player import Player
from keepsake_ros.ros.status import raise_for
from keepsake_ros.ros.tools.private_graph import NODE, PrivateGraph
from keepsake_ros.srv import GetKeyframes, Retrieve


def run_demo(
    messages: Iterable[Message], targets: Floats, parameters: dict[str, object]
) -> Outcome:
    """Plays the messages to a node with these parameters, and asks it about (N,4,4) targets."""
    with PrivateGraph("camera") as graph:
        graph.start(NODE, parameters)
        player = Player(graph.node)
        graph.wait(lambda: player.is_heard)
        graph.readings()
        player.play(messages)
        while (readings := graph.readings())["frames_pending"] != "0":
            pass

        stored = _call(graph, GetKeyframes, "keepsake/get_keyframes", GetKeyframes.Request())
        query = Query(poses=[pose_message(pose) for pose in targets], omit_images=True)
        answer = _call(
            graph, Retrieve, "keepsake/retrieve", Retrieve.Request(query=query)
        ).retrieval
    for status in (stored.status, answer.status):
        raise_for(status)
    views = {
        keyframe.id: View(poses_from([keyframe.pose])[0], open_raw(keyframe.image).decode())
        for keyframe in stored.keyframes
    }
    hits = [
        (id, score) if id in views else None
        for id, score in zip(answer.ids, answer.scores, strict=True)
    ]
    return Outcome(views, hits, readings)


def _call(graph: PrivateGraph, service_type: Any, name: str, request: Any) -> Any:
    client = graph.node.create_client(service_type, name)
    graph.wait(client.service_is_ready)
    reply = client.call_async(request)
    graph.wait(reply.done)
    return reply.result()
