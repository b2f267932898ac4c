"""Bounds a series of snapshots by deleting those that would be missed least."""

from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any, TypeVar

FileT = TypeVar("FileT")

MOST_FILES = 10
# The last few steps can always be undone, however small they were.
_NEWEST_THAT_STAY = 3
# A file that is worth this many keyframes is a map in its own right. Among such files age
# decides, so that large old maps cannot fill every place for good.
_WHOLE_MAP_KEYFRAMES = 16


def keyframes_in(manifest: Mapping[str, Any]) -> frozenset[Hashable]:
    """Keys that are equal where two snapshots hold the same keyframe."""
    # Two runs can use the same id. The stamp tells them apart, or else the pose.
    return frozenset(
        (each["id"], each["stamp_ns"] or str(each["pose"])) for each in manifest["keyframes"]
    )


def surplus(series: Mapping[FileT, Set[Hashable]]) -> list[FileT]:
    """The files to delete, of a series that maps each file to its keyframes, oldest first.

    A file is worth the keyframes that no older one holds. So a run of small steps pushes out its
    own near copies, and not the map that it started from.
    """
    files = list(series)
    deleted = []
    while len(files) > MOST_FILES:
        deleted.append(_least_missed(files, series))
        files.remove(deleted[-1])
    return deleted


def _least_missed(files: Sequence[FileT], series: Mapping[FileT, Set[Hashable]]) -> FileT:
    worth = {}
    in_older_files: set[Hashable] = set()
    for file in files:
        worth[file] = len(series[file] - in_older_files)
        in_older_files.update(series[file])
    # Of equals, the newest is the best and the oldest goes.
    best = max(reversed(files), key=worth.__getitem__)
    candidates = [file for file in files[:-_NEWEST_THAT_STAY] if file != best]
    return min(candidates, key=lambda file: min(worth[file], _WHOLE_MAP_KEYFRAMES))
