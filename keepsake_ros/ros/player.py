"""Publishes a recording's messages as a camera and its tf would."""

import time
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import TransformStamped, Vector3
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from keepsake_ros.intake.messages import SECOND, CameraImage, Message, Transform
from keepsake_ros.intrinsics import Intrinsics
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import image_message, quaternion_message, time_message


class Player:
    def __init__(self, node: Any) -> None:
        self._images = node.create_publisher(Image, "image", qos.IMAGES)
        self._info = node.create_publisher(CameraInfo, "camera_info", qos.IMAGES)
        self._tf = node.create_publisher(TFMessage, "/tf", qos.POSES)
        self._tf_static = node.create_publisher(TFMessage, "/tf_static", qos.TF_STATIC)

    @property
    def is_heard(self) -> bool:
        publishers = self._images, self._info, self._tf, self._tf_static
        return all(publisher.get_subscription_count() for publisher in publishers)

    def play(self, messages: Iterable[Message]) -> None:
        """At the pace of their stamps."""
        start = None
        for message in messages:
            if not isinstance(message, Intrinsics):
                due = message.stamp_ns / SECOND
                start = time.monotonic() - due if start is None else start
                time.sleep(max(start + due - time.monotonic(), 0))
            self.publish(message)

    def publish(self, message: Message) -> None:
        if isinstance(message, Transform):
            publisher = self._tf_static if message.static else self._tf
            publisher.publish(TFMessage(transforms=[transform_message(message)]))
        elif isinstance(message, CameraImage):
            pixels, stamp = message.open().decode(), time_message(message.stamp_ns)
            self._images.publish(image_message(pixels, stamp, message.frame_id))
        else:
            self._info.publish(camera_info_message(message))


def transform_message(transform: Transform) -> Any:
    stamped = TransformStamped(child_frame_id=transform.child)
    stamped.header.stamp = time_message(transform.stamp_ns)
    stamped.header.frame_id = transform.parent
    x, y, z = transform.position
    stamped.transform.translation = Vector3(x=x, y=y, z=z)
    stamped.transform.rotation = quaternion_message(transform.quaternion)
    return stamped


def camera_info_message(camera: Intrinsics) -> Any:
    matrix = [camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1]
    return CameraInfo(width=camera.width, height=camera.height, k=list(map(float, matrix)))
