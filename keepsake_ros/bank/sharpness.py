"""How sharp an image is, from a few of its rows and columns."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats

_GREEN = 1
# The rows that are read, and the columns.
_LINES = 5
# Blur lowers the change over one pixel far more than the change over this many.
_COARSE_STEP = 4
# A line is cut into stretches, whose means are free of sensor noise.
_STRETCHES = 16
# Stretches that differ by fewer levels than this show a covered lens, darkness or glare.
_LEAST_CONTRAST = 8
# Keeps the ratio of two changes of zero defined.
_TINY_CHANGE = 1e-3


def sharpness_of(images: Sequence[torch.Tensor | None]) -> Floats:
    """For each (H,W,3) image, the change over one pixel as a share of the change over four.

    It is 0.25 for a smooth image, 1 for noise, and 0 for a blank one. An image that is absent, or
    too small to judge, gets 1.
    """
    kinds: dict[object, dict[int, torch.Tensor]] = defaultdict(dict)
    for index, image in enumerate(images):
        if image is not None and min(image.shape[:2]) >= _STRETCHES:
            kinds[image.shape, image.device][index] = image
    sharpness = np.ones(len(images))
    for alike in kinds.values():
        sharpness[list(alike)] = _of_one_size(list(alike.values()))
    return sharpness


def _of_one_size(images: list[torch.Tensor]) -> Floats:
    height, width, _ = images[0].shape
    rows = torch.stack([image[_spread_over(height), :, _GREEN] for image in images])
    columns = torch.stack([image[:, _spread_over(width), _GREEN] for image in images]).mT
    both = [lines.numpy(force=True).astype(np.float32, order="C") for lines in (rows, columns)]
    fine = sum(_mean_change(lines, 1) for lines in both)
    coarse = sum(_mean_change(lines, _COARSE_STEP) for lines in both)
    ratio = np.clip((fine + _TINY_CHANGE) / (coarse + _TINY_CHANGE), 1 / _COARSE_STEP, 1)
    contrast = np.maximum(*map(_contrast, both))
    return np.where(contrast >= _LEAST_CONTRAST, ratio, 0.0)


def _spread_over(side: int) -> slice:
    return slice(side // (2 * _LINES), None, side // _LINES)


def _mean_change(lines: NDArray[np.float32], step: int) -> Floats:
    return np.asarray(np.abs(lines[..., step:] - lines[..., :-step]).mean((1, 2)), np.float64)


def _contrast(lines: NDArray[np.float32]) -> Floats:
    """The span of the means of each image's stretches."""
    length = lines.shape[2] // _STRETCHES
    stretches = lines[..., : length * _STRETCHES].reshape(len(lines), -1, length)
    return np.asarray(np.ptp(stretches.mean(2), axis=1), np.float64)
