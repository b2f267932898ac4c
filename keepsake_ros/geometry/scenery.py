"""The surfaces that some cameras show, and where other cameras' rays meet them.

Pushing the surfaces into another camera leaves cracks, so that gives only a first guess. Each ray
then steps onto the surface that each camera shows near that guess.
"""

from typing import NamedTuple

import torch
from torch.nn import functional as F

from keepsake_ros.geometry import grids
from keepsake_ros.geometry.projection import Surfaces, along_rays, cell_rays, nearest_surfaces

# A ray has met its surface when one more step changes its nearness by less than this share.
_SETTLED = 0.1
_STEPS = 2


class Meetings(NamedTuple):
    """(N,K,P) for N targets, K cameras and P rays. Flags are ones and zeros, which are quicker."""

    # Along the target's ray. It is 0 where the ray meets nothing that the camera shows.
    nearness: torch.Tensor
    # The ray meets the side of the surface that the camera saw.
    facing: torch.Tensor
    # The camera measured its depth there. Elsewhere it is a guess from what lies around.
    measured: torch.Tensor


class Scenery:
    """Made from U grids of nearness, with (U,H,W) flags for the cells that count as measured.

    Its methods take the numbers of (N,K) or (K,) grids as `rows`, and (N,K,3,4) maps between the
    image points of those grids' cameras and of N targets.
    """

    def __init__(self, nearness: torch.Tensor, measured: torch.Tensor, scene_depth: float) -> None:
        self._default_nearness = 1 / scene_depth
        nearness = grids.filled(nearness, self._default_nearness)
        self._surfaces = Surfaces.of(nearness)
        self._measured = self._surfaces.table_of(measured)
        self._coarse_depths = F.threshold((measured / nearness)[:, ::2, ::2], 0, torch.nan)

    def first_guess(
        self,
        rows: torch.Tensor,
        to_targets: torch.Tensor,
        size: tuple[int, int],
        magnifications: tuple[int, ...] = (),
    ) -> torch.Tensor:
        """(N,H,W): about the nearness at which each of the targets' rays first meets a surface.

        Surfaces that are magnified so many times are also drawn on a grid that is as much coarser,
        so that what lies behind them does not show between their points.
        """
        rays = cell_rays(*self._coarse_depths.shape[1:], rows.device)
        depths = self._coarse_depths[rows].flatten(-2)
        points = along_rays(to_targets, rays, depths)
        nearness = nearest_surfaces(points, *size)
        for times in magnifications:
            height, width = (max(side // (times + 1), 1) for side in size)
            coarse = nearest_surfaces(points, height, width, depth_limit=depths / times)
            nearness = torch.maximum(nearness, grids.repeated(coarse, *size))
        return grids.filled(nearness, self._default_nearness)

    def trace(
        self, rows: torch.Tensor, from_targets: torch.Tensor, guess: torch.Tensor
    ) -> Meetings:
        """Follows the ray of each cell of an (N,H,W) guess at the targets' nearness."""
        eyes = from_targets[..., 3:]
        directions = from_targets[..., :3] @ cell_rays(*guess.shape[1:], guess.device)
        nearness = guess.flatten(1)[:, None]
        for _ in range(_STEPS):
            guess = nearness
            points = torch.addcdiv(eyes, directions, guess[:, :, None])
            cells = self._surfaces.cells(rows, points)
            nearness, clearance = self._surfaces.meet(cells, eyes, directions)
        settled = (nearness - guess).abs_().lt_(_SETTLED * guess)
        return Meetings(
            nearness.mul_(settled).nan_to_num_(0, 0, 0),
            clearance.gt_(0).mul_(settled),
            self._measured_in(cells),
        )

    def depth_shares(self, rows: torch.Tensor, image_points: torch.Tensor) -> torch.Tensor:
        """(N,K,P): the depth of (N,K,3,P) points over that of the surface behind or before them.

        Below 1, a point is in space that the camera saw to be empty. NaN: nothing was measured.
        """
        cells = self._surfaces.cells(rows, image_points)
        shares = self._surfaces.under(cells, image_points) * self._measured_in(cells)
        return F.threshold(shares, 0, torch.nan)

    def _measured_in(self, cells: torch.Tensor) -> torch.Tensor:
        return self._measured.index_select(0, cells.flatten()).view(cells.shape)
