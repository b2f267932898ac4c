"""A keyframe as parts of a snapshot, and back.

Its pose, trust and marks can change, so they are a small part of their own. Each frame of its block
is a large part that never does.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros import limits
from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.bank.grids import COLOUR_GRID_SHAPE, DEPTH_GRID_SHAPE
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.bank.packed import Codec, DecodedCache, Held, Packed
from keepsake_ros.compute.arrays import bytes_of
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.memory.parts import Archive, Entry, Part, dtype_name, dtype_named

LEAST_STAMP_NS = -(2**63)
_MOST_INTEGER = 2**63 - 1
_MOST_PIXELS = 1e15
_TENSOR = "tensors."
_GRIDS = {
    "depth_grid": (DEPTH_GRID_SHAPE, torch.float32),
    "colour_grid": ((*COLOUR_GRID_SHAPE, 3), torch.uint8),
}
# Until a memory takes the keyframes over. It keeps nothing.
_ON_THE_HOST = DecodedCache(torch.device("cpu"))


def keyframe_part(keyframe: Keyframe, trust: float, pinned: bool, doubted: bool) -> Part:
    earlier = [_entry_of(frame) for frame in keyframe.earlier_frames]
    own = {"id": keyframe.id, "trust": trust, "pinned": pinned, "doubted": doubted}
    return Part(own | _entry_of(keyframe) | {"earlier_frames": earlier})


def frame_names(id: int, frames: int) -> list[str]:
    return [f"frame/{id}/{index}" for index in range(frames)]


def frame_parts(
    keyframe: Keyframe, features: NDArray[np.float32] | None
) -> Iterator[tuple[str, Part]]:
    """For a keyframe on the host."""
    block = keyframe.block
    for name, frame in zip(frame_names(keyframe.id, len(block)), block, strict=True):
        held = {_TENSOR + key: each for key, each in frame.held_tensors.items()}
        if frame.held_image is not None:
            held["image"] = frame.held_image
        arrays = {key: _array_of(each) for key, each in held.items()}
        if frame is keyframe:
            small = {"features": features} | {key: getattr(frame, key) for key in _GRIDS}
            arrays |= {key: torch.tensor(each) for key, each in small.items() if each is not None}
        packed = {
            key: (each.codec, dtype_name(each.dtype), each.shape)
            for key, each in held.items()
            if isinstance(each, Packed)
        }
        yield name, Part({"packed": packed}, arrays)


def read_keyframe(entry: Entry, archive: Archive) -> tuple[Keyframe, torch.Tensor | None]:
    """On the host, with its features. It raises if anything is malformed."""
    id = checked_integer(entry["id"])
    entries = [*entry["earlier_frames"], entry]
    parts = [archive.part(name) for name in frame_names(id, len(entries))]
    *earlier, last = (_frame_of(id, *pair) for pair in zip(entries, parts, strict=True))
    arrays = parts[-1].arrays
    grids = {key: _checked_grid(arrays[key], *_GRIDS[key]) for key in _GRIDS if key in arrays}
    keyframe = replace(last, image=last.held_image, earlier_frames=tuple(earlier), **grids)
    return keyframe, arrays.get("features")


def checked_integer(value: object, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= _MOST_INTEGER:
        raise ValueError(f"{value!r} is not a usable integer")
    return value


def _entry_of(frame: Keyframe) -> Entry:
    return {
        "stamp_ns": frame.stamp_ns,
        "generation": frame.generation,
        "pose": frame.pose.tolist(),
        "mount": None if frame.mount is None else frame.mount.tolist(),
        "intrinsics": frame.intrinsics,
    }


def _array_of(held: Held) -> torch.Tensor:
    if isinstance(held, Packed):
        return torch.tensor(np.frombuffer(held.data, np.uint8))
    return held


def _frame_of(id: int, entry: Entry, part: Part) -> Keyframe:
    held: dict[str, Held] = dict(part.arrays)
    for key, description in part.entry["packed"].items():
        held[key] = _checked_packed(part.arrays[key], *description)
    image = held.get("image")
    if image is not None:
        height, width, channels = image.shape
        check_image_size(width, height)
        if (channels, image.dtype) != (3, torch.uint8):
            raise ValueError("an image is not uint8 RGB")
    tensors = {key.removeprefix(_TENSOR): held[key] for key in held if key.startswith(_TENSOR)}
    return Keyframe(
        id=id,
        stamp_ns=checked_integer(entry["stamp_ns"], LEAST_STAMP_NS),
        generation=checked_integer(entry["generation"]),
        pose=_checked_pose(entry["pose"]),
        intrinsics=_checked_intrinsics(entry["intrinsics"]),
        image=None,
        tensors={},
        mount=None if entry["mount"] is None else _checked_pose(entry["mount"]),
    ).holding(image, tensors)


def _checked_packed(data: torch.Tensor, codec: Codec, dtype: str, shape: list[int]) -> Packed:
    sides = tuple(map(checked_integer, shape))
    packed = Packed(codec, bytes_of(data).tobytes(), dtype_named(dtype), sides, _ON_THE_HOST)
    if codec not in get_args(Codec) or packed.nbytes > limits.MAX_TENSOR_BYTES_PER_FRAME:
        raise ValueError("a compressed tensor is malformed")
    packed.check()
    return packed


def _checked_grid(grid: torch.Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Any:
    if (grid.shape, grid.dtype) != (shape, dtype) or (grid < 0).any() or grid.isinf().any():
        raise ValueError("a grid is malformed")
    # A view would keep a tensor's objects alive too.
    return grid.numpy().copy()


def _checked_pose(values: object) -> Floats:
    """The very numbers that were saved, since checking may round them anew."""
    pose = np.array(values, np.float64)
    checked_poses(pose[None].copy(), 1)
    pose.flags.writeable = False
    return pose


def _checked_intrinsics(values: object) -> Intrinsics:
    row = np.array(values, np.float64)
    camera = Intrinsics.from_row(row)
    positive = min(camera.fx, camera.fy, camera.width, camera.height) > 0
    if not (positive and (np.abs(row) < _MOST_PIXELS).all()):
        raise ValueError("a keyframe's intrinsics are malformed")
    return camera
