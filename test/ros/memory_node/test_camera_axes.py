import subprocess
import time

import numpy as np
from graph import image
from sensor_msgs.msg import Image
from support import KEEPSAKE
from textured_room import FROM_OPTICAL, LENS, RATE, pictures, stroll, write_walk
from tf2_msgs.msg import TFMessage

from keepsake_ros.intake.messages import SECOND, Transform, placement
from keepsake_ros.ros import qos
from keepsake_ros.ros.player import transform_message
from keepsake_ros.rotations import placement_of, pose_matrix

WALK = stroll()


def assert_holds_the_walk(graph):
    assert graph.drops_after(len(WALK)) == {}
    keyframes = graph.keyframes().keyframes
    poses = [pose_matrix(*placement(k.pose.position, k.pose.orientation)) for k in keyframes]
    np.testing.assert_allclose(poses, WALK, atol=1e-6)
    np.testing.assert_allclose([k.intrinsics.fx for k in keyframes], LENS.fx, rtol=0.011)


def test_the_node_finds_its_cameras_axes_and_focal_length(graph):
    graph.start(budget=len(WALK))
    images = graph.publisher(Image, "image")
    tf = graph.publisher(TFMessage, "/tf", qos.POSES)
    for step, (pose, pixels) in enumerate(zip(WALK, pictures(WALK), strict=True)):
        where = placement_of(pose @ FROM_OPTICAL["body"])
        link = Transform(SECOND + step * SECOND // RATE, "map", "camera", *where)
        tf.publish(TFMessage(transforms=[transform_message(link)]))
        images.publish(image(link.stamp_ns / SECOND, pixels))
        time.sleep(0.05)
    assert_holds_the_walk(graph)
    assert "under camera_axes:=body" in graph.log


def test_play_publishes_what_the_images_show(graph, tmp_path):
    poses = np.linalg.inv(np.array(WALK) @ FROM_OPTICAL["opengl"])
    folder = write_walk(tmp_path / "walk", poses, pictures(WALK))
    graph.start(budget=len(WALK), use_sim_time=True)
    play = [*KEEPSAKE, "play", folder, "--wait", "60", "--speed", "3", *graph.arguments]
    subprocess.run(play, check=True, timeout=90)
    assert_holds_the_walk(graph)
    assert "axes" not in graph.log.replace(str(tmp_path), "")
