"""Small copies of frames' depth and colour on the host, for policies and retrieval rules.

They are sampled, so their cost does not depend on the size of the images.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.depth import DEPTH, as_grid, in_metres
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.arrays import ArrayLike, as_tensor
from keepsake_ros.errors import InputError

DepthGrid: TypeAlias = NDArray[np.float32]
ColourGrid: TypeAlias = NDArray[np.uint8]

DEPTH_GRID_SHAPE = (48, 64)
COLOUR_GRID_SHAPE = (12, 16)
# A colour cell averages this many samples a side, which damps sensor noise.
_SAMPLES_PER_CELL = 3


def depth_grids_of(depths: Sequence[torch.Tensor | None]) -> list[DepthGrid | None]:
    """(48,64) metres at the cells' centres, NaN where unknown. None where none is known."""
    grids = _reduced([as_grid(depth) for depth in depths], DEPTH_GRID_SHAPE, in_metres)
    return [None if grid is None or np.isnan(grid).all() else grid for grid in grids]


def colour_grids_of(images: Sequence[torch.Tensor | None]) -> list[ColourGrid | None]:
    """(12,16,3) thumbnails of (H,W,3) uint8 images."""
    rows, columns = COLOUR_GRID_SHAPE
    return _reduced(images, (rows * _SAMPLES_PER_CELL, columns * _SAMPLES_PER_CELL), _cell_means)


def checked_colour_grids(given: ArrayLike, count: int) -> list[ColourGrid | None]:
    """Thumbnails from a caller who has no images to give."""
    grids = as_tensor(given, "colour_grids")
    shape = (count, *COLOUR_GRID_SHAPE, 3)
    if grids.shape != shape or grids.dtype != torch.uint8:
        raise InputError(f"colour_grids should be uint8 of shape {shape}")
    return [grid.copy() for grid in grids.numpy(force=True)]


def with_grids(keyframes: Sequence[Keyframe]) -> list[Keyframe]:
    """Copies with `depth_grid` and `colour_grid`, for keyframes that were read from elsewhere."""
    depth_grids = depth_grids_of([keyframe.tensors.get(DEPTH) for keyframe in keyframes])
    colour_grids = colour_grids_of([keyframe.image for keyframe in keyframes])
    return [
        replace(
            keyframe,
            depth_grid=depth_grid,
            colour_grid=keyframe.colour_grid if colour_grid is None else colour_grid,
        )
        for keyframe, depth_grid, colour_grid in zip(
            keyframes, depth_grids, colour_grids, strict=True
        )
    ]


def _cell_means(samples: torch.Tensor) -> torch.Tensor:
    means = torch.nn.functional.avg_pool2d(samples.float().permute(0, 3, 1, 2), _SAMPLES_PER_CELL)
    return means.round().to(torch.uint8).permute(0, 2, 3, 1)


def _reduced(
    pictures: Sequence[torch.Tensor | None],
    shape: tuple[int, int],
    reduce: Callable[[torch.Tensor], torch.Tensor],
) -> list[Any]:
    """Samples each picture, and reduces those of one kind as a batch that is read back once."""
    kinds: dict[object, dict[int, torch.Tensor]] = defaultdict(dict)
    for index, picture in enumerate(pictures):
        if picture is not None:
            kinds[picture.shape, picture.dtype, picture.device][index] = picture
    grids: list[Any] = [None] * len(pictures)
    for alike in kinds.values():
        batch = reduce(sampled(list(alike.values()), shape)).numpy(force=True)
        for index, grid in zip(alike, batch, strict=True):
            # A view would keep the whole batch alive.
            grids[index] = grid.copy()
    return grids


def sampled(pictures: list[torch.Tensor], shape: tuple[int, int]) -> torch.Tensor:
    """A batch of the pixels at the centres of so many cells, from pictures that are all alike."""
    first = pictures[0]
    rows = _centres(shape[0], first.shape[0], first.device)[:, None]
    columns = _centres(shape[1], first.shape[1], first.device)
    # torch cannot index uint16, but the same bits as int16 serve as well.
    bits = torch.int16 if first.dtype == torch.uint16 else first.dtype
    return torch.stack([each.view(bits)[rows, columns] for each in pictures]).view(first.dtype)


def _centres(cells: int, pixels: int, device: torch.device) -> torch.Tensor:
    return torch.arange(1, 2 * cells, 2, device=device) * pixels // (2 * cells)
