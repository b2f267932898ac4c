"""The method's distance between poses."""

import math

import numpy as np
import torch

from keepsake_ros.compute.kernels import in_place
from keepsake_ros.geometry.poses import Floats


def separation(first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """(N,M) metres and radians between (N,4,4) and (M,4,4) poses."""
    positions, rotations = first[:, :3, 3].contiguous(), first[:, :3, :3].reshape(-1, 9)
    others = (positions, rotations)
    if second is not first:
        others = second[:, :3, 3].contiguous(), second[:, :3, :3].reshape(-1, 9)
    # The matrix-product shortcut would lose millimetres at UTM magnitudes.
    metres = torch.cdist(positions, others[0], compute_mode="donot_use_mm_for_euclid_dist")
    cosines = torch.mm(0.5 * rotations, others[1].T).sub_(0.5)
    return metres, in_place("arccos", cosines.clamp_(-1, 1))


def host_separation(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The same in NumPy, whose calls cost a fraction of torch's: for a few poses."""
    offsets = first[:, None, :3, 3] - second[:, :3, 3]
    cosines = first[:, :3, :3].reshape(-1, 9) @ second[:, :3, :3].reshape(-1, 9).T * 0.5 - 0.5
    metres = np.sqrt(np.einsum("nmi,nmi->nm", offsets, offsets))
    return metres, np.arccos(np.maximum(np.minimum(cosines, 1), -1))


def pose_distance(
    first: torch.Tensor, second: torch.Tensor, scale: float | None = None
) -> torch.Tensor:
    """Distance over the scale, by default its median, plus rotation over a right angle."""
    metres, radians = separation(first, second)
    return metres.div_(scale or median_scale(metres)).add_(radians, alpha=2 / math.pi)


def median_scale(*metres: torch.Tensor) -> float:
    # NumPy selects many times faster than torch, whose median also ignores the upper middle value.
    values = np.concatenate([part.numpy(force=True).ravel() for part in metres])
    if not (count := np.count_nonzero(values > 1e-8)):
        return 1.0
    upper = values.size - count + count // 2
    values.partition(upper)
    lower = values[upper] if count % 2 else values[:upper].max()
    return max(float(lower + values[upper]) / 2, 1e-6)
