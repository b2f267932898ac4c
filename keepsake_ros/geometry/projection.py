"""Projection and visibility, for the policy, retrieval, rendering and the measures alike.

An image point is (u z, v z, z): z is the depth along the optical axis, and u and v run from 0 to 1
between the image's outer edges. A depth grid of any size can therefore lie over any image.
"""

from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.geometry.poses import Floats

# A camera sees a surface point that is within this share of its own depth there...
DEPTH_TOLERANCE = 0.08
# ...and at most this many times as far from it as from the camera that asks for the point.
MOST_RANGE_RATIO = 2.0


class Cameras(NamedTuple):
    """N pinhole cameras as float32 tensors, in a world that is shifted to an origin near them."""

    # (N,3,4) maps from image points to the world, and back.
    to_world: torch.Tensor
    to_image: torch.Tensor

    @classmethod
    def of(
        cls, poses: Floats, intrinsics: Floats, origin: Floats, device: torch.device
    ) -> "Cameras":
        """From (N,4,4) poses and (N,6) intrinsics. The shift keeps UTM positions exact."""
        fx, fy, cx, cy, width, height = intrinsics.T
        normalised = np.zeros((len(poses), 3, 3))
        normalised[:, 0, 0], normalised[:, 0, 2] = fx / width, (cx + 0.5) / width
        normalised[:, 1, 1], normalised[:, 1, 2] = fy / height, (cy + 0.5) / height
        normalised[:, 2, 2] = 1
        positions = poses[:, :3, 3:] - origin[:, None]
        turn = normalised @ poses[:, :3, :3].swapaxes(1, 2)
        to_world = np.concatenate([np.linalg.inv(turn), positions], axis=2)
        to_image = np.concatenate([turn, -turn @ positions], axis=2)
        both = torch.from_numpy(np.array([to_world, to_image], np.float32)).to(device)
        return cls(both[0], both[1])

    @property
    def positions(self) -> torch.Tensor:
        """(N,3,1)"""
        return self.to_world[:, :, 3:]

    def surface_points(self, depths: torch.Tensor) -> torch.Tensor:
        """(N,3,H*W) world points at the cell centres of (N,H,W) depths. NaN stays NaN."""
        _, height, width = depths.shape
        v, u = ((torch.arange(n, device=depths.device) + 0.5) / n for n in (height, width))
        rays = torch.stack(
            [u.repeat(height), v.repeat_interleave(width), u.new_ones(height * width)]
        )
        return (self.to_world[:, :, :3] @ rays) * depths.flatten(1)[:, None] + self.positions

    def project(self, points: torch.Tensor) -> torch.Tensor:
        """(N,3,P) image points of (3,P) world points."""
        maps = self.to_image.flatten(0, 1)
        return torch.addmm(maps[:, 3:], maps[:, :3], points).unflatten(0, (-1, 3))

    def see(self, depths: torch.Tensor, points: torch.Tensor, ranges: torch.Tensor) -> torch.Tensor:
        """(N,P) flags: which cameras, with (N,H,W) depths, see which of (3,P) surface points.

        `ranges` has each point's distance from the camera that asks for it.
        """
        cells, point_depths, inside = cells_of(self.project(points), *depths.shape[1:])
        own_depths = depths.flatten(1).gather(1, cells)
        on_surface = (point_depths - own_depths).abs() <= DEPTH_TOLERANCE * own_depths
        distances_squared = (points - self.positions).square().sum(1)
        return inside & on_surface & (distances_squared <= (MOST_RANGE_RATIO * ranges) ** 2)


def cells_of(
    image_points: torch.Tensor, height: int, width: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For (...,3,P) image points: the flat cell of a grid, the depth, and whether it is in view."""
    across, down, depth = image_points.unbind(-2)
    inside = (torch.minimum(across, down) >= 0) & (torch.maximum(across, down) < depth)
    column = (across / depth * width).nan_to_num(0).clamp(0, width - 1).long()
    row = (down / depth * height).nan_to_num(0).clamp(0, height - 1).long()
    return row * width + column, depth, inside
