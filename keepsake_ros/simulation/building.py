"""A seeded building around a camera's path: rooms, doors and furniture, as boxes with z up."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keepsake_ros.geometry.poses import Floats

# Lengths are in metres.
ROOM = 5.0
LEAST_ROOMS = (3, 2)
# From the path to the floor, and to the ceiling.
HEADROOM = 1.4
_DOOR = 1.5
# A wall opens in panels of this width.
_PANEL = 0.25
_HALF_WALL = 0.05
# No wall or furniture comes nearer to the camera.
_CLEARANCE = 0.45
_FURNITURE_PER_ROOM = 5
# Half sizes.
_SMALLEST_FURNITURE, _LARGEST_FURNITURE = (0.2, 0.2, 0.3), (0.55, 0.4, 1.2)
_PLACES_TRIED = 20
_FURNITURE_FROM_WALL = 0.6
_OUTWARD = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


class Box(NamedTuple):
    centre: Floats
    # Columns are its own axes. A slab's picture lies across its x and y.
    axes: Floats
    half_size: Floats
    # Boxes with the same number share a picture.
    picture: int
    is_slab: bool


def boxes_around(positions: Floats, random: np.random.Generator) -> list[Box]:
    """Rooms lie on a grid from the origin. A wall is open wherever the path passes through it."""
    low = np.floor((positions[:, :2].min(0) - _CLEARANCE) / ROOM).astype(int)
    high = np.ceil((positions[:, :2].max(0) + _CLEARANCE) / ROOM).astype(int)
    low -= np.maximum(LEAST_ROOMS - (high - low), 0) // 2
    high = np.maximum(high, low + LEAST_ROOMS)
    floor = positions[:, 2].min() - HEADROOM
    ceiling = positions[:, 2].max() + HEADROOM
    path = np.unique(positions[:, :2].round(1), axis=0)
    pictures = itertools.count()
    boxes = []
    for x, y in itertools.product(range(low[0], high[0]), range(low[1], high[1])):
        room = np.array([x, y])
        centre = np.array([*(room + 0.5) * ROOM, (floor + ceiling) / 2])
        for height in (floor - _HALF_WALL, ceiling + _HALF_WALL):
            half_size = np.array([ROOM / 2, ROOM / 2, _HALF_WALL])
            boxes.append(Box(np.r_[centre[:2], height], np.eye(3), half_size, next(pictures), True))
        for outward in _OUTWARD:
            is_inner = ((low <= room + outward) & (room + outward < high)).all()
            crossing = path if is_inner else None
            boxes += _wall(centre, outward, ceiling - floor, crossing, next(pictures))
        boxes += _furniture(centre[:2], floor, path, random, pictures)
    return boxes


def _wall(
    room: Floats, outward: Floats, height: float, path: Floats | None, picture: int
) -> Iterator[Box]:
    """Its side towards the room. Without a path, it is an outer wall and has no door."""
    inward, up = np.r_[-outward, 0.0], np.array([0.0, 0, 1])
    along = np.cross(up, inward)
    middle = room - inward * (ROOM / 2 - _HALF_WALL)
    offsets = np.arange(-ROOM / 2, ROOM / 2, _PANEL) + _PANEL / 2
    standing = np.ones(len(offsets), bool)
    if path is not None:
        panels = (room - inward * ROOM / 2 + offsets[:, None] * along)[:, None, :2]
        clear = np.linalg.norm(panels - path, axis=2).min(1) > _CLEARANCE + _PANEL / 2
        standing = clear & (np.abs(offsets) > _DOOR / 2)
    # Each run of standing panels is one box.
    edges = np.flatnonzero(np.diff(standing, prepend=False, append=False)) * _PANEL - ROOM / 2
    for start, end in edges.reshape(-1, 2):
        half_size = np.array([(end - start) / 2, height / 2, _HALF_WALL])
        axes = np.stack([along, up, inward], axis=1)
        yield Box(middle + (start + end) / 2 * along, axes, half_size, picture, True)


def _furniture(
    room: Floats, floor: float, path: Floats, random: np.random.Generator, pictures: Iterator[int]
) -> Iterator[Box]:
    for _ in range(_FURNITURE_PER_ROOM):
        half_size = random.uniform(_SMALLEST_FURNITURE, _LARGEST_FURNITURE)
        places = room + random.uniform(-1, 1, (_PLACES_TRIED, 2)) * (
            ROOM / 2 - _FURNITURE_FROM_WALL
        )
        gaps = np.linalg.norm(places[:, None] - path, axis=2).min(1) - np.hypot(*half_size[:2])
        fits = gaps > _CLEARANCE
        if not fits.any():
            # The camera passes over it.
            half_size[2] = min(half_size[2], (HEADROOM - _CLEARANCE) / 2 - 0.1)
        turn = random.uniform(0, np.pi)
        cos, sin = np.cos(turn), np.sin(turn)
        axes = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        centre = np.r_[places[fits.argmax()], floor + half_size[2]]
        yield Box(centre, axes, half_size, next(pictures), False)
