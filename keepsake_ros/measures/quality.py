"""How alike two pictures are. Both are (H,W,3) uint8 arrays of one size."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsake_ros.intake.messages import Pixels

_WHITE = 255
# The error of rounding to 8 bits. It gives identical pictures 58.9 dB, not infinity.
_LEAST_SQUARED_ERROR = 1 / 12

# SSIM's constants, from Wang et al., 2004.
SSIM_WINDOW = 11
_SSIM_SIGMA = 1.5
_BRIGHTNESS_FLOOR = (0.01 * _WHITE) ** 2
_CONTRAST_FLOOR = (0.03 * _WHITE) ** 2
_MID_GREY = 128


def psnr(first: Pixels, second: Pixels, where: NDArray[np.bool_] | None = None) -> float:
    """In dB, over the whole picture or the pixels of an (H,W) mask that has at least one."""
    if where is None:
        error = cv2.norm(first, second, cv2.NORM_L2SQR) / first.size
    else:
        error = cv2.norm(first, second, cv2.NORM_L2SQR, where.view(np.uint8)) / (3 * where.sum())
    return psnr_of_error(error)


def psnr_of_error(mean_squared_error: float) -> float:
    """In dB, from the mean squared difference of 8-bit levels."""
    return 10 * math.log10(_WHITE**2 / max(mean_squared_error, _LEAST_SQUARED_ERROR))


def ssim(first: Pixels, second: Pixels) -> float:
    """The mean over the three channels, for pictures of at least `SSIM_WINDOW` pixels a side."""
    # Centring the levels keeps the variances accurate in float32.
    x = first.astype(np.float32) - _MID_GREY
    y = second.astype(np.float32) - _MID_GREY
    mean_x, mean_y = _local_mean(x), _local_mean(y)
    variances = _local_mean(x * x + y * y) - mean_x**2 - mean_y**2
    covariance = _local_mean(x * y) - mean_x * mean_y
    structure = (2 * covariance + _CONTRAST_FLOOR) / (variances + _CONTRAST_FLOOR)

    level_x, level_y = mean_x + _MID_GREY, mean_y + _MID_GREY
    brightness = (2 * level_x * level_y + _BRIGHTNESS_FLOOR) / (
        level_x**2 + level_y**2 + _BRIGHTNESS_FLOOR
    )
    return float(np.mean(brightness * structure))


def _local_mean(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Under a Gaussian window, wherever the window lies wholly inside the picture."""
    margin = SSIM_WINDOW // 2
    blurred = cv2.GaussianBlur(values, (SSIM_WINDOW, SSIM_WINDOW), _SSIM_SIGMA)
    return np.asarray(blurred[margin:-margin, margin:-margin], np.float32)
