import subprocess
from collections import defaultdict
from importlib import import_module

import numpy as np
import pytest
from bags import FRAMES, MOUNT, PIXELS, START, STEP, Messages, body_pose, robot, shifted
from mcap.reader import make_reader
from rclpy.serialization import deserialize_message
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from support import KEEPSAKE

from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.pictures.surfaces import POINT
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import poses_from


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


def read_mcap(path):
    """By the last part of each topic's name, its messages as ROS itself reads them."""
    read = defaultdict(list)
    with path.open("rb") as file:
        for schema, channel, message in make_reader(file).iter_messages():
            package, _, name = schema.name.split("/")
            kind = getattr(import_module(f"{package}.msg"), name)
            read[channel.topic.rpartition("/")[2]].append(deserialize_message(message.data, kind))
    return read


def points_of(cloud):
    points = np.frombuffer(cloud.data, POINT)
    return np.column_stack([points["x"], points["y"], points["z"]])


def test_the_mcap_is_a_scene_that_shows_a_loop_closure(keepsake, tmp_path):
    bag = robot().depths().path(FRAMES - 1, shift=0.5).write(tmp_path / "run")
    path = tmp_path / "memory.mcap"
    closure = "--path-topic", "/path", "--path-frame", "base"
    keepsake("replay", bag, "--encoder", "none", *closure, "--mcap", path)
    read = read_mcap(path)
    reported = np.array([body_pose(index) @ MOUNT for index in range(FRAMES)])
    cameras = shifted(0.5) @ reported

    links = [message.transforms[0] for message in read["tf"]]
    for link, image, info in zip(links, read["admitted_image"], read["camera_info"], strict=True):
        assert (link.header.frame_id, link.header.stamp) == ("odom", image.header.stamp)
        assert link.child_frame_id == image.header.frame_id == info.header.frame_id
        assert (info.width, info.k[0], info.p[5]) == (image.width, 40, 41)
    travelled = poses_from([each.pose for each in read["path"][-1].poses])
    np.testing.assert_allclose(travelled, reported, atol=1e-9)
    assert [link.transform.translation.x for link in links] == pytest.approx(reported[:, 0, 3])
    np.testing.assert_allclose(poses_from(read["keyframe_poses"][-1].poses), cameras, atol=1e-9)

    # Each frustum has 16 ends, and starts at its camera.
    tips = [(end.x, end.y, end.z) for end in read["markers"][-1].markers[0].points[::16]]
    np.testing.assert_allclose(tips, cameras[:, :3, 3], atol=1e-9)
    dots = points_of(read["outline"][-1])
    for position in [*cameras[:, :3, 3], *reported[:, :3, 3]]:
        assert np.linalg.norm(dots - position, axis=1).min() < 1e-6
    surfaces = points_of(read["surfaces"][-1]).reshape(FRAMES, -1, 3)
    for index, (camera, points) in enumerate(zip(cameras, surfaces, strict=True)):
        depths = (points - camera[:3, 3]) @ camera[:3, 2]
        np.testing.assert_allclose(depths, 1 + index / 100, atol=1e-5)


def test_ros_reads_the_mcap_that_replay_writes(keepsake, tmp_path):
    bag, path = robot().write(tmp_path / "run"), tmp_path / "memory.mcap"
    result = keepsake("replay", bag, "--encoder", "none", "--budget", 5, "--mcap", path)
    read = read_mcap(path)

    mirror = {}
    for event in read["events"]:
        mirror = {id: k for id, k in mirror.items() if id not in event.evicted} | {
            k.id: k for k in event.admitted
        }
    last = read["keyframes"][-1]
    assert list(mirror) == [k.id for k in last.keyframes] == [k["id"] for k in result["retained"]]
    assert (last.version, last.header.frame_id) == (result["updates"], "odom")
    assert read["keyframe_poses"][-1].poses == [keyframe.pose for keyframe in mirror.values()]
    admitted = [k.image.data for event in read["events"] for k in event.admitted]
    assert [image.data for image in read["admitted_image"]] == admitted
    assert mirror[11].origin == mirror[11].OBSERVED
    np.testing.assert_array_equal(open_raw(mirror[11].image).decode(), PIXELS[11])

    # A tool without our package has only the definitions in the file.
    with AnyReader([path]) as reader:
        connection, _, data = next(reader.messages(reader.topics["/keepsake/events"].connections))
        assert reader.deserialize(data, connection.msgtype).admitted[0].intrinsics.fy == 41
    assert "exists" in keepsake("replay", bag, "--mcap", path)
