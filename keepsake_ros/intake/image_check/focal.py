"""The focal length under which tracked corners agree best with the camera's motion."""

import math
from typing import NamedTuple

import numpy as np

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.image_check.epipolar import misfit, pair_errors
from keepsake_ros.intake.image_check.tracks import NOMINAL_SIDE

# Views from 130 down to 20 degrees along the longer side, some 6% apart.
ROUGH_FOCALS: Floats = np.geomspace(150, 1800, 43)
# Around the best of those, 1% apart.
_FINE_RATIOS = np.exp(np.linspace(-0.15, 0.15, 31))
# At both ends of that range, the errors must be this much larger than at their least.
_LEAST_RISE = math.log(1.2)
_RESAMPLINGS = 200


class Focal(NamedTuple):
    # In nominal pixels.
    length: float
    # The standard error, as a share of the length. Infinite if the motion does not show it.
    doubt: float

    def camera(self, width: int, height: int) -> Intrinsics:
        length = self.length * max(width, height) / NOMINAL_SIDE
        return Intrinsics(length, length, (width - 1) / 2, (height - 1) / 2, width, height)


def centred_cameras(focals: Floats) -> Floats:
    """(F,4) rows of fx, fy, cx and cy."""
    return np.outer(focals, (1, 1, 0, 0))


def refined_focal(corners: Floats, motions: Floats, rough: float) -> Focal:
    """Takes (P,2,M,2) corners and (P,4,4) motions, as `pair_errors` does."""
    focals = rough * _FINE_RATIOS
    misfits = misfit(pair_errors(corners, motions, centred_cameras(focals)[:, None]))
    overall = misfits.mean(axis=1)
    length = float(focals[overall.argmin()])
    if min(overall[0], overall[-1]) - overall.min() < _LEAST_RISE:
        return Focal(length, math.inf)
    count = len(corners)
    draws = np.random.default_rng(0).integers(count, size=(_RESAMPLINGS, count))
    resampled = focals[misfits[:, draws].mean(axis=2).argmin(axis=0)]
    return Focal(length, float(np.log(resampled).std()))
