"""How sure a mean is."""

import numpy as np

from keepsake_ros.geometry.poses import Floats

_RESAMPLES = 10_000


def bootstrap(values: Floats) -> dict[str, float]:
    """The `mean` of (N,) values, with the `low` and `high` ends of its 95% percentile interval.

    For a paired comparison, pass the differences. The seed is fixed, so results repeat.
    """
    picks = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    low, high = np.percentile(values[picks].mean(1), (2.5, 97.5))
    return {"mean": float(values.mean()), "low": float(low), "high": float(high)}
