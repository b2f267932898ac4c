"""How sure a mean is: 95% percentile bootstraps. The seed is fixed, so results repeat."""

from typing import NamedTuple

import numpy as np

from keepsake_ros.geometry.poses import Floats

_RESAMPLES = 10_000
_PERCENTILES = (2.5, 97.5)


class Sample(NamedTuple):
    """N units, such as runs, each with the total and the weight of what was measured in it.

    A unit in which nothing could be measured has zero for both. At least one has more.
    """

    totals: Floats
    weights: Floats

    @property
    def mean(self) -> float:
        return float(self.totals.sum() / self.weights.sum())

    def interval(self) -> dict[str, float]:
        """The `mean`, with the `low` and `high` ends of its interval."""
        return _described(self.mean, self._resampled_means())

    def minus(self, other: "Sample") -> dict[str, float]:
        """The same for the paired difference from another sample of the same units."""
        return _described(
            self.mean - other.mean, self._resampled_means() - other._resampled_means()
        )

    def _resampled_means(self) -> Floats:
        """NaN where only empty units were drawn."""
        count = len(self.totals)
        picks = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
        with np.errstate(invalid="ignore"):
            return np.asarray(self.totals[picks].sum(1) / self.weights[picks].sum(1))


def bootstrap(values: Floats) -> dict[str, float]:
    """The `mean` of (N,) values, with the `low` and `high` ends of its interval.

    For a paired comparison, pass the differences.
    """
    return Sample(values, np.ones(len(values))).interval()


def _described(mean: float, resampled: Floats) -> dict[str, float]:
    low, high = np.nanpercentile(resampled, _PERCENTILES)
    return {"mean": mean, "low": float(low), "high": float(high)}
