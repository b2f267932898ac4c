"""A client's arguments as a Query, and the replies as the values that `Memory` gives."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from keepsake_ros import limits
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.compute.arrays import ArrayLike, as_floats, as_integers
from keepsake_ros.geometry.intrinsics import intrinsics_rows
from keepsake_ros.geometry.poses import checked_poses
from keepsake_ros.memory.conventions import DEFAULT_CONVENTIONS, Conventions
from keepsake_ros.memory.reader import check_skip_recent
from keepsake_ros.msg import Query
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import Rendered
from keepsake_ros.retrieval.work import check_k
from keepsake_ros.ros.convert import (
    CAMERA_ITSELF,
    MATRIX_ENTRIES,
    fill,
    intrinsics_message,
    path_poses,
)

_MOST_UINT32 = 2**32 - 1


def query_at(
    poses: Any, frame_id: str, pose_frame: str | None, camera: str | None, conventions: Conventions
) -> Any:
    """A Query for matrices in `frame_id`, or for a nav_msgs/Path, which names its own frame."""
    query = Query(pose_frame=pose_frame or "", camera=camera or "")
    query.header.frame_id = frame_id
    if hasattr(poses, "header"):
        query.header = poses.header
        poses = path_poses(poses)
    elif pose_frame in (None, "", CAMERA_ITSELF) and _restates_poses(conventions):
        # Conventions are about a camera's poses, so these cannot be a robot's.
        query.pose_frame = CAMERA_ITSELF
        poses = conventions.poses_in(poses)
    fill(query.pose_matrices, checked_poses(as_floats(poses, "poses"), limits.MAX_TARGETS))
    return query


def set_intrinsics(query: Any, intrinsics: ArrayLike | None) -> None:
    if intrinsics is None:
        return
    count = len(query.pose_matrices) // MATRIX_ENTRIES
    rows = intrinsics_rows(as_floats(intrinsics, "intrinsics"), count, None, None)
    if (rows == rows[0]).all():
        query.intrinsics = intrinsics_message(rows[0])
    else:
        query.pose_intrinsics = [intrinsics_message(row) for row in rows]


def set_choice(
    query: Any, k: int, exclude: Iterable[int] | None, origin: Origin | None, skip_recent: int
) -> None:
    """Says how many keyframes to choose, and among which."""
    check_k(k)
    check_skip_recent(skip_recent)
    query.k = int(k)
    query.origin = origin or ""
    query.skip_recent = min(int(skip_recent), _MOST_UINT32)
    if exclude is not None:
        fill(query.exclude_ids, as_integers(exclude, "exclude"))


def hits_from(reply: Any, keyframes: dict[int, Keyframe]) -> Hits:
    """From a Retrieval, and the keyframes that it names."""
    shape = -1, reply.k
    return Hits(
        np.array(reply.ids, np.int64).reshape(shape),
        np.array(reply.scores, np.float32).reshape(shape),
        np.array(reply.found, bool).reshape(shape),
        reply.instance,
        reply.version,
        keyframes,
        np.array(reply.coverage, np.float32),
    )


def rendered_from(reply: Any) -> Rendered:
    """From ~/render's reply."""
    shape = len(reply.images), reply.images[0].height, reply.images[0].width
    images = np.stack([np.frombuffer(image.data, np.uint8) for image in reply.images])
    masks = np.stack([np.frombuffer(mask.data, np.uint8) != 0 for mask in reply.masks])
    depths = np.stack([np.frombuffer(depth.data, np.float32) for depth in reply.depths])
    return Rendered(
        torch.from_numpy(images.reshape(*shape, 3)),
        torch.from_numpy(masks.reshape(shape)),
        torch.from_numpy(depths.reshape(shape)),
    )


def _restates_poses(conventions: Conventions) -> bool:
    return conventions.world_to_camera or conventions.axes != DEFAULT_CONVENTIONS.axes
