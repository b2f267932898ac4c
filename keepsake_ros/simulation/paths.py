"""The camera's path: one of the named walks, or any trajectory file."""

from pathlib import Path

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.generation.settings import CHUNK
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.rotations import check_placement, pose_between
from keepsake_ros.simulation import walks
from keepsake_ros.simulation.settings import LONGEST_SECONDS, RATE, SimulatorSettings
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.trajectory import read_trajectory

# Each walk, and its usual length in seconds.
WALKS = {
    "walk-and-return": (walks.walk_and_return, 41),
    "patrol": (walks.patrol, 60),
    "wander": (walks.wander, 60),
}
# Degrees turned, and steps each way.
TURNS = {"round-trip-90": (90, 76), "round-trip-360": (360, 304)}
# Depth is stored in float16, which ends at 65 km.
_WIDEST_METRES = 20_000.0
# In frames. A last stamp that was rounded down still counts.
_STAMP_ROUNDING = 0.01


def camera_path(settings: SimulatorSettings) -> Floats:
    """(N,4,4) poses at 30 Hz. Raises InputError for an unknown name or an unusable file."""
    name = settings.path
    random = np.random.default_rng([settings.seed, 1])
    if name in TURNS:
        if settings.seconds:
            raise InputError(f"{name} has a fixed length: leave out seconds")
        return walks.round_trip(*TURNS[name], random)
    if name in WALKS:
        walk, usual_seconds = WALKS[name]
        return walk(_frames_in(settings.seconds or usual_seconds), random)
    file = Path(name).expanduser()
    if not file.is_file():
        names = ", ".join([*WALKS, *TURNS])
        raise InputError(f"path should be {names} or a trajectory file, not {name!r}")
    return _from_file(file, settings)


def is_named(path: str) -> bool:
    return path in WALKS or path in TURNS


def _frames_in(seconds: float) -> int:
    """The first frame and whole chunks, so that 180 s are the paper's 5,397 frames."""
    chunks = int((seconds * RATE - 1) // CHUNK)
    return 1 + CHUNK * max(chunks, 1)


def _from_file(file: Path, settings: SimulatorSettings) -> Floats:
    """The file's poses, resampled to 30 Hz."""
    format = None if settings.trajectory_format == "auto" else settings.trajectory_format
    options = SourceOptions(trajectory_format=format, rate=settings.rate or None)
    trajectory = read_trajectory(file, options)
    stamps, placements = trajectory.stamps, trajectory.placements
    if np.ptp(placements[:, :3], axis=0).max() > _WIDEST_METRES:
        raise InputError(f"{file} is over {_WIDEST_METRES:g} m across. Is it in metres?")
    # When each of the file's poses was taken, in frames.
    times = (stamps - stamps[0]) * (RATE / SECOND)
    frames = int(times[-1] + _STAMP_ROUNDING) + 1
    if settings.seconds:
        frames = min(frames, _frames_in(settings.seconds))
    if not 2 <= frames <= LONGEST_SECONDS * RATE:
        raise InputError(
            f"{file} lasts {times[-1] / RATE:g} s, but a path should have two frames and last at "
            f"most {LONGEST_SECONDS:g} s. The seconds setting takes the start of a longer one"
        )
    poses = []
    for row in np.interp(np.arange(frames), times, np.arange(len(times))):
        before = min(int(row), len(times) - 2)
        start, end = placements[before : before + 2]
        try:
            for placement in (start, end):
                check_placement(placement[:3].tolist(), placement[3:].tolist())
        except InputError as error:
            raise InputError(f"{file}, near pose {before + 1}: {error}") from None
        poses.append(pose_between((start[:3], start[3:]), (end[:3], end[3:]), row - before))
    return np.array(poses)
