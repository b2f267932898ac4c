"""Which frames of a path see a place again. It depends on no policy."""

import math
from typing import NamedTuple

import numpy as np

from keepsake_ros.generation.warp import Source, Surface
from keepsake_ros.pictures.sheets import evenly
from keepsake_ros.simulation.settings import RATE
from keepsake_ros.simulation.simulator import Simulator

_MOST = 200
_LEAST_FRAMES_APART = 5 * RATE
_MOST_DEGREES = 20.0
# As a share of the median depth in view.
_MOST_DISTANCE = 0.3
_LEAST_SHARED = 0.5


class Revisit(NamedTuple):
    first: int
    again: int


def retraced(frames: int) -> list[Revisit]:
    """A round trip's frame i, and its frame N - 1 - i."""
    return [Revisit(frame, frames - 1 - frame) for frame in range(frames // 2)]


def revisits(simulator: Simulator) -> list[Revisit]:
    """For frames spread over the path, the earliest one that showed much the same."""
    positions, axes = simulator.poses[:, :3, 3], simulator.poses[:, :3, 2]
    found = []
    for again in evenly(range(_LEAST_FRAMES_APART, len(positions)), _MOST):
        view, earlier = simulator.view(again), slice(again - _LEAST_FRAMES_APART + 1)
        near = np.linalg.norm(positions[earlier] - positions[again], axis=1)
        alike = axes[earlier] @ axes[again] > math.cos(math.radians(_MOST_DEGREES))
        alike &= near < _MOST_DISTANCE * np.median(view.depth)
        if alike.any():
            first = int(alike.argmax())
            source = Source(simulator.poses[first], simulator.camera, *simulator.view(first))
            surface = Surface(simulator.poses[again], simulator.camera, view.depth)
            if surface.painted_from(source)[1].mean() >= _LEAST_SHARED:
                found.append(Revisit(first, again))
    return found
