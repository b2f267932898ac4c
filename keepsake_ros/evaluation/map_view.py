"""A recording seen from above, whichever way is up."""

import math

import numpy as np

from keepsake_ros.evaluation.track import Track
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.measures.holes import world_points
from keepsake_ros.pictures.sheets import evenly

MAP_SIZE = 420
_MARGIN = 24
_FRAMES_FOR_THE_EXTENT = 50
# A few far points, seen through a door or a window, should not shrink the rest.
_SURFACE_PERCENTILES = (1, 99)
_LEAST_METRES = 1e-3
_MOST_PATH_POINTS = 1500
_WEDGE_LENGTH, _WEDGE_HALF_WIDTH = 18, 0.4
# A camera that looks almost straight up or down gets a shorter wedge.
_LEAST_LEVEL_PART = 0.3


class MapView:
    """A square of `MAP_SIZE` pixels. It looks along the world axis nearest the cameras' down."""

    def __init__(self, track: Track) -> None:
        self._poses = track.poses
        down = track.poses[:, :3, 1].mean(0)
        vertical = int(np.abs(down).argmax())
        self._axes = [(vertical + 1) % 3, (vertical + 2) % 3]
        # A picture's rows run downwards. Without this, the map could be a mirror image.
        self._signs = np.array([1, 1 if down[vertical] > 0 else -1])
        self.plane = "".join("xyz"[axis] for axis in self._axes)

        shown = track.poses[:, :3, 3]
        if rows := evenly(np.flatnonzero(track.has_depth).tolist(), _FRAMES_FOR_THE_EXTENT):
            surfaces = world_points(track.views(np.array(rows))).reshape(-1, 3)
            shown = np.vstack([shown, np.nanpercentile(surfaces, _SURFACE_PERCENTILES, axis=0)])
        flat = self._flattened(shown)
        self._centre = (flat.min(0) + flat.max(0)) / 2
        span = max(float(np.ptp(flat, axis=0).max()), _LEAST_METRES)
        self._pixels_per_metre = (MAP_SIZE - 2 * _MARGIN) / span
        self.metres = MAP_SIZE / self._pixels_per_metre

    def place(self, points: Floats) -> Floats:
        """(N,2) pixels of (N,3) world points."""
        offsets = self._flattened(points) - self._centre
        return np.asarray(offsets * self._pixels_per_metre + MAP_SIZE / 2)

    def path(self) -> Floats:
        rows = evenly(range(len(self._poses)), _MOST_PATH_POINTS)
        return self.place(self._poses[rows, :3, 3])

    def wedge(self, row: int) -> Floats:
        """The (3,2) corners of a triangle that opens the way that a frame's camera looks."""
        (tip,) = self.place(self._poses[[row], :3, 3])
        (ahead,) = self._flattened(self._poses[[row], :3, 2])
        ahead *= _WEDGE_LENGTH / max(math.hypot(*ahead), _LEAST_LEVEL_PART)
        aside = _WEDGE_HALF_WIDTH * np.array([-ahead[1], ahead[0]])
        return np.array([tip, tip + ahead + aside, tip + ahead - aside])

    def _flattened(self, vectors: Floats) -> Floats:
        return np.asarray(vectors[:, self._axes] * self._signs)
