"""The camera's paths: two round trips, a seeded wander, or any trajectory file."""

import math
from pathlib import Path

import cv2
import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.generation.settings import CHUNK
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.rotations import camera_pose, check_placement, pose_between
from keepsake_ros.simulation.building import LEAST_ROOMS, ROOM
from keepsake_ros.simulation.settings import LONGEST_SECONDS, RATE, SimulatorSettings
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.trajectory import read_trajectory

# Degrees turned, and steps each way.
ROUND_TRIPS = {"round-trip-90": (90, 76), "round-trip-360": (360, 304)}
_WANDER_SECONDS = 60.0
# Depth is stored in float16.
_WIDEST = 20_000.0
_METRES_PER_FRAME = 1.2 / RATE


def camera_path(settings: SimulatorSettings) -> Floats:
    """(N,4,4) poses at 30 Hz."""
    name, random = settings.path, np.random.default_rng([settings.seed, 1])
    if name in ROUND_TRIPS:
        if settings.seconds:
            raise InputError(f"{name} has a fixed length: leave out seconds")
        return _round_trip(*ROUND_TRIPS[name], random)
    if name == "wander":
        return _wander(_frames_in(settings.seconds or _WANDER_SECONDS), random)
    file = Path(name).expanduser()
    if not file.is_file():
        raise InputError(
            f"path should be {', '.join(ROUND_TRIPS)}, wander or a trajectory file, not {name!r}"
        )
    return _from_file(file, settings)


def is_named(path: str) -> bool:
    return path == "wander" or path in ROUND_TRIPS


def _frames_in(seconds: float) -> int:
    """The first frame and whole chunks, so that 180 s are the paper's 5,397 frames."""
    return 1 + CHUNK * max(int((seconds * RATE - 1) // CHUNK), 1)


def _round_trip(degrees: float, steps: int, random: np.random.Generator) -> Floats:
    x, y = ROOM / 2 + random.uniform(-0.8, 0.8, 2)
    yaws = random.uniform(0, 2 * math.pi) + np.linspace(0, math.radians(degrees), steps + 1)
    return np.array([camera_pose((x, y, 0), yaw) for yaw in (*yaws, *yaws[-2::-1])])


def _wander(frames: int, random: np.random.Generator) -> Floats:
    """From room to room through the doors, looking about."""
    room = random.integers(LEAST_ROOMS)
    stops: list[Floats] = []
    # Each room adds over two metres.
    while len(stops) < 2 * frames * _METRES_PER_FRAME + 8:
        step = random.choice(np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]))
        if ((room + step >= 0) & (room + step < LEAST_ROOMS)).all():
            centre = (room + 0.5) * ROOM
            door = centre + step * ROOM / 2
            stops += [centre + random.uniform(-1.3, 1.3, 2), door - 0.8 * step, door + 0.8 * step]
            room = room + step
    corners = np.array(stops)
    reached = np.r_[0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()]
    travelled = np.arange(frames) * _METRES_PER_FRAME
    x, y = (_smooth(np.interp(travelled, reached, axis), 8) for axis in corners.T)
    heading = _smooth(np.unwrap(np.arctan2(np.gradient(y), np.gradient(x))), 20)
    glance, nod = (_smooth(random.normal(0, spread, frames), 25) for spread in (6, 0.9))
    views = zip(x, y, heading + glance, nod, strict=True)
    return np.array(
        [camera_pose((east, north, 0), yaw, pitch) for east, north, yaw, pitch in views]
    )


def _smooth(values: Floats, frames: float) -> Floats:
    blurred = cv2.GaussianBlur(values[None], (0, 1), frames, borderType=cv2.BORDER_REFLECT)
    return np.asarray(blurred[0], np.float64)


def _from_file(file: Path, settings: SimulatorSettings) -> Floats:
    format = None if settings.trajectory_format == "auto" else settings.trajectory_format
    _, stamps, placements, _ = read_trajectory(
        file, SourceOptions(trajectory_format=format, rate=settings.rate or None)
    )
    if np.ptp(placements[:, :3], axis=0).max() > _WIDEST:
        raise InputError(f"{file} is over {_WIDEST:g} m across. Is it in metres?")
    at = (stamps - stamps[0]) * (RATE / SECOND)
    # The slack is for stamps that were rounded.
    frames = int(at[-1] + 0.01) + 1
    if settings.seconds:
        frames = min(frames, _frames_in(settings.seconds))
    if not 2 <= frames <= LONGEST_SECONDS * RATE:
        raise InputError(
            f"{file} lasts {at[-1] / RATE:g} s, but a path should have two frames and last at most "
            f"{LONGEST_SECONDS:g} s. The seconds setting takes the start of a longer one"
        )
    poses = []
    for place in np.interp(np.arange(frames), at, np.arange(len(at))):
        before = min(int(place), len(at) - 2)
        (start, end), share = placements[before : before + 2], place - before
        try:
            for each in (start, end):
                check_placement(each[:3].tolist(), each[3:].tolist())
        except InputError as error:
            raise InputError(f"{file}, near pose {before + 1}: {error}") from None
        poses.append(pose_between((start[:3], start[3:]), (end[:3], end[3:]), share))
    return np.array(poses)
