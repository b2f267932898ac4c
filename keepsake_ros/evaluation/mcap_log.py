"""Writes what the node would have published as an MCAP, without ROS."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import torch
from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.arrays import bytes_of
from keepsake_ros.intake.messages import NO_IMAGE, SECOND
from keepsake_ros.interfaces import share_folder
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import quaternion_of

_TOPICS = {
    "/keepsake/events": "keepsake_ros/msg/MemoryEvent",
    "/keepsake/keyframes": "keepsake_ros/msg/KeyframeSet",
    "/keepsake/keyframe_poses": "geometry_msgs/msg/PoseArray",
    # For viewers, which show only a topic that is an image itself.
    "/keepsake/admitted_image": "sensor_msgs/msg/Image",
}


class McapLog:
    def __init__(self, file: BinaryIO, world_frame: str) -> None:
        self._world_frame = world_frame
        self._types = get_typestore(Stores.ROS2_JAZZY)
        for path in (share_folder() / "msg").glob("*.msg"):
            self._types.register(
                get_types_from_msg(path.read_text(), f"keepsake_ros/msg/{path.stem}")
            )
        self._writer = Writer(file)
        self._writer.start(profile="ros2")
        self._channels = {}
        for topic, name in _TOPICS.items():
            definition, _ = self._types.generate_msgdef(name, ros_version=2)
            schema = self._writer.register_schema(name, "ros2msg", definition.encode())
            metadata = {"offered_qos_profiles": ""}
            self._channels[topic] = self._writer.register_channel(topic, "cdr", schema, metadata)

    def add(self, memory: Memory, change: Change, stamp_ns: int) -> None:
        header = self._header(stamp_ns, self._world_frame)
        shared = {"header": header, "instance": memory.instance, "version": change.version}
        admitted = self._keyframes([memory[id] for id in change.admitted], with_pixels=True)
        retained = self._keyframes(list(memory), with_pixels=False)
        evicted = np.array(change.evicted, np.int64)
        self._write("/keepsake/events", stamp_ns, **shared, admitted=admitted, evicted=evicted)
        self._write(
            "/keepsake/keyframes",
            stamp_ns,
            **shared,
            budget=memory.settings.budget,
            keyframes=retained,
            pinned=np.array(memory.pinned, np.int64),
        )
        self._write(
            "/keepsake/keyframe_poses", stamp_ns, header=header, poses=[k.pose for k in retained]
        )
        for keyframe in admitted:
            if keyframe.image.width:
                self._write("/keepsake/admitted_image", stamp_ns, keyframe.image)

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]

    def _write(self, topic: str, stamp_ns: int, message: Any = None, **fields: Any) -> None:
        message = message or self._make(_TOPICS[topic], **fields)
        data = bytes(self._types.serialize_cdr(message, _TOPICS[topic]))
        self._writer.add_message(self._channels[topic], max(stamp_ns, 0), data, max(stamp_ns, 0))

    def _make(self, name: str, /, *values: Any, **fields: Any) -> Any:
        return self._types.types[name](*values, **fields)

    def _header(self, stamp_ns: int, frame_id: str) -> Any:
        stamp = self._make("builtin_interfaces/msg/Time", *divmod(stamp_ns, SECOND))
        return self._make("std_msgs/msg/Header", stamp, frame_id)

    def _keyframes(self, keyframes: Sequence[Keyframe], *, with_pixels: bool) -> list[Any]:
        return [self._keyframe(keyframe, with_pixels) for keyframe in keyframes]

    def _keyframe(self, keyframe: Keyframe, with_pixels: bool) -> Any:
        header = self._header(keyframe.stamp_ns, "")
        pixels = NO_IMAGE.decode()
        if with_pixels and keyframe.image is not None:
            pixels = keyframe.image.numpy(force=True)
        height, width, _ = pixels.shape
        image = self._make(
            "sensor_msgs/msg/Image",
            header=header,
            height=height,
            width=width,
            encoding="rgb8" if width else "",
            is_bigendian=0,
            step=3 * width,
            data=pixels.ravel(),
        )
        position = self._make("geometry_msgs/msg/Point", *keyframe.pose[:3, 3].tolist())
        orientation = self._make("geometry_msgs/msg/Quaternion", *quaternion_of(keyframe.pose))
        message: Any = self._types.types["keepsake_ros/msg/Keyframe"]
        return message(
            id=keyframe.id,
            stamp=header.stamp,
            origin=getattr(message, keyframe.origin.upper()),
            generation=keyframe.generation,
            pose=self._make("geometry_msgs/msg/Pose", position, orientation),
            intrinsics=self._make("keepsake_ros/msg/Intrinsics", *keyframe.intrinsics),
            image=image,
            tensors=[self._tensor(*named) for named in keyframe.tensors.items() if with_pixels],
            earlier_frames=[],
        )

    def _tensor(self, name: str, tensor: torch.Tensor) -> Any:
        return self._make(
            "keepsake_ros/msg/Tensor",
            name=name,
            dtype=str(tensor.dtype).removeprefix("torch."),
            shape=np.array(tensor.shape, np.uint32),
            data=bytes_of(tensor),
        )
