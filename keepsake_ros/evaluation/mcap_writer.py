"""Writes ROS 2 messages to an MCAP, without ROS."""

from typing import Any, BinaryIO

from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND, Pixels
from keepsake_ros.interfaces import share_folder
from keepsake_ros.rotations import quaternion_of


class McapWriter:
    """Types are named as in geometry_msgs/Pose."""

    def __init__(self, file: BinaryIO) -> None:
        self._types = get_typestore(Stores.ROS2_JAZZY)
        for path in (share_folder() / "msg").glob("*.msg"):
            self._types.register(
                get_types_from_msg(path.read_text(), f"keepsake_ros/msg/{path.stem}")
            )
        self._writer = Writer(file)
        self._writer.start(profile="ros2")
        self._channels: dict[str, int] = {}

    def write(self, topic: str, stamp_ns: int, message: Any) -> None:
        name = message.__msgtype__
        if topic not in self._channels:
            definition, _ = self._types.generate_msgdef(name, ros_version=2)
            schema = self._writer.register_schema(name, "ros2msg", definition.encode())
            metadata = {"offered_qos_profiles": ""}
            self._channels[topic] = self._writer.register_channel(topic, "cdr", schema, metadata)
        data = bytes(self._types.serialize_cdr(message, name))
        self._writer.add_message(self._channels[topic], max(stamp_ns, 0), data, max(stamp_ns, 0))

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]

    def type_of(self, name: str) -> Any:
        return self._types.types[name.replace("/", "/msg/")]

    def make(self, name: str, /, *values: Any, **fields: Any) -> Any:
        return self.type_of(name)(*values, **fields)

    def header(self, stamp_ns: int, frame_id: str) -> Any:
        stamp = self.make("builtin_interfaces/Time", *divmod(stamp_ns, SECOND))
        return self.make("std_msgs/Header", stamp, frame_id)

    def pose(self, pose: Floats) -> Any:
        position = self.make("geometry_msgs/Point", *pose[:3, 3].tolist())
        orientation = self.make("geometry_msgs/Quaternion", *quaternion_of(pose))
        return self.make("geometry_msgs/Pose", position, orientation)

    def image(self, header: Any, pixels: Pixels) -> Any:
        height, width, _ = pixels.shape
        return self.make(
            "sensor_msgs/Image",
            header=header,
            height=height,
            width=width,
            encoding="rgb8" if width else "",
            is_bigendian=0,
            step=3 * width,
            data=pixels.ravel(),
        )
