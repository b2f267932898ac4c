"""What the keyframes' depth says: where surfaces are, and what they hide."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.depth import depth_in
from keepsake_ros.bank.keyframe import Keyframe

# Samples a side of a keyframe's depth, and cells a side of a target's.
_SIDE = 24
_CELLS = 8
_NEAREST_KEYFRAMES = 12
# A point is hidden when it is this much further than the surface before it.
_TOLERANCE = 1.15
_grids: WeakKeyDictionary[Keyframe, NDArray[np.float32] | None] = WeakKeyDictionary()


def depth_grids(bank: Bank) -> NDArray[np.float32] | None:
    """(B,S,S) metres, NaN where unknown. None if no keyframe has any."""
    grids = [_grid(keyframe) if keyframe.tensors else None for keyframe in bank.keyframes]
    if all(grid is None for grid in grids):
        return None
    unknown = np.full((_SIDE, _SIDE), np.nan, np.float32)
    return np.stack([unknown if grid is None else grid for grid in grids])


def _grid(keyframe: Keyframe) -> NDArray[np.float32] | None:
    if keyframe not in _grids:
        grid = depth_in(keyframe.tensors, _SIDE)
        _grids[keyframe] = grid if grid is not None and np.isfinite(grid).any() else None
    return _grids[keyframe]


class Surfaces:
    """Cameras are given as maps to the world from (u z, v z, z, 1), with u and v from 0 to 1."""

    def __init__(self, grids: NDArray[np.float32], to_world: torch.Tensor) -> None:
        self._depths = torch.from_numpy(grids).to(to_world.device).flatten(1)
        self._limits = (self._depths * _TOLERANCE).nan_to_num_(torch.inf, torch.inf)
        self._known = self._depths.isfinite().any(1)
        self._to_world, self._from_world = to_world, to_world.inverse()[:, :3]
        steps = (torch.arange(_SIDE, dtype=torch.float32, device=to_world.device) + 0.5) / _SIDE
        self._rays = torch.stack(
            [steps.repeat(_SIDE), steps.repeat_interleave(_SIDE), steps.new_ones(_SIDE**2)]
        )

    def moved_onto(
        self, samples: torch.Tensor, targets: torch.Tensor, closeness: torch.Tensor
    ) -> torch.Tensor:
        """(N,4,S): each target's samples, on the first surface that its nearest keyframes know."""
        count = min(_NEAREST_KEYFRAMES, len(self._depths))
        nearest = (closeness * self._known).topk(count).indices
        change = (targets.inverse()[:, None, :3] @ self._to_world[nearest]).float()
        points = (change[..., :3] @ self._rays).mul_(self._depths[nearest][:, :, None])
        cells, depth, inside = _cells(points.add_(change[..., 3:]), _CELLS)
        first = depth.new_full((len(targets), _CELLS**2), torch.inf)
        first.scatter_reduce_(
            1, cells.flatten(1), depth.where(inside, torch.inf).flatten(1), "amin"
        )
        found = first[:, _cells(samples[:3], _CELLS)[0]]
        moved = samples.repeat(len(targets), 1, 1)
        moved[:, :3] *= (found / samples[2]).where(found.isfinite(), 1)[:, None]
        return moved

    def seen(self, samples: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """(N,B,S) ones where a sample is in a keyframe's view and not behind what it shows."""
        change = (self._from_world.flatten(0, 1) @ targets).float()
        cells, depth, inside = _cells(
            (change @ samples).view(len(targets), -1, 3, samples.shape[2]), _SIDE
        )
        limits = self._limits.expand(len(targets), -1, -1).gather(2, cells)
        return (inside & (depth <= limits)).float()


def _cells(points: torch.Tensor, side: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For (...,3,P) points: the image cell, the depth, and whether it is in view."""
    across, down, depth = points.unbind(-2)
    inside = (torch.minimum(across, down) >= 0) & (torch.maximum(across, down) < depth)
    per_depth = side / depth
    column, row = (
        (part * per_depth).nan_to_num_(0).clamp_(0, side - 1).floor_() for part in (across, down)
    )
    return row.mul_(side).add_(column).long(), depth, inside
