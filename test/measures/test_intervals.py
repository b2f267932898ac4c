import numpy as np
import pytest

from keepsake_ros.measures.intervals import Sample, bootstrap


def test_the_bootstrap_agrees_with_the_normal_interval():
    values = np.random.default_rng(1).normal(3, 1, 200)
    half, interval = 1.96 * values.std() / np.sqrt(200), bootstrap(values)
    expected = values.mean() - half, values.mean() + half
    assert (interval["low"], interval["high"]) == pytest.approx(expected, abs=0.01)


def test_uneven_and_empty_units_do_not_widen_the_interval_of_a_constant():
    weights = np.array([0.0, 1, 5, 0])
    assert Sample(7 * weights, weights).interval() == {"mean": 7, "low": 7, "high": 7}


def test_a_difference_is_paired():
    values, ones = np.random.default_rng(1).normal(0, 100, 10), np.ones(10)
    difference = Sample(values + 1, ones).minus(Sample(values, ones))
    assert difference == pytest.approx({"mean": 1, "low": 1, "high": 1})
