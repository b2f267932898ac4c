"""RealEstate10K: a video's address, then a row of time, intrinsics and pose for each frame."""

import re
from pathlib import Path

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.sources.dataset import Dataset, Shot, Trajectory
from keepsake_ros.sources.formats.matrices import LOST, camera_of, from_matrix
from keepsake_ros.sources.formats.pose_table import first_row, header_of
from keepsake_ros.sources.image_files import VIDEO_SUFFIXES, files_in
from keepsake_ros.sources.recording import PoseFile, SourceOptions
from keepsake_ros.sources.table import STAMP_UNITS, Table

_WRITTEN = PoseFile(quaternion_order=None, direction="world-to-camera")
_ROW = "microseconds, fx fy cx cy, two zeros and a 3x4 pose (RealEstate10K, 19 fields)"
_WIDTH = 19
# The intrinsics are shares of the image's sides: pixels, in an image with sides of any one length.
_SIDE = 1024
# A folder with more text files is a whole split, not one clip.
_MOST_TEXT_FILES = 4


def find(folder: Path) -> Path | None:
    files = files_in(folder, (".txt",))
    clips = [file for file in files if _is_clip(file)] if len(files) <= _MOST_TEXT_FILES else []
    return clips[0] if len(clips) == 1 else None


def _is_clip(path: Path) -> bool:
    try:
        return recognises(path)
    except InputError:
        return False


def recognises(path: Path) -> bool:
    return not path.is_dir() and len(first_row(path).fields) == _WIDTH and not header_of(path)


def read(path: Path, options: SourceOptions) -> Dataset:
    table = Table(path)
    placements, cameras = {}, {}
    for row in table.rows():
        if len(row.fields) != _WIDTH:
            raise row.refuse(_ROW)
        stamp_ns = row.stamp_ns(STAMP_UNITS["microseconds"])
        numbers = row.numbers()
        placements[stamp_ns] = from_matrix(numbers[7:], row.place, _WRITTEN)
        if placements[stamp_ns] is not LOST:
            cameras[stamp_ns] = camera_of(
                row.place, np.multiply(numbers[1:5], _SIDE), (_SIDE, _SIDE)
            )
    stamps = sorted(placements)
    ordered = np.array([placements[stamp] for stamp in stamps])

    # Download scripts name a clip's folder or video for the clip, or for the address's last word.
    names = [path.stem, *re.findall(r"[\w-]+$", " ".join(table.headings).strip())]
    images = _images([*names, "images", "frames", "."], path.parent, stamps)
    videos = [each for each in files_in(path.parent, VIDEO_SUFFIXES) if each.stem in names]
    return Dataset(
        Trajectory(np.array(stamps), ordered, [path], _WRITTEN),
        images or ([] if videos else [Shot(s, path.with_name(f"{s // 1000}.png")) for s in stamps]),
        video=videos[0] if videos and not images else None,
        video_start_ns=0,
        cameras=sorted(cameras.items()),
    )


def _images(folders: list[str], parent: Path, stamps: list[int]) -> list[Shot]:
    """Those of the first folder whose images' names end in these stamps."""
    for folder in folders:
        files = {file.stem.rpartition("_")[2]: file for file in files_in(parent / folder)}
        names = {stamp_ns: str(stamp_ns // STAMP_UNITS["microseconds"]) for stamp_ns in stamps}
        if shots := [Shot(stamp, files[name]) for stamp, name in names.items() if name in files]:
            return shots
    return []
