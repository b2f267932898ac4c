"""Cameras as MemCam and WorldMem see them: a window of azimuth and elevation, without roll."""

import math
from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.compute.device import uploaded
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.settings.memory import Axis

_BOTH_SIDES = np.array([-1, 1])


def z_up(poses: Floats, up: Axis) -> Floats:
    """The (N,3,4) upper rows of the poses, in a world that is turned so that z is up."""
    axis = "xyz".index(up[-1])
    turned = poses.take([(axis + 1) % 3, (axis + 2) % 3, axis], axis=1)
    return turned * [[1], [-1], [-1]] if up.startswith("-") else turned


def yaw_and_pitch(turned: Floats) -> tuple[Floats, Floats]:
    """(N,1) radians each."""
    x, y, z = turned[:, :, 2:3].swapaxes(0, 1)
    return np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))


class LevelViews(NamedTuple):
    """Cameras in a world that has been turned so that z is up."""

    positions: torch.Tensor
    # (N,2,2) inward normals of the two upright planes that bound the azimuth.
    sides: torch.Tensor
    # (N,2) slopes of the lowest and the highest elevation.
    slopes: torch.Tensor

    @classmethod
    def of(
        cls, poses: Floats, up: Axis, half_angles_deg: tuple[float, float], device: torch.device
    ) -> "LevelViews":
        half_width, half_height = map(math.radians, half_angles_deg)
        turned = z_up(poses, up)
        yaw, pitch = yaw_and_pitch(turned)
        inward = yaw + _BOTH_SIDES * (math.pi / 2 - half_width)
        sides = np.stack([np.cos(inward), np.sin(inward)], axis=2)
        slopes = np.tan((pitch + _BOTH_SIDES * half_height).clip(-math.pi / 2, math.pi / 2))
        parts = turned[:, :, 3], sides.astype(np.float32), slopes.astype(np.float32)
        return cls(*uploaded([torch.from_numpy(part) for part in parts], device))

    def take(self, index: slice | tuple[slice | None, ...]) -> "LevelViews":
        return LevelViews(*(part[index] for part in self))

    def spans(
        self, centres: torch.Tensor, columns: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The lowest and highest z seen on each upright line, which are equal where none is.

        Lines stand at the (2,P) x and y around (...,3) centres, and views broadcast against those.
        """
        offsets = (centres - self.positions).float()[..., None]
        x, y = (columns[axis] + offsets[..., axis, :] for axis in range(2))
        sides, slopes = self.sides[..., None], self.slopes[..., None]
        left, right = ((x * sides[..., i, 0, :]).addcmul_(y, sides[..., i, 1, :]) for i in range(2))
        # In place and without booleans, since both hosts' rules spend their time here.
        inside = left.clamp_(max=right).gt_(0)
        reach = x.square_().addcmul_(y, y).sqrt_().mul_(inside)
        low, high = ((reach * slopes[..., i, :]).sub_(offsets[..., 2, :]) for i in range(2))
        return low, high

    def see(self, centres: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        """(...,P) ones and zeros, for (3,P) points around the centres."""
        low, high = self.spans(centres, points[:2])
        return low.lt_(points[2]).mul_(high.gt_(points[2]))
