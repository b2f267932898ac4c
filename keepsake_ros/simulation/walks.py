"""Seeded camera paths through the building's six rooms, as (N,4,4) poses at 30 Hz with z up."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.rotations import camera_pose
from keepsake_ros.simulation.building import LEAST_ROOMS, ROOM
from keepsake_ros.simulation.settings import RATE

_METRES_PER_FRAME = 1.2 / RATE
# A walk stops this far from a room's centre at most, and this far before and after a door.
_STOP_SPREAD, _DOOR_APPROACH = 1.3, 0.8
# A patrol misses its usual stops by up to this many metres, and its usual glances by this share.
_LAP_SPREAD, _LAP_GLANCE = 0.25, 0.3
_NEIGHBOURS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
# All the rooms, each next to the one before.
_RING = np.array([[0, 0], [1, 0], [2, 0], [2, 1], [1, 1], [0, 1]])
# The widths of Gaussian filters, in frames.
_CORNER_SMOOTHING, _HEADING_SMOOTHING, _GLANCE_SMOOTHING = 8, 20, 25
# In radians, before smoothing. It leaves glances of about 35 degrees and nods of about 5.
_GLANCE_NOISE, _NOD_NOISE = 6, 0.9


def round_trip(degrees: float, steps: int, random: np.random.Generator) -> Floats:
    """Turns on the spot in equal steps, and turns back."""
    x, y = ROOM / 2 + random.uniform(-0.8, 0.8, 2)
    yaws = random.uniform(0, 2 * math.pi) + np.linspace(0, math.radians(degrees), steps + 1)
    return _and_back(np.array([camera_pose((x, y, 0), yaw) for yaw in yaws]))


def walk_and_return(frames: int, random: np.random.Generator) -> Floats:
    """Walks on through new rooms, then retraces its steps backwards. `frames` is odd."""
    return _and_back(patrol(frames // 2 + 1, random))


def patrol(frames: int, random: np.random.Generator) -> Floats:
    """Laps of all the rooms, each lap a little different."""
    rooms = np.roll(_RING[:: random.choice([1, -1])], random.integers(len(_RING)), axis=0)
    rooms_and_next = zip(rooms, np.roll(rooms, -1, axis=0), strict=True)
    lap = np.concatenate([_crossing(room, after - room, random) for room, after in rooms_and_next])
    lap_frames = round(_distances_along(np.vstack([lap, lap[:1]]))[-1] / _METRES_PER_FRAME)
    laps = frames // lap_frames + 2
    stops = np.tile(lap, (laps, 1)) + random.uniform(-1, 1, (laps * len(lap), 2)) * _LAP_SPREAD

    # Glances belong to places, so every lap looks at much the same things.
    lap_starts = _distances_along(stops)[:: len(lap)] / _METRES_PER_FRAME
    in_lap = np.interp(np.arange(frames), lap_starts, np.arange(laps) * lap_frames) % lap_frames
    usual = _glances(lap_frames, random) * np.sin(np.linspace(0, np.pi, lap_frames)) ** 0.25
    glances = np.array([np.interp(in_lap, np.arange(lap_frames), angles) for angles in usual])
    return _walk(stops, glances + _LAP_GLANCE * _glances(frames, random))


def wander(frames: int, random: np.random.Generator) -> Floats:
    """From room to room at random, looking about."""
    room = random.integers(LEAST_ROOMS)
    stops: list[Floats] = []
    # Each room adds three stops and over two metres.
    while len(stops) < 2 * frames * _METRES_PER_FRAME + 8:
        step = random.choice(_NEIGHBOURS)
        if ((room + step >= 0) & (room + step < LEAST_ROOMS)).all():
            stops.extend(_crossing(room, step, random))
            room = room + step
    return _walk(np.array(stops), _glances(frames, random))


def _and_back(poses: Floats) -> Floats:
    return np.concatenate([poses, poses[-2::-1]])


def _crossing(
    room: NDArray[np.int64], step: NDArray[np.int64], random: np.random.Generator
) -> Floats:
    """(3,2) stops: one in the room, and one on each side of the door that the step takes."""
    centre = (room + 0.5) * ROOM
    door = centre + step * ROOM / 2
    inside = centre + random.uniform(-_STOP_SPREAD, _STOP_SPREAD, 2)
    return np.array([inside, door - _DOOR_APPROACH * step, door + _DOOR_APPROACH * step])


def _glances(frames: int, random: np.random.Generator) -> Floats:
    """(2,frames): the yaw away from the heading, and the pitch."""
    noises = [random.normal(0, spread, frames) for spread in (_GLANCE_NOISE, _NOD_NOISE)]
    return np.array([_smooth(noise, _GLANCE_SMOOTHING) for noise in noises])


def _walk(stops: Floats, glances: Floats) -> Floats:
    """A pose for each glance, at a steady pace along (S,2) stops."""
    travelled = np.arange(glances.shape[1]) * _METRES_PER_FRAME
    reached = _distances_along(stops)
    xs, ys = (_smooth(np.interp(travelled, reached, axis), _CORNER_SMOOTHING) for axis in stops.T)
    headings = np.unwrap(np.arctan2(np.gradient(ys), np.gradient(xs)))
    yaws = _smooth(headings, _HEADING_SMOOTHING) + glances[0]
    views = zip(xs, ys, yaws, glances[1], strict=True)
    return np.array([camera_pose((x, y, 0), yaw, pitch) for x, y, yaw, pitch in views])


def _distances_along(stops: Floats) -> Floats:
    lengths = np.linalg.norm(np.diff(stops, axis=0), axis=1)
    return np.concatenate([[0], lengths.cumsum()])


def _smooth(values: Floats, frames: float) -> Floats:
    blurred = cv2.GaussianBlur(values[None], (0, 1), frames, borderType=cv2.BORDER_REFLECT)
    return np.asarray(blurred[0], np.float64)
