"""Stamps for images that come without a list of them."""

import itertools
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.table import LATEST_SECONDS, NUMBER, STAMP_UNITS
from keepsake_ros.sources.trajectory import Trajectory

# A whole number below this is a counter.
_LEAST_STAMP = 10**9


def stamps_in_names(images: list[Path], trajectory: Trajectory) -> tuple[list[int], str] | None:
    """Names such as 1305031229.528748 or 1403636579763555584, but not counters such as 000012."""
    names = [image.stem for image in images]
    if trajectory.format == "kitti" or not all(NUMBER.fullmatch(name) for name in names):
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
    count: int, rate: float | None, trajectory: Trajectory, options: SourceOptions
) -> tuple[Iterable[int], str]:
    poses = len(trajectory.stamps)
    # A KITTI file has no stamps, so a rate applies to its poses too.
    has_own_clock = options.start is not None or (options.rate and trajectory.format != "kitti")
    if count == poses and not has_own_clock:
        note = f"each of the {count} images takes the pose on its own row"
        return trajectory.stamps.tolist(), note
    if not rate or (trajectory.format == "kitti" and options.start is None):
        raise InputError(
            f"there are {count} images without stamps for {poses} poses: give one pose per image, "
            "or pass --rate, and the first image's stamp as --start"
        )
    start_ns = first_stamp(trajectory, options)
    stamps = (start_ns + round(index * SECOND / rate) for index in itertools.count())
    return stamps, f"the images run at {rate:g} Hz from {start_ns / SECOND:.3f} s (see --start)"


def first_stamp(trajectory: Trajectory, options: SourceOptions) -> int:
    if options.start is None:
        return int(trajectory.stamps[0])
    return round(Decimal(str(options.start)) * SECOND)
