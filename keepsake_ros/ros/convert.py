"""The memory's values as ROS messages, and back.

`pose_message`, `poses_from`, `image_message`, `tensor_message` and `tensor_from` are public.
"""

import array
import copy
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion
from sensor_msgs.msg import Image

from keepsake_ros import msg
from keepsake_ros.bank.blocks import per_frame
from keepsake_ros.bank.frames import Frames, unit_features
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.bank.storage import tensors_of
from keepsake_ros.compute.arrays import ArrayLike, as_tensor, bytes_of, tensor_of
from keepsake_ros.compute.device import downloaded, downloaded_for_query
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import SECOND, Pixels, frame_name, nanoseconds, placement
from keepsake_ros.rotations import pose_matrix, quaternion_of

ORIGINS: dict[int, Origin] = {msg.Frame.GENERATED: "generated", msg.Frame.OBSERVED: "observed"}
_ORIGIN_CODES = {name: code for code, name in ORIGINS.items()}
# A Query's pose_frame, where its poses are those of the camera and not of a robot.
CAMERA_ITSELF = "optical"
# In pose_matrices, for each pose.
MATRIX_ENTRIES = 16
# A Time's seconds are an int32.
_MOST_SECONDS = 2**31
# Each keyframe's message without pixels, for as long as the keyframe lives.
_descriptions: WeakKeyDictionary[Keyframe, Any] = WeakKeyDictionary()


def pose_message(pose: Floats) -> Any:
    """A geometry_msgs/Pose from a (4,4) rigid transform."""
    position = point_message(pose[:3, 3].tolist())
    return Pose(position=position, orientation=quaternion_message(quaternion_of(pose)))


def poses_from(messages: Sequence[Any], to_world: Floats | None = None) -> Floats:
    """(N,4,4) float64 matrices from N geometry_msgs/Pose.

    Args:
        messages: Quaternions that are slightly off unit length are accepted.
        to_world: A (4,4) transform from the messages' frame, which is applied to each.

    Raises:
        InputError: A pose is not finite, or its quaternion is far from unit length.
    """
    poses = np.empty((len(messages), 4, 4))
    for index, pose in enumerate(messages):
        try:
            poses[index] = pose_matrix(*placement(pose.position, pose.orientation))
        except InputError as error:
            raise InputError(f"pose {index}: {error}") from None
    return poses if to_world is None else to_world @ poses


def image_message(pixels: Pixels, stamp: Any = None, frame_id: str = "") -> Any:
    """An rgb8 sensor_msgs/Image with a copy of (H,W,3) uint8 pixels.

    `stamp` is a builtin_interfaces/Time, by default zero.
    """
    image = encoded_image(pixels, "rgb8")
    image.header.stamp = stamp or Time()
    image.header.frame_id = frame_id
    return image


def tensor_message(name: str, tensor: torch.Tensor) -> Any:
    """A keepsake_ros/Tensor with a copy of a tensor of any shape, on any device."""
    dtype = str(tensor.dtype).removeprefix("torch.")
    message = msg.Tensor(name=name, dtype=dtype, shape=list(tensor.shape))
    fill(message.data, bytes_of(tensor))
    return message


def tensor_from(message: Any) -> torch.Tensor:
    """The tensor in a keepsake_ros/Tensor, on the CPU. It shares the message's data.

    Raises:
        InputError: The dtype is unknown, or the data does not fit the shape.
    """
    return tensor_of(message.name, message.dtype, message.shape, message.data)


def fill(field: "array.array[Any]", values: Any) -> None:
    """Appends a NumPy array to a message's sequence of numbers, in one copy.

    Assigning would copy twice, and some versions of rclpy would check each number in Python.
    """
    flat = np.ascontiguousarray(values, field.typecode).reshape(-1)
    field.frombytes(flat.view(np.uint8).data)


def byte_array(values: Any) -> "array.array[int]":
    """An array's bytes, in the one type that rclpy takes without checking each of them."""
    data = array.array("B")
    fill(data, np.ascontiguousarray(values).reshape(-1).view(np.uint8))
    return data


def encoded_image(values: Any, encoding: str) -> Any:
    """A sensor_msgs/Image from an (H,W) or (H,W,C) array that already has that encoding."""
    rows = np.ascontiguousarray(values)
    height, width = rows.shape[:2]
    image = Image(height=height, width=width, encoding=encoding, step=rows[:1].nbytes)
    fill(image.data, rows.view(np.uint8))
    return image


def time_message(stamp_ns: int) -> Any:
    return Time(sec=stamp_ns // SECOND, nanosec=stamp_ns % SECOND)


def point_message(position: Sequence[float]) -> Any:
    return Point(x=position[0], y=position[1], z=position[2])


def quaternion_message(xyzw: Sequence[float]) -> Any:
    return Quaternion(x=xyzw[0], y=xyzw[1], z=xyzw[2], w=xyzw[3])


def path_poses(path: Any) -> Floats:
    """The (N,4,4) poses of a nav_msgs/Path, in the frame that its header names."""
    frames = {frame_name(stamped.header.frame_id) for stamped in path.poses}
    if frames - {"", frame_name(path.header.frame_id)}:
        raise InputError(f"every pose should be in the path's frame, {path.header.frame_id!r}")
    return poses_from([stamped.pose for stamped in path.poses])


def intrinsics_from(message: Any) -> Intrinsics:
    return Intrinsics(*(getattr(message, name) for name in Intrinsics._fields))


def intrinsics_message(row: Floats) -> Any:
    return msg.Intrinsics(**Intrinsics.from_row(row)._asdict())


def keyframe_message(keyframe: Keyframe, *, with_pixels: bool) -> Any:
    """A message without pixels is shared, so do not change it."""
    if with_pixels:
        return keyframe_messages([keyframe])[0]
    if keyframe not in _descriptions:
        earlier = [msg.Frame(**_fields_of(frame)) for frame in keyframe.earlier_frames]
        _descriptions[keyframe] = msg.Keyframe(
            id=keyframe.id, earlier_frames=earlier, **_fields_of(keyframe)
        )
    return _descriptions[keyframe]


def keyframe_messages(keyframes: Sequence[Keyframe], held: Container[int] = ()) -> list[Any]:
    """With the images and tensors of those whose id is not held, which leave a GPU together."""
    wanted = [tensor for each in keyframes if each.id not in held for tensor in tensors_of(each)]
    on_host = iter(downloaded_for_query(wanted))
    messages = []
    for keyframe in keyframes:
        message = keyframe_message(keyframe, with_pixels=False)
        if keyframe.id not in held:
            pairs = zip(message.earlier_frames, keyframe.earlier_frames, strict=True)
            earlier = [_with_pixels(described, frame, on_host) for described, frame in pairs]
            message = _with_pixels(message, keyframe, on_host)
            message.earlier_frames = earlier
        messages.append(message)
    return messages


def keyframe_from(message: Any, held: Keyframe | None = None) -> Keyframe:
    """`held` has the images and tensors that the message leaves out."""
    parts = [*message.earlier_frames, message]
    held_frames = held.block if held else [None] * len(parts)
    *earlier, last = (
        _frame_from(message.id, part, held_frame)
        for part, held_frame in zip(parts, held_frames, strict=True)
    )
    return replace(last, earlier_frames=tuple(earlier)) if earlier else last


def chunk_message(frames: Frames, features: ArrayLike | None = None) -> Any:
    """A FrameChunk. `features` has a row for each frame or for each block."""
    seconds = frames.stamps // SECOND
    if seconds.min() < -_MOST_SECONDS or seconds.max() >= _MOST_SECONDS:
        raise InputError("stamps should be nanoseconds within 2^31 s of zero, as ROS's times are")
    chunk = msg.FrameChunk(block_size=frames.block_size)
    for index, generation in enumerate(frames.generations):
        chunk.frames.append(
            msg.Frame(
                stamp=time_message(int(frames.stamps[index])),
                origin=msg.Frame.GENERATED if generation else msg.Frame.OBSERVED,
                generation=generation,
                pose=pose_message(frames.poses[index]),
                intrinsics=intrinsics_message(frames.intrinsics[index]),
            )
        )
    if frames.images is not None:
        for frame, image in zip(chunk.frames, downloaded(frames.images), strict=True):
            frame.image = image_message(image.numpy(), frame.stamp)
    for name, values in frames.tensors.items():
        given = {index: tensor for index, tensor in enumerate(values) if tensor is not None}
        for index, tensor in zip(given, downloaded(list(given.values())), strict=True):
            chunk.frames[index].tensors.append(tensor_message(name, tensor))
    if features is not None:
        count = len(chunk.frames)
        rows = per_frame(as_tensor(features, "features"), count, frames.block_size)
        vectors = unit_features(rows, count, torch.device("cpu")).numpy()
        for frame, vector in zip(chunk.frames, vectors, strict=True):
            fill(frame.features, vector)
    return chunk


def _fields_of(keyframe: Keyframe) -> dict[str, Any]:
    """Those that Frame and Keyframe messages share, apart from pixels."""
    return {
        "stamp": time_message(keyframe.stamp_ns),
        "origin": _ORIGIN_CODES[keyframe.origin],
        "generation": keyframe.generation,
        "pose": pose_message(keyframe.pose),
        "intrinsics": intrinsics_message(np.array(keyframe.intrinsics)),
    }


def _with_pixels(described: Any, frame: Keyframe, on_host: Iterator[torch.Tensor]) -> Any:
    """`on_host` gives the frame's image and tensors next, in the order of `tensors_of`."""
    message = copy.copy(described)
    if frame.image is not None:
        message.image = image_message(next(on_host).numpy(), message.stamp)
    message.tensors = [tensor_message(name, next(on_host)) for name in frame.tensors]
    return message


def _frame_from(id: int, message: Any, held: Keyframe | None) -> Keyframe:
    pose = poses_from([message.pose])[0]
    if held:
        # Only the pose can have changed, at a loop closure.
        return replace(held, pose=pose)
    image = torch.from_numpy(open_raw(message.image).decode()) if message.image.width else None
    tensors = {tensor.name: tensor_from(tensor) for tensor in message.tensors}
    camera = intrinsics_from(message.intrinsics)
    return Keyframe(
        id, nanoseconds(message.stamp), message.generation, pose, camera, image, tensors
    )
