"""Depth, lenses, lost images and corrected paths, through the live node."""

import array
import io
import signal
import subprocess

import numpy as np
import pytest
from bags import FRAMES, Messages, with_depth_camera
from graph import image, tf
from PIL import Image as Picture
from rgbd import moved
from sensor_msgs.msg import CompressedImage, Image
from support import KEEPSAKE
from tf2_msgs.msg import TFMessage

from keepsake_ros import Memory
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import keyframe_from
from keepsake_ros.ros.memory_node.subscription import HAS_MESSAGE_INFO
from keepsake_ros.ros.player import depth_message

STEREO = {"r": moved(turn_deg=2)[:3, :3], "p": [30, 0, 15, -3, 0, 30, 11, 0, 0, 0, 1, 0]}


@pytest.mark.parametrize("topic", ["/cam/image_raw", "/cam/image_rect"])
@pytest.mark.slow
def test_a_played_rgbd_bag_gives_the_node_the_keyframes_that_replay_gives(
    graph, keepsake, tmp_path, topic
):
    messages = Messages().images(topic).tf().mount().info(d=(-0.3, 0.1, 0, 0, 0), **STEREO)
    bag = with_depth_camera(messages).write(tmp_path / "run")
    graph.start(world_frame="odom", budget=5, stall_timeout=3).readings()
    command = [*KEEPSAKE, "play", bag, "--wait", "60", "--speed", "0.5", *graph.arguments]
    subprocess.run(command, check=True, timeout=120)
    assert graph.drops_after(FRAMES) == {}

    keepsake("replay", bag, "--encoder", "none", "--budget", 5, "--save", tmp_path / "map")
    replayed = Memory.load(tmp_path / "map")
    live = [keyframe_from(message) for message in graph.keyframes().keyframes]
    assert [keyframe.id for keyframe in live] == replayed.ids
    for ours, theirs in zip(live, replayed, strict=True):
        assert ours.intrinsics == pytest.approx(theirs.intrinsics)
        np.testing.assert_allclose(ours.pose, theirs.pose, atol=1e-9)
        np.testing.assert_array_equal(ours.image, theirs.image)
        np.testing.assert_allclose(ours.tensors["depth"], theirs.tensors["depth"], atol=1e-5)


def test_each_camera_takes_its_own_depth_and_goes_on_without_any(graph):
    remap = "-r", "depth:=front/depth/compressedDepth"
    graph.start(*remap, more_images="[rear/image]", more_depths="[rear/depth]", chunk=1)
    tree = graph.publisher(TFMessage, "/tf")
    front, rear = graph.publisher(Image, "image"), graph.publisher(Image, "rear/image")
    front_depth = graph.publisher(CompressedImage, "front/depth/compressedDepth")
    rear_depth = graph.publisher(Image, "rear/depth")
    file = io.BytesIO()
    Picture.fromarray(np.full((6, 8), 1500, np.uint16)).save(file, "PNG")
    packed = CompressedImage(format="16UC1; compressedDepth png", header=image(1).header)
    packed.data = array.array("B", bytes(12) + file.getvalue())

    for seconds in (1, 2, 3):
        tree.publish(tf(seconds, seconds))
    front.publish(image(1))
    front_depth.publish(packed)
    rear_depth.publish(depth_message(np.full((3, 4), 2.5, np.float32), 2 * SECOND, "camera"))
    rear.publish(image(2))
    graph.readings(frames_considered=2)
    front.publish(image(3))
    assert graph.drops_after(3) == {}
    keyframes = map(keyframe_from, graph.keyframes().keyframes)
    depths = {k.stamp_ns // SECOND: k.tensors.get("depth") for k in keyframes}
    assert (depths[1].unique().tolist(), depths[2].unique().tolist()) == ([1.5], [2.5])
    assert depths[3] is None


@pytest.mark.skipif(not HAS_MESSAGE_INFO, reason="Humble gives a callback no sequence numbers")
@pytest.mark.slow
def test_images_that_overflow_the_transports_queue_are_counted(graph):
    graph.start().publisher(TFMessage, "/tf_static", qos.LATCHED).publish(tf(0, 0))
    images = graph.publisher(Image, "image")
    images.publish(image(1))
    graph.readings(frames_received=1)
    graph.process.send_signal(signal.SIGSTOP)
    for index in range(1, 1000):
        images.publish(image(1 + index / 30))
    graph.process.send_signal(signal.SIGCONT)
    assert graph.drops_after(1000)["lost"] > 0
    assert "images are lost on the way" in graph.log
