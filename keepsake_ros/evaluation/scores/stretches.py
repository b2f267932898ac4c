"""A measure's values, summed over consecutive stretches of a recording for its interval."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

STRETCHES = 10

# The totals and the weights of a `Sample`, as plain lists that can be cached.
Stretches: TypeAlias = list[list[float]]


def in_stretches(
    totals: Sequence[float] | NDArray[Any], weights: Sequence[float] | NDArray[Any] | None = None
) -> Stretches:
    """Sums (N,) totals and their weights, by default 1 each, over up to ten stretches."""
    both = np.array([totals, np.ones(len(totals)) if weights is None else weights], np.float64)
    stretches = np.array_split(both, min(STRETCHES, len(totals)), axis=1)
    sums: Stretches = np.transpose([stretch.sum(axis=1) for stretch in stretches]).tolist()
    return sums


def mean_of(stretches: Stretches | None) -> float | None:
    """None if nothing was measured."""
    if stretches is None:
        return None
    totals, weights = stretches
    return sum(totals) / sum(weights) if sum(weights) else None
