"""Projection and visibility, for the policy, retrieval, rendering and the measures alike.

An image point is (u z, v z, z): z is the depth along the optical axis, and u and v run from 0 to 1
between the image's outer edges. A depth grid of any size can therefore lie over any image.
Nearness is one over depth. It is 0 where nothing is known, and linear across the image of a plane.
"""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from keepsake_ros.compute.device import uploaded
from keepsake_ros.geometry.grids import blurred
from keepsake_ros.geometry.poses import Floats

# A camera sees a surface point that is within this share of its own depth there...
DEPTH_TOLERANCE = 0.08
# ...and at most this many times as far from it as from the camera that asks for the point.
MOST_RANGE_RATIO = 2.0
# Points nearer than this many metres, or behind the camera, are out of view.
_NEAREST = 1e-6
# Between close cells, noise would swamp a surface's slope, so it is averaged over wider spans.
_SLOPES_PER_WIDTH = 24


class Cameras(NamedTuple):
    """N pinhole cameras as tensors, in a world that is shifted to an origin near them."""

    # (N,3,4) maps from image points to the world, and back.
    to_world: torch.Tensor
    to_image: torch.Tensor

    @classmethod
    def of(
        cls,
        poses: Floats,
        intrinsics: Floats,
        origin: Floats,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> "Cameras":
        """From (N,4,4) poses and (N,6) intrinsics. The shift keeps UTM positions exact."""
        fx, fy, cx, cy, width, height = intrinsics.T
        # As in OpenCV and ROS, whole pixel coordinates are pixel centres.
        normalised = np.zeros((len(poses), 3, 3))
        normalised[:, 0, 0], normalised[:, 0, 2] = fx / width, (cx + 0.5) / width
        normalised[:, 1, 1], normalised[:, 1, 2] = fy / height, (cy + 0.5) / height
        normalised[:, 2, 2] = 1
        positions = poses[:, :3, 3:] - origin[:, None]
        turn = normalised @ poses[:, :3, :3].swapaxes(1, 2)
        to_world = np.concatenate([np.linalg.inv(turn), positions], axis=2)
        to_image = np.concatenate([turn, -turn @ positions], axis=2)
        (both,) = uploaded([torch.from_numpy(np.array([to_world, to_image])).to(dtype)], device)
        return cls(both[0], both[1])

    @property
    def positions(self) -> torch.Tensor:
        """(N,3,1)"""
        return self.to_world[..., 3:]

    def take(self, index: slice | torch.Tensor | tuple[slice, None]) -> "Cameras":
        return Cameras(self.to_world[index], self.to_image[index])

    def maps_to(self, others: "Cameras") -> torch.Tensor:
        """(...,3,4) float32 maps from these cameras' image points to the others', broadcast."""
        maps = others.to_image[..., :3] @ self.to_world
        maps[..., 3] += others.to_image[..., 3]
        return maps.float()

    def surface_points(self, depths: torch.Tensor) -> torch.Tensor:
        """(N,3,H*W) world points at the cell centres of (N,H,W) depths. NaN stays NaN."""
        rays = cell_rays(*depths.shape[1:], depths.device)
        return along_rays(self.to_world, rays, depths.flatten(1))

    def project(self, points: torch.Tensor) -> torch.Tensor:
        """(N,3,P) image points of (3,P) world points."""
        maps = self.to_image.flatten(0, 1)
        return torch.addmm(maps[:, 3:], maps[:, :3], points).view(
            len(maps) // 3, 3, points.shape[1]
        )

    def see(self, depths: torch.Tensor, points: torch.Tensor, ranges: torch.Tensor) -> torch.Tensor:
        """(N,P) flags: which cameras, with (N,H,W) depths, see which of (3,P) surface points.

        `ranges` has each point's distance from the camera that asks for it.
        """
        image_points = self.project(points)
        cells = _bordered_cells(image_points, *depths.shape[1:])
        own_depths = _bordered(depths, torch.nan).flatten(1).gather(1, cells)
        on_surface = (image_points[:, 2] - own_depths).abs_() <= DEPTH_TOLERANCE * own_depths
        distances_squared = (points - self.positions).square_().sum(1)
        return on_surface & (distances_squared <= (MOST_RANGE_RATIO * ranges) ** 2)

    def near_enough(
        self, targets: "Cameras", rays: torch.Tensor, nearness: torch.Tensor
    ) -> torch.Tensor:
        """The range test of `see`, as (N,K,P) ones, for (N,K) cameras and (N,1) targets.

        The points lie at (N,K,P) nearness along the targets' (3,P) rays.
        """
        directions = targets.to_world[:, 0, :, :3].float() @ rays
        offsets = (self.positions - targets.positions)[..., 0].float()
        # |direction - nearness offset|^2 <= ratio^2 |direction|^2, multiplied out.
        excess = offsets.square().sum(2, keepdim=True) * nearness - 2 * (offsets @ directions)
        allowed = (MOST_RANGE_RATIO**2 - 1) * directions.square().sum(1, keepdim=True)
        return excess.mul_(nearness).le_(allowed)


class Surfaces(NamedTuple):
    """What N depth grids show, as a small piece of a plane in each cell."""

    # (3,N*(H+2)*(W+2)) planes p, such that p . x = 1 for the image points x on them. Each grid has
    # a border of NaN, where points out of view land.
    planes: torch.Tensor
    height: int
    width: int

    @classmethod
    def of(cls, nearness: torch.Tensor) -> "Surfaces":
        """From (N,H,W) nearness without gaps, at least two cells a side."""
        _, height, width = nearness.shape
        u, v, _ = cell_rays(height, width, nearness.device).view(3, height, width)
        span = width // _SLOPES_PER_WIDTH
        per_u = blurred(_slopes(nearness, 2), span) * width
        per_v = blurred(_slopes(nearness, 1), span) * height
        planes = torch.stack([per_u, per_v, nearness - per_u * u - per_v * v])
        return cls(_bordered(planes, torch.nan).flatten(1), height, width)

    def cells(self, rows: torch.Tensor, image_points: torch.Tensor) -> torch.Tensor:
        """(...,P) places in `planes` of (...,3,P) image points in the grids numbered (...) rows."""
        cells = _bordered_cells(image_points, self.height, self.width)
        return cells.add_(rows[..., None] * ((self.height + 2) * (self.width + 2)))

    def table_of(self, values: torch.Tensor) -> torch.Tensor:
        """Lays out (N,H,W) values so that `cells` index them. Out of view they are zero."""
        return _bordered(values, 0).flatten()

    def under(self, cells: torch.Tensor, image_points: torch.Tensor) -> torch.Tensor:
        """(...,P): the points' depth over the depth of the surface in their cells.

        Below 1 a point is in front of the surface. It is NaN out of view.
        """
        return _dot(self._planes_in(cells), image_points)

    def meet(
        self, cells: torch.Tensor, eyes: torch.Tensor, directions: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Where rays meet the planes of (...,P) cells.

        A ray is the image points `eyes + depth * directions`, of shapes (...,3,1) and (...,3,P).
        Returns the nearness along each ray, and the eye's clearance from the plane, which is
        positive on the side that the grid's own camera saw, and NaN out of view.
        """
        planes = self._planes_in(cells)
        clearance = 1 - _dot(planes, eyes)
        return _dot(planes, directions).div_(clearance), clearance

    def _planes_in(self, cells: torch.Tensor) -> list[torch.Tensor]:
        return [part.index_select(0, cells.flatten()).view(cells.shape) for part in self.planes]


@functools.lru_cache(maxsize=16)
def cell_rays(height: int, width: int, device: torch.device) -> torch.Tensor:
    """(3,H*W) image points at a depth of 1, for the centres of a grid's cells. Read only."""
    v, u = (
        (torch.arange(count, dtype=torch.float32, device=device) + 0.5) / count
        for count in (height, width)
    )
    return torch.stack([u.repeat(height), v.repeat_interleave(width), u.new_ones(height * width)])


def along_rays(maps: torch.Tensor, rays: torch.Tensor, depths: torch.Tensor) -> torch.Tensor:
    """(...,3,P): where (...,3,4) maps take the points at (...,P) depths along (3,P) rays."""
    return torch.addcmul(maps[..., 3:], maps[..., :3] @ rays, depths[..., None, :])


def in_view(maps: torch.Tensor, points: torch.Tensor, scale: float = 1.0) -> torch.Tensor:
    """(...,P) ones where (...,3,4) maps take (3,P) points, times a scale, into the image."""
    across, down, depth = maps.unbind(-2)
    edges = torch.stack([across, depth - across, down, depth - down]).view(-1, 4)
    clearances = torch.addmm(edges[:, 3:], edges[:, :3], points, alpha=scale)
    return clearances.view(4, *maps.shape[:-2], -1).amin(0).gt_(0)


def nearest_surfaces(
    image_points: torch.Tensor, height: int, width: int, depth_limit: torch.Tensor | None = None
) -> torch.Tensor:
    """A z-buffer: the (N,H,W) nearness of the nearest of (N,K,3,P) image points in each cell.

    Points deeper than their (N,K,P) `depth_limit` are left out.
    """
    cells, depths = _bordered_cells(image_points, height, width), image_points[..., 2, :]
    nearness = depths.reciprocal()
    if depth_limit is not None:
        nearness *= depths <= depth_limit
    buffer = nearness.new_zeros(len(cells), (height + 2) * (width + 2))
    buffer.scatter_reduce_(1, cells.flatten(1), nearness.flatten(1), "amax")
    return buffer.view(-1, height + 2, width + 2)[:, 1:-1, 1:-1]


def cells_of(
    image_points: torch.Tensor, height: int, width: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For (...,3,P) image points: the flat cell of a grid, the depth, and whether it is in view."""
    numbers = torch.arange(height * width, device=image_points.device).view(height, width)
    cells = _bordered(numbers, -1).flatten()[_bordered_cells(image_points, height, width)]
    return cells.clamp(min=0), image_points[..., 2, :], cells >= 0


def _bordered(grids: torch.Tensor, value: float) -> torch.Tensor:
    return F.pad(grids, (1, 1, 1, 1), value=value)


def _bordered_cells(image_points: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Flat cells in a grid with a border, which spares a test of whether each point is in view."""
    across, down, depth = image_points.unbind(-2)
    # In place, because this is where queries, renders and the policy spend their time.
    nearness = F.threshold(depth, _NEAREST, torch.nan).reciprocal_()
    column = (across * nearness).mul_(width).add_(1).clamp_(0, width + 1).floor_()
    row = nearness.mul_(down).mul_(height).add_(1).clamp_(0, height + 1).floor_()
    # float32 counts exactly up to 2**24.
    if (height + 2) * (width + 2) > 1 << 24:
        column, row = column.double(), row.double()
    return column.add_(row, alpha=width + 2).nan_to_num_(0).long()


def _slopes(nearness: torch.Tensor, axis: int) -> torch.Tensor:
    """The change from cell to cell: the gentler of the two sides', so that edges stay sharp."""
    steps = nearness.diff(dim=axis)
    before = torch.cat([steps.narrow(axis, min(1, steps.shape[axis] - 1), 1), steps], axis)
    after = torch.cat([steps, steps.narrow(axis, -min(2, steps.shape[axis]), 1)], axis)
    # Zero where the sides slope opposite ways.
    return before.clamp_(after.clamp(max=0), after.clamp(min=0))


def _dot(planes: list[torch.Tensor], points: torch.Tensor) -> torch.Tensor:
    across, down, depth = points.unbind(-2)
    return (planes[0] * across).addcmul_(planes[1], down).addcmul_(planes[2], depth)
