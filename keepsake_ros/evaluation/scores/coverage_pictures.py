"""Pictures of holes, for the report to lay over its map and its thumbnails."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.evaluation.map_view import MAP_SIZE, MapView
from keepsake_ros.evaluation.thumbnails import data_url
from keepsake_ros.evaluation.track import Rows, Track
from keepsake_ros.measures.holes import world_points
from keepsake_ros.pictures.sheets import evenly

_SEEN = np.array([190, 215, 205])
# Few real scenes are magenta.
_HOLE = np.array([220, 0, 170])
_MAP_CELL = 2
_MOST_FRAMES_ON_THE_MAP = 300
_EXAMPLES = 8
_OPAQUE, _TINT = 255, 150


def coverage_pictures(track: Track, rows: Rows, unseen: NDArray[np.bool_]) -> dict[str, Any]:
    """From the (N,H,W) holes of N rows: a `map`, and `frames` with a `row` and a `mask` each."""
    places = range(len(rows))
    mapped = evenly(places, _MOST_FRAMES_ON_THE_MAP)
    frames = [
        {"row": int(rows[place]), "mask": _mask(unseen[place])}
        for place in evenly(places, _EXAMPLES)
    ]
    return {"map": _map(track, rows[mapped], unseen[mapped]), "frames": frames}


def _mask(unseen: NDArray[np.bool_]) -> str:
    picture = np.zeros((*unseen.shape, 4), np.uint8)
    picture[unseen] = (*_HOLE, _TINT)
    return data_url(picture, "png")


def _map(track: Track, rows: Rows, unseen: NDArray[np.bool_]) -> str:
    """The surfaces from above. A cell's colour tells the share of its points that are holes."""
    points = world_points(track.views(rows))
    known = np.isfinite(points).all(axis=-1)
    across, down = MapView(track).place(points[known]).T
    edges = np.arange(0, MAP_SIZE + 1, _MAP_CELL)
    counts, _, _ = np.histogram2d(down, across, [edges, edges])
    holes, _, _ = np.histogram2d(down, across, [edges, edges], weights=unseen[known])
    share = (holes / np.maximum(counts, 1))[..., None]
    colours = share * _HOLE + (1 - share) * _SEEN
    return data_url(np.dstack([colours, _OPAQUE * (counts > 0)]).astype(np.uint8), "png")
