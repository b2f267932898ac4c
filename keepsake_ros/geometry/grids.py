"""Resizing and filling (N,H,W) grids of nearness: one over depth, and 0 where it is unknown."""

from collections.abc import Callable

import torch
from torch.nn import functional as F

# Cells within this share of each other's nearness are of one surface, and may be blended.
_SAME_SURFACE = 0.1


def resized(nearness: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Interpolates within surfaces, and never across an edge or a gap."""
    if nearness.shape[1:] == (height, width):
        return nearness
    smooth = _interpolated(nearness, height, width)
    sharp = repeated(nearness, height, width)
    change = smooth.sub_(sharp)
    return sharp.addcmul_(change, change.abs().lt_(_SAME_SURFACE * sharp))


def repeated(grids: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Each new cell takes the value of the old cell under its centre."""
    return _interpolated(grids, height, width, "nearest-exact")


def filled(nearness: torch.Tensor, default: float) -> torch.Tensor:
    """Each gap takes the mean of what is known around it. A grid of only gaps takes `default`."""
    _, height, width = nearness.shape
    known = nearness.sign()
    if height == width == 1:
        return nearness + (1 - known) * default
    coarse = (_shrunk(nearness, 2) / _shrunk(known, 2)).nan_to_num_(0)
    return nearness.addcmul(1 - known, _interpolated(filled(coarse, default), height, width))


def blurred(grids: torch.Tensor, span: int) -> torch.Tensor:
    """The mean of the values around each cell, over about `span` cells a side."""
    return grids if span <= 1 else _interpolated(_shrunk(grids, span), *grids.shape[1:])


def around(grids: torch.Tensor, combine: Callable[..., torch.Tensor]) -> torch.Tensor:
    """Combines each cell with its eight neighbours, as by `torch.add`. Beyond the edge is zero."""
    padded = F.pad(grids, (1, 1, 1, 1))
    rows = combine(combine(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    return combine(combine(rows[:, :, :-2], rows[:, :, 1:-1]), rows[:, :, 2:])


def _shrunk(grids: torch.Tensor, factor: int) -> torch.Tensor:
    kernel = [min(factor, side) for side in grids.shape[1:]]
    return F.avg_pool2d(grids[:, None], kernel, ceil_mode=True)[:, 0]


def _interpolated(
    grids: torch.Tensor, height: int, width: int, mode: str = "bilinear"
) -> torch.Tensor:
    result: torch.Tensor = F.interpolate(grids[:, None], (height, width), mode=mode)[:, 0]
    return result
