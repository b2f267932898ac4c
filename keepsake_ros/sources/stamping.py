"""Stamps for images and video frames that come without a list of them."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.sources.dataset import Shot, Trajectory
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.table import LATEST_SECONDS, NUMBER, STAMP_UNITS
from keepsake_ros.sources.video import Video

# A whole number below this is a counter.
_LEAST_STAMP = 10**9
# A higher number in a name is no frame's number.
_MOST_FRAMES = 100_000
# Containers round a frame's time, Matroska to a millisecond.
_ROUNDING = SECOND // 1000
# If a video outlasts its poses by more, tracking may as well have begun late as ended early.
_MOST_UNTRACKED = SECOND
# Counts that differ by less than this share suggest one pose for each frame...
_NEARLY_EQUAL = 0.1
# ...and durations that differ by more than this factor, that the stamps are mere numbers.
_OTHER_PACE = 2


def stamps_by_listing(images: list[Path], listed: Sequence[Shot]) -> list[int | None] | None:
    """The stamp under which a file of poses lists each image. None if it names other images."""
    folder = images[0].parent.resolve()
    parents = {shot.path.parent for shot in listed}
    here = {parent for parent in parents if parent.resolve() == folder}
    # The cameras of a rig use the same names in folders of their own.
    listed = [shot for shot in listed if shot.path.parent in here] or listed

    def matched(key: Callable[[Path], object]) -> list[int | None]:
        stamps = {key(shot.path): shot.stamp_ns for shot in listed}
        is_unique = len(stamps) == len(listed) and len(set(map(key, images))) == len(images)
        return [stamps.get(key(image)) if is_unique else None for image in images]

    # FFmpeg numbers its frames from 1, where a data set counts from 0.
    numbers = [
        (_last_number(a), _last_number(b.path)) for a, b in zip(images, listed, strict=False)
    ]
    if not here and len(images) == len(listed) and {a - b for a, b in numbers} in ({1}, {-1}):
        return None
    by_name = matched(lambda path: path.stem)
    if by_name.count(None) < len(images):
        return by_name
    by_number = matched(_last_number)
    found = len(images) - by_number.count(None)
    # Two counters overlap by chance, where two times do not.
    are_times = found and _last_number(listed[-1].path) > _MOST_FRAMES
    return by_number if are_times or found == min(len(images), len(listed)) else None


def _last_number(path: Path) -> int:
    return int(re.findall(r"[0-9]+", f"0 {path.stem}")[-1])


def stamps_in_names(images: list[Path], trajectory: Trajectory) -> tuple[list[int], str] | None:
    """Names such as 1305031229.528748 or 1403636579763555584, but not counters such as 000012."""
    names = [image.stem for image in images]
    if not trajectory.has_stamps or not all(NUMBER.fullmatch(name) for name in names):
        return None
    has_points = all("." in name for name in names)
    if not has_points and min(map(Decimal, names)) < _LEAST_STAMP:
        return None
    first_pose_ns, last_pose_ns = trajectory.stamps[[0, -1]].tolist()
    for unit, size in STAMP_UNITS.items():
        stamps = [round(Decimal(name) * size) for name in names]
        overlap = min(stamps) <= last_pose_ns and max(stamps) >= first_pose_ns
        if (overlap or has_points) and max(map(abs, stamps)) < LATEST_SECONDS * SECOND:
            return stamps, f"the images' names are their stamps, in {unit}"
    return None


def stamps_by_order(
    count: int, trajectory: Trajectory, options: SourceOptions
) -> tuple[list[int], str]:
    """One pose for each image, or else a steady rate."""
    poses, rate = len(trajectory.stamps), options.rate
    # Where the poses have no stamps, a rate applies to them too.
    has_own_clock = options.start is not None or (rate and trajectory.has_stamps)
    if count == poses and not has_own_clock:
        note = f"each of the {count} images takes the pose on its own row"
        return trajectory.stamps.tolist(), note
    if not rate or (not trajectory.has_stamps and options.start is None):
        raise InputError(
            f"there are {count} images without stamps for {poses} poses: give one pose per image, "
            "or pass --rate, and the first image's stamp as --start"
        )
    start_ns = _first_stamp(trajectory, options)
    stamps = [start_ns + round(index * SECOND / rate) for index in range(count)]
    return stamps, f"the images run at {rate:g} Hz from {start_ns / SECOND:.3f} s (see --start)"


def stamps_of_frames(
    video: Video, trajectory: Trajectory, options: SourceOptions, zero_ns: int | None
) -> tuple[list[int], str]:
    """For a video's frames. `zero_ns` is the stamp of its time zero, if that is known."""
    times_ns = video.times_ns
    count, poses = len(times_ns), len(trajectory.stamps)
    if options.rate or (count == poses and options.start is None):
        return stamps_by_order(count, trajectory, options)
    elapsed = np.array(times_ns) - times_ns[0]
    period = float(np.median(np.diff(elapsed))) if count > 1 else SECOND
    if options.start is not None:
        start_ns = _first_stamp(trajectory, options)
    elif zero_ns is not None:
        start_ns = zero_ns + times_ns[0]
    else:
        periods = np.rint(np.diff(elapsed) / period).astype(int)
        if periods.all() and periods.sum() + 1 == poses:
            note = (
                f"the video dropped {poses - count} frames: the others take their own rows' poses"
            )
            return trajectory.stamps[np.cumsum([0, *periods])].tolist(), note
        if not trajectory.has_stamps:
            return stamps_by_order(count, trajectory, options)
        _refuse_doubtful_start(video, period, trajectory)
        start_ns = int(trajectory.stamps[0])
    note = f"the video's {count} frames keep their own times, from {start_ns / SECOND:.3f} s"
    if options.start is None and zero_ns is None:
        note += ", the first pose's stamp. If tracking began later than the video, pass --start"
    return _snapped(start_ns + elapsed, trajectory), note


def _refuse_doubtful_start(video: Video, period_ns: float, trajectory: Trajectory) -> None:
    """Raises InputError unless the first frame is likely to be at the first pose."""
    first, last = trajectory.stamps[[0, -1]].tolist()
    count, poses = len(video.times_ns), len(trajectory.stamps)
    duration_ns = video.times_ns[-1] - video.times_ns[0]
    facts = (
        f"{video.path} has {count} frames, but there are {poses} poses. It lasts "
        f"{duration_ns / SECOND:.3f} s, and they run from {first / SECOND:.3f} to "
        f"{last / SECOND:.3f} s"
    )
    at_first_pose = (
        f"If the first frame is at the first pose, pass --start {Decimal(first) / SECOND:f}"
    )
    has_other_pace = max(duration_ns, last - first) > _OTHER_PACE * min(duration_ns, last - first)
    if abs(count - poses) <= _NEARLY_EQUAL * poses and has_other_pace:
        raise InputError(
            f"{facts}, so neither counts nor times agree: give one pose per frame, or pass the "
            "frames in a second of the poses' clock as --rate"
        )
    if first <= period_ns / 2:
        return
    if last <= duration_ns + period_ns:
        raise InputError(
            f"{facts}, so tracking may have begun late. If the poses are on the video's own "
            f"clock, pass --start 0. {at_first_pose}"
        )
    if duration_ns - (last - first) > _MOST_UNTRACKED:
        raise InputError(
            f"{facts}, so tracking began late or ended early: give the first frame's stamp as "
            f"--start. {at_first_pose}"
        )


def _snapped(stamps: NDArray[np.int64], trajectory: Trajectory) -> list[int]:
    """A frame that is at a pose but for rounding takes its stamp, and so needs no other pose."""
    following = trajectory.stamps.searchsorted(stamps - _ROUNDING)
    nearest = trajectory.stamps[following.clip(max=len(trajectory.stamps) - 1)]
    snapped: list[int] = np.where(abs(nearest - stamps) <= _ROUNDING, nearest, stamps).tolist()
    return snapped


def _first_stamp(trajectory: Trajectory, options: SourceOptions) -> int:
    if options.start is None:
        return int(trajectory.stamps[0])
    return round(Decimal(str(options.start)) * SECOND)
