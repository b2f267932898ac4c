"""Recordings, as streams of the messages that the intake takes."""

from dataclasses import replace
from pathlib import Path

from keepsake_ros.errors import InputError
from keepsake_ros.sources import image_sequences
from keepsake_ros.sources.bag import Bag
from keepsake_ros.sources.bag_recording import open_bag
from keepsake_ros.sources.recording import Recording, SourceOptions, in_natural_order
from keepsake_ros.sources.storage import BAG_SUFFIXES

__all__ = ["Recording", "SourceOptions", "open_recording"]

_KINDS = "give a bag, a TUM folder, a folder of images, a video or a trajectory file"
_MOST_NAMES_LISTED = 20


def open_recording(path: Path, options: SourceOptions) -> Recording:
    """Works out its kind and its topics. Raises InputError if it cannot be read."""
    return replace(_open(path, options), options=options)


def _open(path: Path, options: SourceOptions) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.name in ("metadata.yaml", "rgb.txt", "depth.txt"):
        path = path.parent
    if path.is_dir():
        return _open_folder(path, options)
    if path.name.endswith(BAG_SUFFIXES):
        return open_bag(Bag(path, [path]), options)
    if path.suffix.lower() in image_sequences.VIDEO_SUFFIXES:
        return image_sequences.open_video(path, options)
    if path.suffix.lower() in (*image_sequences.IMAGE_SUFFIXES, ".npz", ".npy", ".zip", ".active"):
        raise InputError(f"{path} is not a recording: {_KINDS}")
    return image_sequences.open_trajectory(path, options)


def _open_folder(folder: Path, options: SourceOptions) -> Recording:
    if (folder / "rgb.txt").exists():
        return image_sequences.open_tum(folder, options)
    # Copying from a Mac leaves a hidden twin of each file.
    entries = in_natural_order(path for path in folder.iterdir() if not path.name.startswith("."))
    bags = [path for path in entries if path.name.endswith(BAG_SUFFIXES)]
    # rosbag2 leaves an unpacked copy beside a compressed file that it has played.
    bags = [path for path in bags if Path(f"{path}.zstd") not in bags]
    if bags:
        return open_bag(Bag(folder, bags), options)
    images = [path for path in entries if path.suffix.lower() in image_sequences.IMAGE_SUFFIXES]
    if images:
        return image_sequences.open_images(folder, images, options)
    held = ", ".join(path.name for path in entries[:_MOST_NAMES_LISTED]) or "nothing"
    raise InputError(f"{folder} has no rgb.txt, bag or images, but {held}: {_KINDS}")
