"""A SLAM system's graph, live."""

import numpy as np
import pytest
from bags import START
from geometry_msgs.msg import PoseStamped
from graph import image, tf
from nav_msgs.msg import Path
from sensor_msgs.msg import Image
from slam_systems import Run, assert_on_target, drive, errors, planar
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from keepsake_ros.intake.messages import SECOND, nanoseconds
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import pose_message, poses_from, time_message

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("system", "kind"), [("rtabmap", Path), ("slam_toolbox", MarkerArray)])
def test_keyframes_follow_a_loop_closure(graph, system, kind):
    run = Run(drive())
    source = getattr(run, system)()
    # The drive is sent faster than it happened, so images overtake tf.
    patience = {"pose_timeout": 30, "stall_timeout": 30, "chunk": 1}
    graph.start(
        "-r", "corrected_path:=graph", path_frame="base_link", gate=False, budget=128, **patience
    )
    publishers = {
        "/tf_static": graph.node.create_publisher(TFMessage, "/tf_static", qos.LATCHED),
        source: graph.node.create_publisher(kind, "graph", qos.LATEST),
        "/tf": graph.publisher(TFMessage, "/tf", qos.POSES),
        "/image": graph.publisher(Image, "image"),
    }
    graph.connect(publishers[source].get_subscription_count)
    sent = 0
    for stamp, topic, _, data in run.serialised():
        publishers[topic].publish(data)
        sent += topic == "/image"
        # After every fifth second's messages, the node catches up.
        if topic == source and (stamp - START) // SECOND % 5 == 0 and sent > 1:
            graph.readings(frames_received=sent, frames_pending=0)
            graph.readings()
    assert graph.drops_after(sent) == {}
    graph.readings()

    keyframes = graph.keyframes().keyframes
    stamps = [nanoseconds(each.stamp) for each in keyframes]
    assert_on_target(errors(drive(), stamps, poses_from([each.pose for each in keyframes])))
    assert len(keyframes) == 94


def test_only_a_path_that_moves_something_raises_the_version_and_it_moves_waiting_frames(graph):
    graph.start(path_frame="camera", chunk=2, stall_timeout=3600, gate=False)
    tree, images = graph.publisher(TFMessage, "/tf"), graph.publisher(Image, "image")
    paths = graph.publisher(Path, "corrected_path")
    for seconds in (1, 2, 3):
        tree.publish(tf(seconds, seconds))
        images.publish(image(seconds))
    graph.readings(frames_considered=2, frames_pending=1, version=1)

    def publish_path(shift):
        poses = [PoseStamped(pose=pose_message(planar(x + shift))) for x in (1, 2, 3)]
        for seconds, pose in enumerate(poses, start=1):
            pose.header.stamp = time_message(seconds * SECOND)
        paths.publish(Path(poses=poses))

    publish_path(0)
    graph.readings()
    assert graph.readings()["version"] == "1"
    publish_path(0.5)
    graph.readings(frames_pending=1, version=2)
    tree.publish(tf(4, 4.5))
    images.publish(image(4))
    graph.readings(frames_pending=0, version=3)
    positions = [keyframe.pose.position.x for keyframe in graph.keyframes().keyframes]
    np.testing.assert_allclose(positions, [1.5, 2.5, 3.5, 4.5])


def test_silent_topics_get_suggestions_of_their_own_kind(graph):
    for name in ("depth", "camera/depth/image_raw", "camera/color/image_raw"):
        graph.node.create_publisher(Image, name, qos.IMAGES)
    graph.start()
    fault = graph.wait(lambda: graph.readings().get("last_fault.no_images"))
    assert f"image:={graph.namespace}/camera/color/image_raw" in fault
    assert "depth" not in fault
