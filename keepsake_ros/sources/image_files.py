"""Finds and reads colour and depth images on disk."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.intake.depth_images import as_metres, decode_depth_file
from keepsake_ros.intake.images import open_picture
from keepsake_ros.intake.messages import Metres
from keepsake_ros.sources.dataset import Depth, Shot
from keepsake_ros.sources.recording import in_natural_order

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mpg", ".ts", ".mts")
DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".npy")


def entries_of(folder: Path) -> list[Path]:
    """In the order of names, and none if the folder is missing."""
    # Copying from a Mac leaves a hidden twin of each file.
    return in_natural_order(folder.glob("[!.]*"))


def files_in(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    return [path for path in entries_of(folder) if path.suffix.lower() in suffixes]


def first_existing(folder: Path, names: Iterable[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).exists()), None)


def size_of_first(images: Iterable[Shot]) -> tuple[int, int] | None:
    """The width and height of the first image that can be read."""
    for image in images:
        try:
            return open_picture(image.data()).size
        except InputError:
            continue
    return None


def depth_of(shots: list[Shot]) -> Depth | None:
    """None if the depth was not downloaded or exported with the rest."""
    return Depth(shots, read_depth) if any(shot.path.exists() for shot in shots) else None


def read_depth(shot: Shot, units_per_metre: float) -> Metres:
    """From a 16-bit PNG, a float TIFF or a .npy. Floats are metres."""
    if shot.path.suffix.lower() != ".npy":
        return decode_depth_file(shot.data(), units_per_metre)
    try:
        # Mapping it reads only the header, so a wrong size costs nothing.
        samples = np.lib.format.open_memmap(shot.path, "r").squeeze()
    except (OSError, EOFError) as error:
        raise InputError(f"it cannot be read: {error}") from None
    if samples.ndim != 2 or samples.dtype.kind not in "fiu":
        raise InputError(f"depth should be a grid of numbers, not {samples.shape} {samples.dtype}")
    check_image_size(samples.shape[1], samples.shape[0])
    return as_metres(np.asarray(samples), units_per_metre)
