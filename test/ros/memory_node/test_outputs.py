import json
import os
import subprocess
from itertools import product

import numpy as np
import pytest
import torch
import yaml
from geometry_msgs.msg import PoseArray
from graph import chunk_of, set_parameter
from sensor_msgs.msg import Image, PointCloud2
from support import ROOT, camera, random_images, random_poses
from visualization_msgs.msg import Marker, MarkerArray

from keepsake_ros.intake.images import open_raw
from keepsake_ros.msg import KeyframeSet, MemoryEvent
from keepsake_ros.pictures.sheets import BACKGROUND
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import poses_from, tensor_message
from keepsake_ros.ros.memory_node.outputs.retained_set import MOST_SENT_AT_ONCE
from keepsake_ros.srv import EditKeyframes

RED_AND_BLUE = np.broadcast_to(np.uint8([[[[200, 10, 0]]], [[[0, 20, 250]]]]), (2, 24, 32, 3))
READ_WITH_CV_BRIDGE = """
import json, sys, types, cv_bridge
message = types.SimpleNamespace(**json.load(sys.stdin))
message.data = bytes(message.data)
print(cv_bridge.CvBridge().imgmsg_to_cv2(message, "bgr8").tolist())
"""


def points_in(cloud):
    layout = [(field.name, {6: "<u4", 7: "<f4"}[field.datatype]) for field in cloud.fields]
    points = np.frombuffer(cloud.data, layout)
    assert [field.offset for field in cloud.fields] == list(range(0, cloud.point_step, 4))
    assert (cloud.height, cloud.width, cloud.row_step) == (1, len(points), points.nbytes)
    return points


def positions_of(points):
    return np.column_stack([points[axis] for axis in "xyz"])


@pytest.mark.slow
def test_events_let_a_client_mirror_the_bank(graph):
    events = graph.start(budget=5).listen(MemoryEvent, "keepsake/events", qos.EVENTS)
    graph.connect(lambda: graph.node.count_publishers("keepsake/events"))
    images = random_images(24)
    for start in range(0, 24, 6):
        graph.add(chunk_of(random_poses(6, start), images[start : start + 6]))
    graph.wait(lambda: len(events) == 4)
    mirror = set()
    for event in events:
        for keyframe in event.admitted:
            assert keyframe.id not in mirror
            np.testing.assert_array_equal(open_raw(keyframe.image).decode(), images[keyframe.id])
        mirror = mirror - set(event.evicted) | {keyframe.id for keyframe in event.admitted}
    stored = graph.keyframes()
    assert [(e.instance, e.version) for e in events] == [(stored.instance, v) for v in (1, 2, 3, 4)]
    assert sorted(mirror) == [keyframe.id for keyframe in stored.keyframes]


def test_a_late_joiner_gets_the_current_set_on_every_output(graph):
    poses = random_poses(9)
    images = np.broadcast_to(random_images(9)[:, :1, :1], (9, 24, 32, 3))
    added = graph.start(budget=5).add(chunk_of(poses, images))
    ids = list(added.retained)

    def first(message_type, topic):
        messages = graph.listen(message_type, f"keepsake/{topic}")
        return graph.wait(lambda: messages)[0]

    current = first(KeyframeSet, "keyframes")
    assert (current.instance, current.version, current.budget) == (added.instance, 1, 5)
    assert [(k.id, k.image.width, k.intrinsics.width) for k in current.keyframes] == [
        (id, 0, 32) for id in ids
    ]

    np.testing.assert_allclose(
        poses_from([k.pose for k in current.keyframes]), poses[ids], atol=1e-9
    )

    array = first(PoseArray, "keyframe_poses")
    assert (array.header, array.poses) == (current.header, [k.pose for k in current.keyframes])

    cloud = first(PointCloud2, "keyframe_cloud")
    points = points_in(cloud)
    assert (cloud.header, cloud.width, points["id"].tolist()) == (current.header, 5, ids)
    np.testing.assert_allclose(positions_of(points), poses[ids, :3, 3], atol=1e-6)
    assert points["generated"].tolist() == [1] * 5

    clear, *markers = first(MarkerArray, "markers").markers
    assert clear.action == Marker.DELETEALL
    assert f"version 1 of {added.instance}" in clear.text
    frusta, labels = markers[::2], markers[1::2]
    assert [(m.ns, m.id, m.pose) for m in frusta] == [
        ("frusta", k.id, k.pose) for k in current.keyframes
    ]
    assert [(m.text, m.pose) for m in labels] == [(str(k.id), k.pose) for k in current.keyframes]
    for frustum, label in zip(frusta, labels, strict=True):
        # A 90 degree view of 4:3, 0.2 m long.
        corners = {(round(p.x, 2), round(p.y, 2), round(p.z, 2)) for p in frustum.points}
        assert corners == {(0, 0, 0), *product((-0.2, 0.2), (-0.15, 0.15), [0.2])}
        assert (frustum.scale.x, label.scale.z) == pytest.approx((0.005, 0.05))
        assert frustum.color.a == label.color.a == 1
        assert frustum.header.frame_id == label.header.frame_id == "map"

    sheet = open_raw(first(Image, "contact_sheet")).decode()
    centres = sheet[26 + 60, 80::164]
    np.testing.assert_array_equal(centres, [*images[ids, 0, 0], *[BACKGROUND] * 3])

    displays = yaml.safe_load((ROOT / "config/keepsake.rviz").read_text())["Visualization Manager"]
    topics = [display["Topic"]["Value"] for display in displays["Displays"] if "Topic" in display]
    assert [graph.node.count_publishers(topic) for topic in topics] == [1] * len(topics)
    assert {"keepsake/markers", "keepsake/surfaces"} <= set(topics)


@pytest.mark.slow
def test_an_edit_that_changes_nothing_publishes_nothing(graph):
    sets = graph.listen(KeyframeSet, "keepsake/keyframes", qos.TF_STATIC)
    changes = graph.start().listen(MemoryEvent, "keepsake/changes", qos.EVENTS)
    graph.connect(lambda: sets and graph.node.count_publishers("keepsake/changes"))
    graph.add(chunk_of(random_poses(2)))
    for _ in range(3):
        graph.call(EditKeyframes, "pin", ids=[0])
    set_parameter(graph, "budget", 9)
    graph.call(EditKeyframes, "forget", ids=[1])
    graph.wait(lambda: changes and changes[-1].evicted and sets[-1].version == changes[-1].version)
    assert [(s.version, s.budget) for s in sets] == [(0, 32), (1, 32), (2, 32), (2, 9), (3, 9)]
    assert [change.version for change in changes] == [1, 2, 3]
    assert [(k.id, k.image.width) for k in changes[0].admitted] == [(0, 0), (1, 0)]


def test_a_large_set_reaches_subscribers_and_no_late_joiner_finds_an_old_one(graph):
    count = MOST_SENT_AT_ONCE + 2
    poses = random_poses(count)
    graph.start(budget=count).add(chunk_of(poses[:2]))
    graph.add(chunk_of(poses[2:]))
    graph.readings()
    graph.readings()

    sets = graph.listen(KeyframeSet, "keepsake/keyframes", qos.TF_STATIC)
    graph.wait(lambda: sets)
    assert (sets[0].version, [k.id for k in sets[0].keyframes]) == (2, list(range(count)))
    arrays = graph.listen(PoseArray, "keepsake/keyframe_poses")
    clouds = graph.listen(PointCloud2, "keepsake/keyframe_cloud")
    graph.wait(lambda: arrays and clouds)
    assert arrays[0].header == clouds[0].header == sets[0].header
    np.testing.assert_allclose(poses_from(arrays[0].poses), poses, atol=1e-9)
    np.testing.assert_allclose(positions_of(points_in(clouds[0])), poses[:, :3, 3], atol=1e-6)

    graph.call(EditKeyframes, "forget", ids=[0])
    graph.wait(lambda: sets[-1].version == 3)
    assert [k.id for k in sets[-1].keyframes] == list(range(1, count))
    # These make it small again, so none is skipped.
    for id in (1, 2, 3):
        graph.call(EditKeyframes, "forget", ids=[id])
    graph.wait(lambda: sets[-1].version == 6)
    assert [each.version for each in sets] == [2, 3, 4, 5, 6]


def test_the_unbounded_policy_draws_a_budgets_worth_that_changes_little(graph):
    graph.start(policy="unbounded", budget=8).add(chunk_of(random_poses(40)))
    arrays = graph.listen(MarkerArray, "keepsake/markers")
    graph.wait(lambda: arrays)
    graph.add(chunk_of(random_poses(1, 1)))
    graph.wait(lambda: len(arrays) == 2)
    before, after = ([marker.id for marker in each.markers[1::2]] for each in arrays)
    assert len(before) == len(after) == 8
    assert max(np.diff([0, *before, 40])) <= 10
    assert set(after) - set(before) <= {40}


def test_the_surfaces_are_a_coloured_cloud_that_follows_the_bank(graph):
    depth = tensor_message("depth", torch.full((6, 8), 2.0))
    poses = [camera(x=1), camera(x=1, yaw=90)]
    graph.start().add(chunk_of(poses, RED_AND_BLUE, tensors=[depth]))
    clouds = graph.listen(PointCloud2, "keepsake/surfaces")
    points = points_in(graph.wait(lambda: clouds)[0])
    assert clouds[0].header.frame_id == "map"
    assert points["rgb"].view("<u4").tolist() == [0xC80A00] * 48 + [0x0014FA] * 48
    np.testing.assert_allclose(points["x"][:48], 3, atol=1e-5)
    np.testing.assert_allclose(points["y"][48:], 2, atol=1e-5)
    graph.call(EditKeyframes, "forget", ids=[0])
    graph.wait(lambda: len(clouds) == 2)
    np.testing.assert_array_equal(points_in(clouds[1]), points[48:])


def test_the_last_answer_is_a_picture_even_for_a_viewer_that_comes_later(graph):
    graph.start().add(chunk_of([camera(), camera(yaw=180)], RED_AND_BLUE))
    graph.retrieve(camera(yaw=180))
    pictures = graph.listen(Image, "keepsake/last_answer")
    graph.wait(lambda: pictures)
    graph.retrieve(camera())
    graph.wait(lambda: len(pictures) == 2)
    # The middles of the rendered target and of its keyframe.
    colours = [open_raw(picture).decode()[122, 128::260].tolist() for picture in pictures]
    assert colours == [[[0, 20, 250]] * 2, [[200, 10, 0]] * 2]


@pytest.mark.slow
def test_debians_cv_bridge_reads_our_images(graph):
    python, environment = "/usr/bin/python3", {"PATH": os.defpath}
    if subprocess.run(
        [python, "-c", "import cv_bridge"], env=environment, capture_output=True
    ).returncode:
        pytest.skip("Debian's python3-cv-bridge is not installed")
    images = random_images(1, height=5, width=7)
    graph.start().add(chunk_of(random_poses(1), images))
    image = graph.keyframes().keyframes[0].image
    fields = {
        name: getattr(image, name)
        for name in ("height", "width", "step", "encoding", "is_bigendian")
    }
    message = json.dumps(fields | {"data": list(image.data)})
    read = subprocess.check_output(
        [python, "-c", READ_WITH_CV_BRIDGE], input=message, env=environment, text=True
    )
    np.testing.assert_array_equal(json.loads(read), images[0, ..., ::-1])
