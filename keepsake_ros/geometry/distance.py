"""The method's distance between poses."""

import math

import numpy as np
import torch

from keepsake_ros.compute.kernels import in_place
from keepsake_ros.geometry.poses import Floats

# In metres, as the method states them.
_SAME_PLACE = 1e-8
_LEAST_SCALE = 1e-6


def separation(first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """(N,M) metres and radians between (N,4,4) and (M,4,4) poses."""
    positions = [poses[:, :3, 3].contiguous() for poses in (first, second)]
    rotations = [poses[:, :3, :3].reshape(-1, 9) for poses in (first, second)]
    # The matrix-product shortcut would lose millimetres at UTM magnitudes.
    metres = torch.cdist(positions[0], positions[1], compute_mode="donot_use_mm_for_euclid_dist")
    # The trace of a relative rotation is 1 + 2 cos(angle).
    cosines = (rotations[0] @ rotations[1].T - 1) / 2
    return metres, in_place("arccos", cosines.clamp_(-1, 1))


def host_separation(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The same in NumPy, whose calls cost a fraction of torch's: for a few poses."""
    offsets = first[:, None, :3, 3] - second[:, :3, 3]
    cosines = first[:, :3, :3].reshape(-1, 9) @ second[:, :3, :3].reshape(-1, 9).T / 2 - 0.5
    metres = np.sqrt(np.einsum("nmi,nmi->nm", offsets, offsets))
    return metres, np.arccos(cosines.clip(-1, 1))


def pose_distance(
    first: torch.Tensor, second: torch.Tensor, scale: float | None = None
) -> torch.Tensor:
    """Distance over the scale, by default its median, plus rotation over a right angle."""
    metres, radians = separation(first, second)
    return metres / (scale or median_scale(metres)) + radians * (2 / math.pi)


def median_scale(*metres: torch.Tensor) -> float:
    """The median of the distances that are not zero, or 1 if there are none."""
    # NumPy selects many times faster than torch, whose median also ignores the upper middle value.
    values = np.concatenate([part.numpy(force=True).ravel() for part in metres])
    count = np.count_nonzero(values > _SAME_PLACE)
    if not count:
        return 1.0
    # np.median would need a copy without the zeros, and would partition it twice.
    upper = values.size - count + count // 2
    values.partition(upper)
    lower = values[upper] if count % 2 else values[:upper].max()
    return max(float(lower + values[upper]) / 2, _LEAST_SCALE)
