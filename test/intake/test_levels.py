import numpy as np
import pytest

from keepsake_ros.intake.levels import Levels


def ramp(low, high):
    return np.tile(np.linspace(low, high, 64).astype(np.uint16), (48, 1))


def shown(levels, samples, is_grey=True):
    return levels.window_for(samples, is_grey).applied(samples)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_the_bits_in_use_fill_the_levels_and_a_darker_image_stays_darker(bits):
    levels = Levels()
    bright = shown(levels, ramp(0, 2**bits - 1))
    dark = shown(levels, ramp(0, 2 ** (bits - 4) - 1))
    assert (bright.min(), bright.max(), dark.max()) == (0, 255, 15)


@pytest.mark.parametrize("base", [7800, 29300])
def test_thermal_counts_are_stretched_on_a_steady_scale(base):
    levels = Levels()
    first = shown(levels, ramp(base, base + 300))
    warmer = shown(levels, ramp(base, base + 400))
    assert np.ptp(first) >= 127
    assert warmer[0, 0] == first[0, 0] < first[0, -1] < warmer[0, -1] < 255
    assert 127 < shown(levels, ramp(base, base + 1500)).max() < 255


def test_a_blank_wall_is_not_taken_for_thermal_counts_for_long():
    levels = Levels()
    shown(levels, ramp(800, 850))
    np.testing.assert_array_equal(shown(levels, ramp(0, 1023)), ramp(0, 1023) >> 2)
    np.testing.assert_array_equal(shown(Levels(), ramp(800, 850), False), ramp(800, 850) >> 2)
