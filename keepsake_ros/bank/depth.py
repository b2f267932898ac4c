"""The one named tensor that the memory understands."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

DEPTH = "depth"


def depth_in(
    tensors: Mapping[str, torch.Tensor], most: int | None = None
) -> NDArray[np.float32] | None:
    """(H,W) metres along the optical axis, NaN where unknown, over the whole image.

    As in ROS, floats are metres and integers millimetres. `most` samples that many a side.
    """
    depth = tensors.get(DEPTH)
    if depth is None or (depth := depth.squeeze()).ndim != 2 or not depth.numel():
        return None
    per_metre = 1 if depth.is_floating_point() else 1000
    depth = depth.float()
    if most:
        rows, columns = ((2 * np.arange(most) + 1) * side // (2 * most) for side in depth.shape)
        depth = depth[rows[:, None], columns]
    metres: NDArray[np.float32] = depth.numpy(force=True) / np.float32(per_metre)
    metres[metres <= 0] = np.nan
    return metres
