"""How sharp an image is, from a few of its rows and columns."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch

from keepsake_ros.geometry.poses import Floats

_LINES = 5
_REACH = 4
# Averaged over a stretch, sensor noise is gone. Less contrast is a covered lens, darkness or glare.
_STRETCHES = 16
_LEAST_CONTRAST = 8


def sharpness_of(images: Sequence[torch.Tensor]) -> Floats:
    """Change over one pixel, as a share of that over four: 0.25 when smooth, and 0 when blank."""
    runs = (list(run) for _, run in groupby(images, key=lambda image: (image.shape, image.device)))
    return np.concatenate([_of_one_size(run) for run in runs])


def _of_one_size(images: list[torch.Tensor]) -> Floats:
    height, width, _ = images[0].shape
    if min(height, width) < _STRETCHES:
        return np.ones(len(images))
    rows, columns = (slice(side // (2 * _LINES), None, side // _LINES) for side in (height, width))
    fine, coarse, contrast = np.zeros((3, len(images)))
    for lines in (
        torch.stack([image[rows, :, 1] for image in images]),
        torch.stack([image[:, columns, 1] for image in images]).mT,
    ):
        levels = lines.numpy(force=True).astype(np.float32, order="C")
        for total, step in ((fine, 1), (coarse, _REACH)):
            total += np.abs(levels[..., step:] - levels[..., :-step]).mean((1, 2))
        length = levels.shape[2] // _STRETCHES
        stretches = levels[..., : length * _STRETCHES].reshape(len(images), -1, length).mean(2)
        np.maximum(contrast, np.ptp(stretches, axis=1), out=contrast)
    ratio = ((fine + 1e-3) / (coarse + 1e-3)).clip(1 / _REACH, 1)
    return np.asarray(ratio * (contrast >= _LEAST_CONTRAST))
