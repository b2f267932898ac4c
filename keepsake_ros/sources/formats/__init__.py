"""Data sets and files of poses. Each format is one module that follows `Format`."""

from pathlib import Path
from typing import Protocol

from keepsake_ros.errors import InputError
from keepsake_ros.sources.dataset import Dataset
from keepsake_ros.sources.formats import (
    arkit_logger,
    colmap,
    euroc,
    kitti,
    nerfstudio,
    npy,
    realestate10k,
    scannet,
    scannet_sens,
    seven_scenes,
    stray_scanner,
    tartanair,
    tum,
    vins,
)
from keepsake_ros.sources.recording import SourceOptions


class Format(Protocol):
    def find(self, folder: Path) -> Path | None:
        """The main file or folder, if this is the folder of such a data set."""

    def recognises(self, path: Path) -> bool:
        """Whether this is such a main file or folder. It may raise InputError if it is no text."""

    def read(self, path: Path, options: SourceOptions) -> Dataset:
        """Decodes no image. Raises InputError with the place of any fault."""


# In the order in which they are asked: by name, then by rows, and last the most general.
FORMATS: dict[str, Format] = {
    "7-scenes": seven_scenes,
    "nerfstudio": nerfstudio,
    "colmap": colmap,
    "sens": scannet_sens,
    "scannet": scannet,
    "npy": npy,
    "arkit": arkit_logger,
    "stray-scanner": stray_scanner,
    "tartanair": tartanair,
    "realestate10k": realestate10k,
    "vins": vins,
    "euroc": euroc,
    "kitti": kitti,
    "tum": tum,
}


def main_file_in(folder: Path) -> Path | None:
    # A TUM folder may hold other programs' results too.
    formats = [tum, *FORMATS.values()]
    return next(filter(None, (format.find(folder) for format in formats)), None)


def read_dataset(path: Path, options: SourceOptions) -> Dataset:
    """From a main file, or from a folder that has one. Raises InputError if it cannot be read."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    given = FORMATS[options.trajectory_format] if options.trajectory_format else None
    if path.is_dir() and not any(format.recognises(path) for format in FORMATS.values()):
        main_file = given.find(path) if given else main_file_in(path)
        if main_file is None:
            raise InputError(f"{path} is a folder without poses in any known format")
        path = main_file
    if given and not path.is_dir():
        return given.read(path, options)
    return next(each for each in FORMATS.values() if each.recognises(path)).read(path, options)
