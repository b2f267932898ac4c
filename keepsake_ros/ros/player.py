"""Publishes a recording's messages as a camera and its tf would."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped, Vector3
from rclpy.duration import Duration
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.calibration import NO_INTRINSICS, Calibration
from keepsake_ros.intake.lens import camera_matrix
from keepsake_ros.intake.messages import (
    SECOND,
    CameraImage,
    CorrectedPath,
    DepthCalibration,
    DepthImage,
    Message,
    Metres,
    Transform,
)
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import byte_array, image_message, quaternion_message, time_message
from keepsake_ros.ros.topics import camera_info_topic, depth_info_topic

_CLOCK_PERIOD = 0.01
# A longer silence is a jump of the clock, and is not waited out.
_LONGEST_PAUSE = 10 * SECOND
_PLUMB_BOB_COEFFICIENTS = 5


class Player:
    def __init__(self, node: Any, has_depth: bool = False) -> None:
        # From the start, since a subscriber waits for depth only if it has a publisher.
        if has_depth:
            self._depth = node.create_publisher(Image, "depth", qos.IMAGES)
        self._has_depth = has_depth
        self._node = node
        self._depth_info: Any = None
        self._images = node.create_publisher(Image, "image", qos.IMAGES)
        self._info = node.create_publisher(CameraInfo, camera_info_topic(node), qos.LATCHED)
        self._tf = node.create_publisher(TFMessage, "/tf", qos.POSES)
        self._tf_static = node.create_publisher(TFMessage, "/tf_static", qos.LATCHED)
        self._clock = node.create_publisher(Clock, "/clock", qos.POSES)
        self._static: dict[str, Any] = {}
        self._camera = Calibration()
        self._depth_camera = Calibration()
        self.frames_sent = 0
        # Why each unreadable colour image, and each unreadable depth image, was left out.
        self.faults: list[str] = []
        self.depth_faults: list[str] = []

    @property
    def is_heard(self) -> bool:
        return bool(self._images.get_subscription_count())

    def play(self, messages: Iterable[Message], speed: float = 1.0) -> None:
        """At the pace of the images' stamps. tf's are no guide, since some are dated ahead."""
        now_ns = None
        due = 0.0
        transforms = []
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
            self._camera = Calibration(message)
        elif isinstance(message, Calibration):
            self._camera = message
        elif isinstance(message, DepthImage):
            self._publish_depth(message)
        elif isinstance(message, DepthCalibration):
            self._depth_camera = message.calibration
            if self._depth_info is None:
                topic = depth_info_topic(self._node)
                self._depth_info = self._node.create_publisher(CameraInfo, topic, qos.LATCHED)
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
        for publisher in [self._images, self._tf, *([self._depth] if self._has_depth else [])]:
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
        if self._camera.intrinsics != NO_INTRINSICS:
            self._info.publish(_info_beside(image, self._camera))
        self._images.publish(image)

    def _publish_depth(self, depth: DepthImage) -> None:
        if not self._has_depth:
            return
        try:
            image = depth_message(depth.decode(), depth.stamp_ns, depth.frame_id)
        except InputError as error:
            self.depth_faults.append(str(error))
            return
        camera = self._depth_camera.following(self._camera)
        if camera.intrinsics != NO_INTRINSICS:
            self._depth_info.publish(_info_beside(image, camera))
        self._depth.publish(image)


def transform_message(transform: Transform) -> Any:
    stamped = TransformStamped(child_frame_id=transform.child)
    stamped.header.stamp = time_message(transform.stamp_ns)
    stamped.header.frame_id = transform.parent
    x, y, z = transform.position
    stamped.transform.translation = Vector3(x=x, y=y, z=z)
    stamped.transform.rotation = quaternion_message(transform.quaternion)
    return stamped


def depth_message(metres: Metres, stamp_ns: int, frame_id: str) -> Any:
    height, width = metres.shape
    message = Image(height=height, width=width, encoding="32FC1", step=4 * width)
    message.header.stamp = time_message(stamp_ns)
    message.header.frame_id = frame_id
    message.data = byte_array(metres.astype("<f4", copy=False))
    return message


def camera_info_message(camera: Calibration | Intrinsics) -> Any:
    """A rectified image gets P as its K and no lens, which is right under any topic name."""
    calibration = Calibration(camera) if isinstance(camera, Intrinsics) else camera
    own = calibration.intrinsics
    rectified = own if calibration.rectified == NO_INTRINSICS else calibration.rectified
    first_camera = np.negative(calibration.baseline)
    projection = camera_matrix(rectified) @ np.column_stack([np.eye(3), first_camera])
    info = CameraInfo(
        width=own.width,
        height=own.height,
        k=camera_matrix(own).ravel().tolist(),
        r=list(calibration.rotation),
        p=projection.ravel().tolist(),
    )
    if not calibration.is_rectified:
        info.distortion_model = calibration.distortion_model or "plumb_bob"
        info.d = list(calibration.distortion) or [0.0] * _PLUMB_BOB_COEFFICIENTS
    return info


def _info_beside(image: Any, calibration: Calibration) -> Any:
    info = camera_info_message(calibration)
    info.header = image.header
    if not info.width:
        info.width = image.width
        info.height = image.height
    return info
