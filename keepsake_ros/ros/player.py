"""Publishes a recording's messages as a camera and its tf would."""

import time
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import TransformStamped, Vector3
from rclpy.duration import Duration
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.messages import SECOND, CameraImage, CorrectedPath, Message, Transform
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import image_message, quaternion_message, time_message
from keepsake_ros.ros.topics import camera_info_topic

_CLOCK_PERIOD = 0.01
# A longer silence is a jump of the clock, and is not waited out.
_LONGEST_PAUSE = 10 * SECOND


class Player:
    def __init__(self, node: Any) -> None:
        self._images = node.create_publisher(Image, "image", qos.IMAGES)
        self._info = node.create_publisher(CameraInfo, camera_info_topic(node), qos.LATCHED)
        self._tf = node.create_publisher(TFMessage, "/tf", qos.POSES)
        self._tf_static = node.create_publisher(TFMessage, "/tf_static", qos.LATCHED)
        self._clock = node.create_publisher(Clock, "/clock", qos.POSES)
        self._static: dict[str, Any] = {}
        self._camera: Intrinsics | None = None
        self.frames_sent = 0
        self.faults: list[str] = []

    @property
    def is_heard(self) -> bool:
        return bool(self._images.get_subscription_count())

    def play(self, messages: Iterable[Message], speed: float = 1.0) -> None:
        """At the pace of the images' stamps. tf's are no guide, since some are dated ahead."""
        now_ns, due, transforms = None, 0.0, []
        for message in messages:
            if isinstance(message, Transform) and not message.static:
                transforms.append(transform_message(message))
                continue
            if isinstance(message, CameraImage):
                step_ns = -1 if now_ns is None else message.stamp_ns - now_ns
                steady = 0 <= step_ns <= _LONGEST_PAUSE
                due = due + step_ns / SECOND / speed if steady else time.monotonic()
                now_ns = message.stamp_ns
                self._run_clock(now_ns, max(step_ns, 0), due, speed)
                self._tf.publish(TFMessage(transforms=transforms))
                transforms = []
            self.publish(message)
        self._tf.publish(TFMessage(transforms=transforms))

    def publish(self, message: Message) -> None:
        if isinstance(message, CameraImage):
            self._publish_frame(message)
        elif isinstance(message, Intrinsics):
            self._camera = message
        elif isinstance(message, CorrectedPath):
            return
        elif message.static:
            # A late subscriber gets only the last message, so it holds them all.
            self._static[message.child] = transform_message(message)
            self._tf_static.publish(TFMessage(transforms=list(self._static.values())))
        else:
            self._tf.publish(TFMessage(transforms=[transform_message(message)]))

    def set_clock(self, stamp_ns: int) -> None:
        self._clock.publish(Clock(clock=time_message(stamp_ns)))

    @property
    def is_camera_heard(self) -> bool:
        return self.is_heard or bool(self._info.get_subscription_count())

    def wait_until_delivered(self) -> None:
        for publisher in (self._images, self._tf):
            publisher.wait_for_all_acked(Duration(seconds=5))

    def _run_clock(self, until_ns: int, step_ns: int, due: float, speed: float) -> None:
        while (remaining := due - time.monotonic()) > 0:
            behind_ns = min(round(remaining * speed * SECOND), step_ns)
            self.set_clock(until_ns - behind_ns)
            time.sleep(min(remaining, _CLOCK_PERIOD))
        self.set_clock(until_ns)

    def _publish_frame(self, frame: CameraImage) -> None:
        try:
            pixels = frame.open().decode()
        except InputError as error:
            self.faults.append(str(error))
            return
        self.frames_sent += 1
        if not pixels.size:
            return
        image = image_message(pixels, time_message(frame.stamp_ns), frame.frame_id)
        if camera := self._camera:
            size = {} if camera.width else {"width": image.width, "height": image.height}
            info = camera_info_message(camera._replace(**size))
            info.header = image.header
            self._info.publish(info)
        self._images.publish(image)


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
    k = list(map(float, matrix))
    p = [*k[:3], 0.0, *k[3:6], 0.0, *k[6:], 0.0]
    return CameraInfo(width=camera.width, height=camera.height, k=k, p=p)
