"""The other processes of the node's benchmark: a camera, and two nodes that do nothing."""

import math
import sys
import time
from typing import Any

import cv2
import rclpy
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from keepsake_ros.demo import room
from keepsake_ros.intake.depth_images import MILLIMETRES
from keepsake_ros.intake.lens import fitted
from keepsake_ros.intake.messages import SECOND, Transform
from keepsake_ros.msg import Query
from keepsake_ros.ros import qos
from keepsake_ros.ros.context import ros_context, spin_until_interrupted
from keepsake_ros.ros.convert import byte_array, image_message, pose_message, time_message
from keepsake_ros.ros.player import camera_info_message, transform_message
from keepsake_ros.rotations import placement_of
from keepsake_ros.srv import Retrieve

_TF_RATE = 100
_TOUR_SECONDS = 20
_PICTURES = 24


def query(held: Any = None) -> Any:
    """`held` is an earlier reply, whose images the client has."""
    message = Query(poses=[pose_message(room.tour_pose(0.25))])
    if held:
        message.held_instance, message.held_ids = held.instance, list(held.ids)
    return Retrieve.Request(query=message)


def camera(
    node: Any, width: int, height: int, rate: int, moving: int, links: int, has_depth: int
) -> None:
    """It tours a room, or stands still, with so many links in each tf message."""
    scene = room.Room()
    count = _PICTURES if moving else 1
    poses = [room.tour_pose(index / _PICTURES) for index in range(count)]
    size = width, height
    pictures = [
        image_message(cv2.resize(scene.render(pose), size).astype("u1"), None, "camera")
        for pose in poses
    ]
    if has_depth:
        depth_images = [_in_millimetres(cv2.resize(scene.depth(pose), size)) for pose in poses]
        depths = node.create_publisher(Image, "depth", qos.IMAGES)
    info = camera_info_message(fitted(room.CAMERA, width, height))
    images = node.create_publisher(Image, "image", qos.IMAGES)
    infos = node.create_publisher(CameraInfo, "camera_info", qos.IMAGES)
    tree = node.create_publisher(TFMessage, "/tf", qos.IMAGES)
    others = [
        transform_message(
            Transform(0, "camera", f"link_{n}", (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0))
        )
        for n in range(links - 1)
    ]
    started = time.monotonic()

    def now() -> tuple[int, float]:
        """The stamp, and the share of the tour that is done."""
        seconds = time.monotonic() - started
        return round((1 + seconds) * SECOND), moving * seconds / _TOUR_SECONDS % 1

    def send_tf() -> None:
        stamp_ns, share = now()
        own = transform_message(
            Transform(stamp_ns, "map", "camera", *placement_of(room.tour_pose(share)))
        )
        for other in others:
            other.header.stamp = own.header.stamp
        tree.publish(TFMessage(transforms=[own, *others]))

    def send_image() -> None:
        stamp_ns, share = now()
        index = math.floor(share * len(pictures))
        image = pictures[index]
        image.header.stamp = info.header.stamp = time_message(stamp_ns)
        infos.publish(info)
        images.publish(image)
        if has_depth:
            depth_images[index].header.stamp = image.header.stamp
            depths.publish(depth_images[index])

    node.create_timer(1 / _TF_RATE, send_tf)
    node.create_timer(1 / rate, send_image)


def _in_millimetres(metres: Any) -> Any:
    """A 16UC1 Image, as a depth camera's driver sends it."""
    height, width = metres.shape
    message = Image(height=height, width=width, encoding="16UC1", step=2 * width)
    message.header.frame_id = "camera"
    message.data = byte_array((MILLIMETRES * metres).astype("<u2"))
    return message


def receiver(node: Any) -> None:
    """It takes the camera's messages, and does nothing with them."""
    topics = {"image": Image, "depth": Image, "camera_info": CameraInfo, "/tf": TFMessage}
    for topic, kind in topics.items():
        node.create_subscription(kind, topic, lambda _: None, qos.IMAGES)


def empty_service(node: Any) -> None:
    """It repeats the real node's replies."""
    client = node.create_client(Retrieve, "keepsake/retrieve")

    def ask(request: Any) -> Any:
        while True:
            reply = client.call_async(request)
            rclpy.spin_until_future_complete(node, reply, timeout_sec=1)
            if reply.done() and reply.result().retrieval.keyframes:
                return reply.result()

    whole = ask(query())
    without_image = ask(query(whole.retrieval))
    node.destroy_client(client)
    node.create_service(
        Retrieve,
        "empty/retrieve",
        lambda asked, _: without_image if asked.query.held_ids else whole,
    )


def main() -> int:
    role, *numbers = sys.argv[1 : sys.argv.index("--ros-args")]
    roles: dict[str, Any] = {"camera": camera, "receiver": receiver, "empty_service": empty_service}
    with ros_context(sys.argv, receives_camera=role == "receiver"):
        node = rclpy.create_node(role)
        roles[role](node, *map(int, numbers))
        spin_until_interrupted(node)
    return 0
