"""Which frames of a path show a place again, and how to lay the first visit over the later one.

Both depend only on the path, so every video of that path is scored on the same pairs.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras
from keepsake_ros.intake.messages import SECOND, Pixels
from keepsake_ros.pictures.sheets import evenly

# The distance to what the camera sees, in metres, for a caller who does not know it.
INDOOR_DEPTH = 3.0
LEAST_SECONDS_APART = 5
_MOST_DEGREES = 20.0
# How far apart two visits may stand, as a share of the scene's depth. Without depth, only the
# turn between them can be undone, so they must leave almost no parallax.
_MOST_SHIFT_WITH_DEPTH = 0.3
_MOST_SHIFT_WITHOUT_DEPTH = 0.005
_LEAST_SHARED_VIEW = 0.5
# Bounds the search on a very long path.
_MOST_FRAMES_SEARCHED = 4000
_POSE_ROUNDING = 1e-6


class Revisit(NamedTuple):
    """The numbers of two frames."""

    first: int
    again: int


def retraced(poses: Floats) -> list[Revisit]:
    """Frames i and N - 1 - i of a path that retraces its steps exactly. Otherwise, no pairs."""
    if not _are_same(poses, poses[::-1]):
        return []
    return [Revisit(frame, len(poses) - 1 - frame) for frame in range(len(poses) // 2)]


def find_revisits(
    poses: Floats,
    stamps_ns: NDArray[np.int64],
    *,
    has_depth: bool,
    scene_depth: float = INDOOR_DEPTH,
    most: int = 400,
) -> list[Revisit]:
    """Pairs frames with the nearest frame of the first visit to their place, 5 s or more earlier.

    `poses` is (N,4,4) and the stamps rise. Up to `most` pairs are given, spread over the path.
    A frame whose camera stayed in its place all that time is no revisit.
    """
    most_shift = scene_depth * (_MOST_SHIFT_WITH_DEPTH if has_depth else _MOST_SHIFT_WITHOUT_DEPTH)
    positions, directions = poses[:, :3, 3], poses[:, :3, 2]
    pairs = []
    for again in evenly(range(len(poses)), _MOST_FRAMES_SEARCHED):
        # Both are 1 at their limit.
        shifts = np.linalg.norm(positions[:again] - positions[again], axis=1) / most_shift
        cosines = (directions[:again] @ directions[again]).clip(-1, 1)
        turns = np.arccos(cosines) / math.radians(_MOST_DEGREES)
        alike = np.flatnonzero((shifts < 1) & (turns < 1))
        if len(alike) == 0:
            continue
        first_visit = alike[alike - alike[0] == np.arange(len(alike))]
        has_left = first_visit[-1] < again - 1
        first = int(first_visit[np.argmin(shifts[first_visit] + turns[first_visit])])
        if has_left and stamps_ns[again] - stamps_ns[first] >= LEAST_SECONDS_APART * SECOND:
            pairs.append(Revisit(first, again))
    return evenly(pairs, most)


class Alignment(NamedTuple):
    """For each pixel of a later view: where it lies in the first view, and whether that saw it."""

    # (H,W,2) columns and rows.
    places: NDArray[np.float32]
    # (H,W)
    mask: NDArray[np.bool_]

    @classmethod
    def between(
        cls,
        first_pose: Floats,
        again_pose: Floats,
        camera: Intrinsics,
        first_depth: NDArray[np.float32] | None = None,
        again_depth: NDArray[np.float32] | None = None,
    ) -> "Alignment":
        """Depths are (H,W) metres. Without both, only the turn between the views is undone."""
        size = camera.height, camera.width
        poses = np.array([first_pose, again_pose])
        if first_depth is None or again_depth is None or _are_same(first_pose, again_pose):
            poses[0, :3, 3] = poses[1, :3, 3]
            first_depth, again_depth = None, np.ones(size, np.float32)
        first, again = (cameras_at(pose[None], camera, poses[1, :3, 3]) for pose in poses)
        points = again.surface_points(torch.tensor(again_depth)[None])[0]
        places = pixels_of(first, points, camera)[0]
        if first_depth is None:
            edges = np.array([camera.width, camera.height]) - 0.5
            seen = ((places > -0.5) & (places < edges)).all(axis=1)
        else:
            ranges = points.norm(dim=0)
            seen = first.see(torch.tensor(first_depth)[None], points, ranges)[0].numpy()
        return cls(np.nan_to_num(places).reshape(*size, 2), seen.reshape(size))

    @property
    def is_usable(self) -> bool:
        """Whether the two views share enough to be compared."""
        return bool(self.mask.mean() >= _LEAST_SHARED_VIEW)

    def apply(self, first_image: Pixels) -> Pixels:
        """The first image as the later camera would see it. It holds only where `mask` is true."""
        columns, rows = cv2.split(self.places)
        moved = cv2.remap(
            first_image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(moved, np.uint8)


def cameras_at(poses: Floats, camera: Intrinsics, origin: Floats) -> Cameras:
    """One camera at (N,4,4) poses, on the CPU."""
    return Cameras.of(poses, np.tile(camera, (len(poses), 1)), origin, torch.device("cpu"))


def pixels_of(cameras: Cameras, points: torch.Tensor, camera: Intrinsics) -> NDArray[np.float32]:
    """(N,P,2) columns and rows of (3,P) world points. NaN for a point behind the camera."""
    image_points = cameras.project(points).permute(0, 2, 1)
    depths = image_points[..., 2:]
    shares = image_points[..., :2] / depths.where(depths > 0, torch.nan)
    return (shares * torch.tensor([camera.width, camera.height]) - 0.5).contiguous().numpy()


def _are_same(poses: Floats, others: Floats) -> bool:
    return np.allclose(poses, others, rtol=0, atol=_POSE_ROUNDING)
