import json
import os
import subprocess

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseArray
from graph import chunk_of
from sensor_msgs.msg import Image, PointCloud2
from support import ROOT, random_images, random_poses
from visualization_msgs.msg import Marker, MarkerArray

from keepsake_ros.intake.images import open_raw
from keepsake_ros.msg import KeyframeSet, MemoryEvent
from keepsake_ros.ros import qos

READ_WITH_CV_BRIDGE = """
import json, sys, types, cv_bridge
message = types.SimpleNamespace(**json.load(sys.stdin))
message.data = bytes(message.data)
print(cv_bridge.CvBridge().imgmsg_to_cv2(message, "bgr8").tolist())
"""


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
    added = graph.start(budget=5).add(
        chunk_of(poses, np.full((9, 24, 32, 3), (200, 0, 0), np.uint8))
    )
    ids = list(added.retained)

    def first(message_type, topic):
        messages = graph.listen(message_type, f"keepsake/{topic}")
        return graph.wait(lambda: messages)[0]

    current = first(KeyframeSet, "keyframes")
    assert (current.instance, current.version, current.budget) == (added.instance, 1, 5)
    assert [(k.id, k.image.width, k.intrinsics.width) for k in current.keyframes] == [
        (id, 0, 32) for id in ids
    ]

    array = first(PoseArray, "keyframe_poses")
    assert (array.header, array.poses) == (current.header, [k.pose for k in current.keyframes])

    cloud = first(PointCloud2, "keyframe_cloud")
    layout = [(field.name, {6: "<u4", 7: "<f4"}[field.datatype]) for field in cloud.fields]
    points = np.frombuffer(cloud.data, layout)
    assert (cloud.header, cloud.width, points["id"].tolist()) == (current.header, 5, ids)
    np.testing.assert_allclose(points["y"], poses[ids, 1, 3], atol=1e-6)

    clear, *markers = first(MarkerArray, "markers").markers
    assert clear.action == Marker.DELETEALL
    assert f"version 1 of {added.instance}" in clear.text
    assert [(m.id, len(m.points)) for m in markers if m.ns == "frusta"] == [(id, 16) for id in ids]

    sheet = open_raw(first(Image, "contact_sheet")).decode()
    assert (sheet == (200, 0, 0)).all(axis=2).sum() == pytest.approx(5 * 160 * 120, rel=0.05)

    displays = yaml.safe_load((ROOT / "config/keepsake.rviz").read_text())["Visualization Manager"]
    topics = [display["Topic"]["Value"] for display in displays["Displays"] if "Topic" in display]
    assert [graph.node.count_publishers(topic) for topic in topics] == [1, 1, 1, 1]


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
