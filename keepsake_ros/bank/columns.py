"""What is known of each keyframe, as arrays, so that an update need not visit every keyframe."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.geometry.poses import Floats


class Columns(NamedTuple):
    """Host arrays with a row for each frame, ascending by id."""

    ids: NDArray[np.int64]
    stamps: NDArray[np.int64]
    generations: NDArray[np.int64]
    poses: Floats
    intrinsics: Floats
    # The bytes of its images and tensors.
    sizes: NDArray[np.int64]
    depth_grids: NDArray[np.object_]
    colour_grids: NDArray[np.object_]

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe]) -> "Columns":
        return cls(
            ids=np.array([each.id for each in keyframes], np.int64),
            stamps=np.array([each.stamp_ns for each in keyframes], np.int64),
            generations=np.array([each.generation for each in keyframes], np.int64),
            poses=np.array([each.pose for each in keyframes], np.float64).reshape(-1, 4, 4),
            intrinsics=np.array([each.intrinsics for each in keyframes], np.float64).reshape(-1, 6),
            sizes=np.array([each.nbytes for each in keyframes], np.int64),
            depth_grids=as_objects([each.depth_grid for each in keyframes]),
            colour_grids=as_objects([each.colour_grid for each in keyframes]),
        )

    def take(self, rows: NDArray[np.intp]) -> "Columns":
        return Columns._make(column[rows] for column in self)

    def joined(self, other: "Columns") -> "Columns":
        return Columns._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


def as_objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """An array with one entry for each value, even where the values are arrays themselves."""
    return np.fromiter(values, dtype=object, count=len(values))
