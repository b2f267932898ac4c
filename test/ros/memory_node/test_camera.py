import array
import io
import os
import time

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TransformStamped
from graph import PIXELS, image, tf
from nav_msgs.msg import Odometry
from PIL import Image as Picture
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from support import camera, random_images
from tf2_msgs.msg import TFMessage
from videos import colour, packets

from keepsake_ros import Intrinsics
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import pose_message, time_message
from keepsake_ros.ros.player import camera_info_message
from keepsake_ros.ros.transport import ENOUGH_UDP_BUFFER, udp_buffer_limit


def test_late_tf_early_static_tf_latched_camera_info_and_remapping(graph):
    graph.start("-r", "image:=front/image_raw", "-r", "camera_info:=front/info", world_frame="odom")
    lens = Intrinsics(30.0, 31.0, 15.0, 11.0, 32, 24)
    graph.node.create_publisher(CameraInfo, "front/info", qos.LATCHED).publish(
        camera_info_message(lens)
    )
    graph.node.create_publisher(TFMessage, "/tf_static", qos.LATCHED).publish(
        tf(0, 0.5, "/base", "/camera")
    )
    tree, images = graph.publisher(TFMessage, "/tf"), graph.publisher(Image, "front/image_raw")

    tree.publish(tf(100, 0, "odom", "base"))
    images.publish(image(100.06, frame="/camera"))
    time.sleep(0.04)
    tree.publish(tf(100.1, 1, "odom", "base"))
    assert graph.drops_after(1) == {}

    (keyframe,) = graph.keyframes().keyframes
    assert keyframe.pose.position.x == pytest.approx(1.1)
    assert (keyframe.stamp.sec, keyframe.stamp.nanosec) == (100, 60_000_000)
    assert (keyframe.origin, keyframe.intrinsics.fy) == (keyframe.OBSERVED, 31)
    np.testing.assert_array_equal(open_raw(keyframe.image).decode(), PIXELS)


@pytest.mark.parametrize("message_type", [PoseStamped, Odometry, TransformStamped])
@pytest.mark.slow
def test_compressed_images_posed_by_a_topic(graph, message_type):
    graph.start(pose_source="topic")
    images = graph.publisher(CompressedImage, "image")
    poses = graph.publisher(message_type, "pose", qos_profile_sensor_data)
    file = io.BytesIO()
    Picture.fromarray(PIXELS).save(file, "PNG")
    for index, data in enumerate([file.getvalue(), b"broken", file.getvalue()]):
        pose, picture = message_type(), CompressedImage(format="png", data=array.array("B", data))
        pose.header.stamp = picture.header.stamp = time_message((1 + index) * SECOND)
        pose.header.frame_id = "map"
        if message_type is TransformStamped:
            pose.transform.translation.x = float(index)
        else:
            (pose.pose if message_type is Odometry else pose).pose = pose_message(camera(x=index))
        poses.publish(pose)
        images.publish(picture)
    assert graph.drops_after(3) == {"bad_image": 1}
    keyframes = graph.keyframes().keyframes
    assert [keyframe.pose.position.x for keyframe in keyframes] == [0, 2]
    np.testing.assert_array_equal(open_raw(keyframes[1].image).decode(), PIXELS)
    assert "not a JPEG or PNG" in graph.log


@pytest.mark.parametrize("size", [(480, 640), (1080, 1920)], ids=str)
@pytest.mark.slow
def test_large_images_arrive_from_a_stock_camera_that_restarts_as_best_effort(graph, size):
    if udp_buffer_limit() < ENOUGH_UDP_BUFFER:
        pytest.skip("net.core.rmem_max is too small for a best-effort camera with stock settings")
    tree, pixels = graph.start().publisher(TFMessage, "/tf"), random_images(1, 0, *size)[0]
    for run, profile in enumerate([qos.IMAGES, qos_profile_sensor_data]):
        images = graph.publisher(Image, "image", profile)
        for index in range(20 * run, 20 * run + 20):
            tree.publish(tf(1 + index / 5, index))
            images.publish(image(1 + index / 5, pixels))
            time.sleep(1 / 30)
        graph.readings()
        readings = graph.readings(frames_pending=0)
        received = int(readings["frames_received"]) - int(readings["dropped.lost"])
        # Best effort promises nothing, but without our transport 3 in 60 arrive.
        assert received >= (20, 35)[run]
        graph.node.destroy_publisher(images)
    assert graph.keyframes().keyframes[0].image.height == size[0]


@pytest.mark.slow
def test_faults_are_counted_and_explained(graph):
    tree, images = graph.start().publisher(TFMessage, "/tf"), graph.publisher(Image, "image")
    depth = image(1.1)
    depth.encoding = "16UC1"
    tree.publish(tf(1, 0, "odom"))
    for message in (image(1), image(1), depth):
        images.publish(message)
    assert graph.drops_after(3) == {"bad_image": 1, "bad_stamp": 1, "no_pose": 1}
    status = graph.statuses[-1].status[0]
    assert status.level == status.WARN
    assert "'map' is not in the tf tree, whose frames are camera, odom" in status.message
    assert list(graph.keyframes().keyframes) == []


@pytest.mark.slow
def test_silence_names_the_topic_and_the_likely_remap(graph):
    graph.start().node.create_publisher(Image, "oak/rgb", 1)
    graph.node.create_publisher(Image, "oak/depth", 1)
    graph.wait(lambda: f"nothing has arrived on {graph.namespace}/image for 5 s" in graph.log)
    assert f"image:={graph.namespace}/oak/rgb" in graph.log
    assert "oak/depth" not in graph.log


@pytest.mark.slow
def test_the_cure_is_named_once_before_a_best_effort_camera_sends_anything(graph):
    stock = os.environ | {"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}
    reliable = graph.start(env=stock).publisher(Image, "image")
    assert "best effort" not in graph.log
    graph.node.destroy_publisher(reliable)
    graph.publisher(Image, "image", qos_profile_sensor_data)
    (warning,) = [line for line in graph.log.splitlines() if "as best effort" in line]
    assert f"{graph.namespace}/image" in warning
    assert "export_dds_profile:=true" in warning


@pytest.mark.slow
def test_images_lost_on_the_way_are_reported_with_the_remedy(graph):
    stock = os.environ | {"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}
    images = graph.start(env=stock).publisher(Image, "image", qos_profile_sensor_data)
    large = random_images(1, 0, 1080, 1920)[0]
    for index in range(21):
        images.publish(image(1 + index, large if index % 2 else PIXELS))
        time.sleep(0.05)
    graph.readings()
    readings = graph.readings()
    lost = 21 - int(readings["frames_received"]) + int(readings["dropped.lost"])
    assert ("images are lost on the way" in graph.log) == (lost > 0)


@pytest.mark.slow
def test_a_video_topic_is_decoded(graph):
    tree, images = (
        graph.start().publisher(TFMessage, "/tf"),
        graph.publisher(CompressedImage, "image"),
    )
    for index, packet in packets(count=6):
        tree.publish(tf(1 + index / 5, index))
        header = image(1 + index / 5).header
        images.publish(CompressedImage(header=header, format="h264", data=array.array("B", packet)))
    assert graph.drops_after(6) == {}
    pixels = [open_raw(keyframe.image).decode()[9, 9] for keyframe in graph.keyframes().keyframes]
    np.testing.assert_allclose(pixels, [colour(index) for index in range(6)], atol=5)
