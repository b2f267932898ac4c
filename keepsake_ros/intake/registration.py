"""Lays a depth image over the colour image of another camera, or of another moment."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, angle_between
from keepsake_ros.geometry.projection import Cameras, cells_of
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.lens import Lens, as_grid, fitted, lens_of
from keepsake_ros.intake.messages import DepthImage, Metres

# Depth is left as it is unless some of it would move by this many of its cells...
_NEGLIGIBLE_CELLS = 0.5
# ...at this distance, where a step sideways moves it most.
_NEAREST_METRES = 0.5
_CRACK_KERNEL = np.ones((3, 3), np.uint8)


class PairedDepth(NamedTuple):
    """A depth image, still encoded, and how it relates to one colour image."""

    image: DepthImage
    # None if it covers the colour camera's image as published.
    calibration: Calibration | None
    # The depth camera at its own stamp, in the colour camera at the colour's.
    pose: Floats

    @property
    def is_as_published(self) -> bool:
        """Whether it lies over the colour image whatever that camera's axes and intrinsics are."""
        return self.calibration is None and bool(np.allclose(self.pose, np.eye(4), atol=1e-6))

    def over(self, colour: Intrinsics, colour_lens: Lens | None) -> Metres:
        """The depth over the image of the pinhole camera `colour`. Raises InputError if corrupt."""
        depth = self.image.decode()
        height, width = depth.shape
        if self.calibration is None:
            lens = colour_lens
            camera = as_grid(colour, width, height)
        else:
            lens = lens_of(self.calibration, width, height)
            camera = lens.pinhole() if lens else fitted(self.calibration.intrinsics, width, height)
        if lens:
            depth = lens.undistorted_depth(depth)
        if _is_aligned(camera, self.pose, colour):
            return depth
        return _reprojected(depth, camera, self.pose, colour)


def _is_aligned(camera: Intrinsics, pose: Floats, colour: Intrinsics) -> bool:
    focal = max(camera.fx, camera.fy)
    motion = angle_between(pose, np.eye(4)) + np.linalg.norm(pose[:3, 3]) / _NEAREST_METRES
    aligned = as_grid(colour, camera.width, camera.height)
    mismatch = np.abs(camera.corner_rays() - aligned.corner_rays()).max()
    return bool(focal * max(motion, mismatch) < _NEGLIGIBLE_CELLS)


def _reprojected(depth: Metres, camera: Intrinsics, pose: Floats, colour: Intrinsics) -> Metres:
    # One cell for each depth pixel: a finer grid would be mostly gaps.
    width = max(round(colour.width * min(camera.fx / colour.fx, 1)), 1)
    height = max(round(colour.height * min(camera.fy / colour.fy, 1)), 1)
    points = _camera(pose, camera).surface_points(torch.from_numpy(depth)[None])[0]
    image_points = _camera(np.eye(4), colour).project(points)[0]
    cells, distances, inside = cells_of(image_points, height, width)

    # In inverse depth the nearest surface is the largest value, and 0 is no surface at all.
    nearness = torch.zeros(height * width)
    nearness.scatter_reduce_(0, cells, torch.where(inside, 1 / distances, 0), "amax")
    # Rounding to cells leaves cracks in a surface, through which a farther one would show.
    grid = nearness.numpy().reshape(height, width)
    closed = np.asarray(cv2.morphologyEx(grid, cv2.MORPH_CLOSE, _CRACK_KERNEL), np.float32)
    closed[closed == 0] = np.nan
    return np.reciprocal(closed)


def _camera(pose: Floats, intrinsics: Intrinsics) -> Cameras:
    return Cameras.of(pose[None], np.array([intrinsics], float), np.zeros(3), torch.device("cpu"))
