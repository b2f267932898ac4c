"""The memory's values as ROS messages, and back."""

import array
import copy
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion
from sensor_msgs.msg import Image

from keepsake_ros import msg
from keepsake_ros.bank.frames import Frames, unit_features
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.compute.arrays import ArrayLike, bytes_of, tensor_of
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import SECOND, Pixels, nanoseconds, placement
from keepsake_ros.rotations import pose_matrix, quaternion_of

ORIGINS: dict[int, Origin] = {msg.Frame.GENERATED: "generated", msg.Frame.OBSERVED: "observed"}
_ORIGIN_CODES = {name: code for code, name in ORIGINS.items()}
_descriptions: WeakKeyDictionary[Keyframe, Any] = WeakKeyDictionary()


def byte_array(values: Any) -> "array.array[int]":
    """The one type that rclpy takes without checking each byte in Python."""
    data = array.array("B")
    data.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return data


def time_message(stamp_ns: int) -> Any:
    return Time(sec=stamp_ns // SECOND, nanosec=stamp_ns % SECOND)


def point_message(position: Sequence[float]) -> Any:
    return Point(x=position[0], y=position[1], z=position[2])


def quaternion_message(xyzw: Sequence[float]) -> Any:
    return Quaternion(x=xyzw[0], y=xyzw[1], z=xyzw[2], w=xyzw[3])


def pose_message(pose: Floats) -> Any:
    position = point_message(pose[:3, 3].tolist())
    return Pose(position=position, orientation=quaternion_message(quaternion_of(pose)))


def poses_from(messages: Sequence[Any], to_world: Floats | None = None) -> Floats:
    poses = np.empty((len(messages), 4, 4))
    for index, pose in enumerate(messages):
        try:
            poses[index] = pose_matrix(*placement(pose.position, pose.orientation))
        except InputError as error:
            raise InputError(f"pose {index}: {error}") from None
    return poses if to_world is None else to_world @ poses


def intrinsics_from(message: Any) -> Intrinsics:
    return Intrinsics(*(getattr(message, name) for name in Intrinsics._fields))


def intrinsics_message(row: Floats) -> Any:
    return msg.Intrinsics(**Intrinsics.from_row(row)._asdict())


def image_message(pixels: Pixels, stamp: Any = None, frame_id: str = "") -> Any:
    height, width, _ = pixels.shape
    image = Image(height=height, width=width, encoding="rgb8", step=3 * width)
    image.header.stamp, image.header.frame_id = stamp or Time(), frame_id
    # Assigning would copy it a second time.
    image.data.frombytes(np.ascontiguousarray(pixels).reshape(-1).data)
    return image


def tensor_message(name: str, tensor: torch.Tensor) -> Any:
    data = byte_array(bytes_of(tensor))
    dtype = str(tensor.dtype).removeprefix("torch.")
    return msg.Tensor(name=name, dtype=dtype, shape=list(tensor.shape), data=data)


def tensor_from(message: Any) -> torch.Tensor:
    return tensor_of(message.name, message.dtype, message.shape, message.data)


def keyframe_message(keyframe: Keyframe, *, with_pixels: bool) -> Any:
    """Without pixels it is shared, so do not change it."""
    if (described := _descriptions.get(keyframe)) is None:
        described = _descriptions[keyframe] = msg.Keyframe(
            id=keyframe.id,
            stamp=time_message(keyframe.stamp_ns),
            origin=_ORIGIN_CODES[keyframe.origin],
            generation=keyframe.generation,
            pose=pose_message(keyframe.pose),
            intrinsics=intrinsics_message(np.array(keyframe.intrinsics)),
        )
    if not with_pixels:
        return described
    message = copy.copy(described)
    if keyframe.image is not None:
        message.image = image_message(keyframe.image.numpy(force=True), message.stamp)
    message.tensors = [tensor_message(*named) for named in keyframe.tensors.items()]
    return message


def keyframe_from(message: Any, held: Keyframe | None = None) -> Keyframe:
    """`held` has the image and tensors that the message leaves out."""
    if held:
        image, tensors = held.image, held.tensors
    else:
        image = torch.from_numpy(open_raw(message.image).decode()) if message.image.width else None
        tensors = {tensor.name: tensor_from(tensor) for tensor in message.tensors}
    pose, camera = poses_from([message.pose])[0], intrinsics_from(message.intrinsics)
    stamp_ns = nanoseconds(message.stamp)
    return Keyframe(message.id, stamp_ns, message.generation, pose, camera, image, tensors)


def chunk_message(frames: Frames, features: ArrayLike | None = None) -> Any:
    if not (-(2**31) <= frames.stamps.min() // SECOND <= frames.stamps.max() // SECOND < 2**31):
        raise InputError("stamps should be nanoseconds within 2^31 s of zero, as ROS's times are")
    chunk = msg.FrameChunk()
    if features is not None:
        vectors = unit_features(features, len(frames.poses), torch.device("cpu")).numpy()
    for index, generation in enumerate(frames.generations):
        frame = msg.Frame(
            stamp=time_message(int(frames.stamps[index])),
            origin=msg.Frame.GENERATED if generation else msg.Frame.OBSERVED,
            generation=generation,
            pose=pose_message(frames.poses[index]),
            intrinsics=intrinsics_message(frames.intrinsics[index]),
        )
        if frames.images is not None:
            frame.image = image_message(frames.images[index].numpy(force=True), frame.stamp)
        if features is not None:
            frame.features = array.array("f", vectors[index].tobytes())
        named = ((name, values[index]) for name, values in frames.tensors.items())
        frame.tensors = [tensor_message(name, each) for name, each in named if each is not None]
        chunk.frames.append(frame)
    return chunk
