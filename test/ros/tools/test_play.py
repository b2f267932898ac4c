import subprocess

import numpy as np
import pytest
from bags import FRAMES, PIXELS, START, STEP, Messages, robot, shifted
from geometry_msgs.msg import PoseArray
from mcap.reader import make_reader
from rclpy.serialization import deserialize_message
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from support import KEEPSAKE

from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.msg import KeyframeSet, MemoryEvent
from keepsake_ros.ros import qos


@pytest.mark.parametrize(
    ("messages", "world", "policy"),
    [
        (robot, "odom", "kcenter"),
        (
            lambda: (
                Messages().images().info().mount().mount("imu", shifted(2)).poses("/vio", "imu")
            ),
            "world",
            "mce",
        ),
    ],
)
def test_a_played_bag_gives_the_node_the_bank_that_replay_gives(
    graph, keepsake, tmp_path, messages, world, policy
):
    bag = messages().write(tmp_path / "run")
    graph.arguments += ["-r", "image:=front/image_raw"]
    graph.start(world_frame=world, use_sim_time=True, policy=policy, budget=5)
    ticks = graph.listen(Clock, "/clock", qos.POSES)
    subprocess.run(
        [*KEEPSAKE, "play", bag, "--wait", "60", "--speed", "0.4", *graph.arguments],
        check=True,
        timeout=90,
    )
    assert graph.drops_after(FRAMES) == {}

    live = graph.keyframes()
    replayed = keepsake("replay", bag, "--encoder", "none", "--policy", policy, "--budget", 5)[
        "retained"
    ]
    assert [(k.id, k.pose.position.x) for k in live.keyframes] == [
        (k["id"], k["position"][0]) for k in replayed
    ]
    assert live.keyframes[0].intrinsics.fy == 41
    graph.wait(lambda: nanoseconds(ticks[-1].clock) == nanoseconds(live.header.stamp))
    times = [nanoseconds(tick.clock) for tick in ticks]
    assert times == sorted(times)
    assert START <= times[0] < times[-1] == START + (FRAMES - 1) * STEP


def test_ros_reads_the_mcap_that_replay_writes(keepsake, tmp_path):
    bag, path = robot().write(tmp_path / "run"), tmp_path / "memory.mcap"
    result = keepsake("replay", bag, "--encoder", "none", "--budget", 5, "--mcap", path)
    types = {
        "events": MemoryEvent,
        "keyframes": KeyframeSet,
        "keyframe_poses": PoseArray,
        "admitted_image": Image,
    }
    read = {name: [] for name in types}
    with path.open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages():
            name = channel.topic.removeprefix("/keepsake/")
            read[name].append(deserialize_message(message.data, types[name]))

    mirror = {}
    for event in read["events"]:
        mirror = {id: k for id, k in mirror.items() if id not in event.evicted} | {
            k.id: k for k in event.admitted
        }
    last = read["keyframes"][-1]
    assert list(mirror) == [k.id for k in last.keyframes] == [k["id"] for k in result["retained"]]
    assert (last.version, last.header.frame_id) == (result["updates"], "odom")
    assert read["keyframe_poses"][-1].poses == [keyframe.pose for keyframe in mirror.values()]
    assert read["admitted_image"] == [k.image for event in read["events"] for k in event.admitted]
    assert mirror[11].origin == mirror[11].OBSERVED
    np.testing.assert_array_equal(open_raw(mirror[11].image).decode(), PIXELS[11])

    # A tool without our package has only the definitions in the file.
    with AnyReader([path]) as reader:
        connection, _, data = next(reader.messages())
        assert reader.deserialize(data, connection.msgtype).admitted[0].intrinsics.fy == 41
    assert "exists" in keepsake("replay", bag, "--mcap", path)
