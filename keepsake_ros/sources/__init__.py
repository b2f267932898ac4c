"""Recordings, as streams of the messages that the intake takes."""

from dataclasses import replace
from pathlib import Path

from keepsake_ros.errors import InputError
from keepsake_ros.sources.bag import Bag
from keepsake_ros.sources.bag_recording import open_bag
from keepsake_ros.sources.dataset import Dataset, Shot
from keepsake_ros.sources.dataset_recording import open_dataset
from keepsake_ros.sources.formats import main_file_in, read_dataset
from keepsake_ros.sources.image_files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, entries_of, files_in
from keepsake_ros.sources.pairing import paired
from keepsake_ros.sources.recording import Recording, SourceOptions
from keepsake_ros.sources.storage import BAG_SUFFIXES
from keepsake_ros.sources.trajectory import trajectory_in

__all__ = ["Recording", "SourceOptions", "open_recording"]

_KINDS = "give a bag, a data set's folder, a folder of images, a video or a trajectory file"
_MOST_NAMES_LISTED = 20


def open_recording(path: Path, options: SourceOptions) -> Recording:
    """Works out its kind and its topics. Raises InputError if it cannot be read."""
    return replace(_open(path, options), options=options)


def _open(path: Path, options: SourceOptions) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.name in ("metadata.yaml", "rgb.txt", "depth.txt"):
        path = path.parent
    if bags := _bags_at(path):
        return open_bag(Bag(path, bags), options)

    dataset = _footage_at(path, options)
    if options.trajectory and (dataset.images or dataset.video):
        poses = read_dataset(options.trajectory, options)
        dataset = paired(dataset, poses, trajectory_in(poses, options.trajectory), options)
    elif dataset.trajectory is None and (poses_beside := _dataset_around(path, options)):
        dataset = poses_beside
    if options.poses_only:
        dataset = replace(dataset, images=(), video=None)
    return open_dataset(dataset, trajectory_in(dataset, path), options)


def _bags_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.name.endswith(BAG_SUFFIXES) else []
    bags = [each for each in entries_of(path) if each.name.endswith(BAG_SUFFIXES)]
    # rosbag2 leaves an unpacked copy beside a compressed file that it has played.
    bags = [each for each in bags if Path(f"{each}.zstd") not in bags]
    return [] if (path / "rgb.txt").exists() else bags


def _footage_at(path: Path, options: SourceOptions) -> Dataset:
    """What the path holds by itself, with its own poses if it has any."""
    if path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir():
        return Dataset(video=path)
    if path.suffix.lower() in (*IMAGE_SUFFIXES, ".npz", ".zip", ".active") and not path.is_dir():
        raise InputError(f"{path} is not a recording: {_KINDS}")
    # The options about a trajectory's format are then for the other file.
    own = replace(options, trajectory_format=None) if options.trajectory else options
    if not path.is_dir():
        return _with_present_images(read_dataset(path, own))
    if main_file := main_file_in(path):
        dataset = _with_present_images(read_dataset(main_file, own))
        if dataset.images or dataset.video or not files_in(path):
            return dataset
    if images := files_in(path):
        return _plain_folder(images)
    if options.trajectory:
        # A model of several cameras lists images in folders of their own.
        listed = read_dataset(options.trajectory, options).images
        if inside := [shot for shot in listed if path.resolve() in shot.path.resolve().parents]:
            return Dataset(images=inside, has_stamps=True)
    return _with_present_images(read_dataset(_only_dataset_under(path), own))


def _with_present_images(dataset: Dataset) -> Dataset:
    if dataset.has_stamps or not dataset.images:
        return dataset
    if any(image.path.exists() for image in dataset.images):
        return dataset
    note = (
        f"its images, such as {dataset.images[0].path}, are missing, so only the poses are used. "
        "If they are elsewhere, name their folder and pass this as --trajectory"
    )
    return replace(dataset, images=(), notes=[*dataset.notes, note])


def _plain_folder(images: list[Path]) -> Dataset:
    notes = []
    colour = [image for image in images if "depth" not in image.name.lower()]
    if 0 < len(colour) < len(images):
        notes.append(f"left out {len(images) - len(colour)} files with 'depth' in their names")
        images = colour
    return Dataset(images=[Shot(*numbered) for numbered in enumerate(images)], notes=notes)


def _only_dataset_under(folder: Path) -> Path:
    entries = entries_of(folder)[:_MOST_NAMES_LISTED]
    inner = {each: main_file_in(each) for each in entries if each.is_dir()}
    found = {each: main_file for each, main_file in inner.items() if main_file}
    if len(found) == 1:
        return next(iter(found.values()))
    if found:
        raise InputError(
            f"{folder} holds several recordings. Name one: {' '.join(map(str, found))}"
        )
    held = ", ".join(path.name for path in entries) or "nothing"
    raise InputError(f"{folder} has no data set, bag or images, but {held}: {_KINDS}")


def _dataset_around(path: Path, options: SourceOptions) -> Dataset | None:
    """The data set whose own video or folder of images this is."""
    path = path.resolve()
    main_file = main_file_in(path.parent)
    if main_file is None:
        return None
    dataset = read_dataset(main_file, options)
    places = {image.path.parent for image in dataset.images} | {dataset.video}
    return dataset if path in {place.resolve() for place in places if place} else None
