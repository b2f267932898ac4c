"""Scales one camera's 16-bit samples to 8 bits, visibly and steadily."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.intake.messages import Pixels

_BIT_DEPTHS = (8, 10, 12, 14, 16)
# About this many samples along each side stand for an image.
_SAMPLES_PER_SIDE = 32
# The darkest and the brightest percent may be dead or hot pixels.
_PERCENTILES = (1, 99)
# Thermal counts span at least this many values, and their lowest is near their highest.
_LEAST_THERMAL_SPAN = 16
_LEAST_THERMAL_RATIO = 0.75
# A thermal window leaves this share of the span free on each side, so that it seldom has to grow.
_THERMAL_MARGIN = 0.5


class Window(NamedTuple):
    """The samples from `low` up to `high` become the levels 0 to 255."""

    low: int
    high: int

    def applied(self, samples: NDArray[Any]) -> Pixels:
        scale = np.float32(256 / (self.high - self.low))
        return np.asarray(((samples.astype(np.float32) - self.low) * scale).clip(0, 255), np.uint8)


FULL_RANGE = Window(0, 1 << 16)


class Levels:
    """The window only grows, since a scale that followed each image would flicker."""

    def __init__(self) -> None:
        self._window: Window | None = None
        # Of all the images so far.
        self._lowest = math.inf
        self._highest = 0.0

    def window_for(self, samples: NDArray[Any], is_grey: bool) -> Window:
        # An odd stride meets every colour of a Bayer pattern.
        down, across = (side // _SAMPLES_PER_SIDE | 1 for side in samples.shape[:2])
        low, high = np.percentile(samples[::down, ::across], _PERCENTILES)
        self._lowest = min(self._lowest, low)
        self._highest = max(self._highest, high)
        window = self._window
        if window is None or low < window.low or high >= window.high:
            window = self._window = self._fitted(may_be_thermal=is_grey and not self._is_plain())
        return window

    def _is_plain(self) -> bool:
        return self._window is not None and self._window.low == 0

    def _fitted(self, may_be_thermal: bool) -> Window:
        low, high = self._lowest, self._highest
        is_narrow_band = low >= _LEAST_THERMAL_RATIO * high
        if may_be_thermal and is_narrow_band and high - low >= _LEAST_THERMAL_SPAN:
            margin = _THERMAL_MARGIN * (high - low)
            return Window(int(low - margin), int(high + margin))
        return Window(0, next(1 << bits for bits in _BIT_DEPTHS if high < 1 << bits))
