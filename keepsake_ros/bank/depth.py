"""Depth, the one named tensor that the memory understands.

It is a grid of any size over the whole image, of distances along the optical axis. As in ROS,
floats are metres and integers millimetres. Zero, NaN, infinity and 65535 mean unknown.
"""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.errors import InputError

DEPTH = "depth"
_SATURATED = 65535
_MILLIMETRES_PER_METRE = 1000


def as_grid(depth: torch.Tensor | None) -> torch.Tensor | None:
    """An (H,W) view of depth that may have further axes of length 1. None for any other shape."""
    if depth is not None and depth.ndim > 2:
        depth = depth.squeeze()
    if depth is None or depth.ndim != 2 or not depth.numel():
        return None
    return depth


def check_depth(depth: torch.Tensor, frame: int) -> None:
    """Raises InputError for what cannot be depth, since ignoring it would hide the mistake."""
    if as_grid(depth) is None:
        raise InputError(
            f"the depth of frame {frame} should have shape (H, W), not {tuple(depth.shape)}"
        )
    if depth.dtype.itemsize == 1:
        raise InputError(
            f"the depth of frame {frame} is {depth.dtype}, which is too narrow: "
            "give metres as floats, or millimetres as integers of at least 16 bits"
        )


def in_metres(depth: torch.Tensor) -> torch.Tensor:
    """A float32 copy of any shape, on the same device, with NaN where depth is unknown."""
    values = depth.float()
    known = (values > 0) & (values != _SATURATED) & (values < torch.inf)
    if not depth.is_floating_point():
        values = values / _MILLIMETRES_PER_METRE
    return torch.where(known, values, torch.nan)


def depth_in(
    tensors: Mapping[str, torch.Tensor], most: int | None = None
) -> NDArray[np.float32] | None:
    """A frame's depth on the host as (H,W) metres, NaN where unknown. None if it has none.

    With `most`, the result is sampled to that many values a side.
    """
    depth = as_grid(tensors.get(DEPTH))
    if depth is None:
        return None
    metres: NDArray[np.float32] = in_metres(depth).numpy(force=True)
    if most:
        rows, columns = ((2 * np.arange(most) + 1) * side // (2 * most) for side in metres.shape)
        return np.asarray(metres[rows[:, None], columns])
    return metres
