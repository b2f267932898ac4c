"""A keyframe as an entry of a snapshot's manifest, and back."""

from dataclasses import replace

import numpy as np
import torch

from keepsake_ros.bank.frames import checked_images
from keepsake_ros.bank.grids import checked_colour_grids
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.memory.archive import ArchiveReader, ArchiveWriter, Entry

LEAST_STAMP_NS = -(2**63)
_MOST_INTEGER = 2**63 - 1
_MOST_PIXELS = 1e15


def entry_of(keyframe: Keyframe, archive: ArchiveWriter) -> Entry:
    # A thumbnail is stored only where there is no image to make it from again.
    thumbnail = keyframe.colour_grid if keyframe.image is None else None
    return {
        "id": keyframe.id,
        **_entry_of_frame(keyframe, archive),
        "colour_grid": None if thumbnail is None else archive.put(torch.from_numpy(thumbnail)),
        "earlier_frames": [_entry_of_frame(frame, archive) for frame in keyframe.earlier_frames],
    }


def keyframe_of(entry: Entry, archive: ArchiveReader) -> Keyframe:
    """On the host. It raises if the entry is malformed."""
    id = checked_integer(entry["id"])
    thumbnail = None
    if entry["colour_grid"] is not None:
        (thumbnail,) = checked_colour_grids([archive.get(entry["colour_grid"])], 1)
    return replace(
        _frame_of(entry, id, archive),
        colour_grid=thumbnail,
        earlier_frames=tuple(_frame_of(each, id, archive) for each in entry["earlier_frames"]),
    )


def checked_integer(value: object, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= _MOST_INTEGER:
        raise ValueError(f"{value!r} is not a usable integer")
    return value


def _entry_of_frame(frame: Keyframe, archive: ArchiveWriter) -> Entry:
    return {
        "stamp_ns": frame.stamp_ns,
        "generation": frame.generation,
        "pose": frame.pose.tolist(),
        "mount": None if frame.mount is None else frame.mount.tolist(),
        "intrinsics": frame.intrinsics,
        "image": archive.put(frame.image),
        "tensors": {name: archive.put(tensor) for name, tensor in frame.tensors.items()},
    }


def _frame_of(entry: Entry, id: int, archive: ArchiveReader) -> Keyframe:
    image = None if entry["image"] is None else checked_images([archive.get(entry["image"])])[0]
    return Keyframe(
        id=id,
        stamp_ns=checked_integer(entry["stamp_ns"], LEAST_STAMP_NS),
        generation=checked_integer(entry["generation"]),
        pose=_checked_pose(entry["pose"]),
        intrinsics=_checked_intrinsics(entry["intrinsics"]),
        image=image,
        tensors={name: archive.get(each) for name, each in entry["tensors"].items()},
        mount=None if entry["mount"] is None else _checked_pose(entry["mount"]),
    )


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
