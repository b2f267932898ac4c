"""What is known of each keyframe, as arrays, so that an update need not visit every keyframe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.bank.paged import Paged, Rows
from keepsake_ros.bank.spatial_index import SpatialIndex
from keepsake_ros.compute.device import uploaded
from keepsake_ros.geometry.poses import Floats


class Columns(NamedTuple):
    """Host arrays with a row for each frame, ascending by id. They never change.

    Wide columns are paged: `columns.poses[rows]` costs the same in a bank of any size.
    """

    ids: NDArray[np.int64]
    stamps: NDArray[np.int64]
    generations: NDArray[np.int64]
    # The bytes of its images and tensors as they are stored, and those of its two grids.
    sizes: NDArray[np.int64]
    grid_sizes: NDArray[np.int64]
    poses: Paged
    intrinsics: Paged
    depth_grids: Paged
    colour_grids: Paged
    # float32 of unit length, or None for poses alone.
    features: Paged | None = None
    spatial_index: SpatialIndex = SpatialIndex()

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe], features: Paged | None = None) -> "Columns":
        poses = np.array([each.pose for each in keyframes], np.float64).reshape(-1, 4, 4)
        intrinsics = np.array([each.intrinsics for each in keyframes], np.float64).reshape(-1, 6)
        return cls(
            ids=np.array([each.id for each in keyframes], np.int64),
            stamps=np.array([each.stamp_ns for each in keyframes], np.int64),
            generations=np.array([each.generation for each in keyframes], np.int64),
            sizes=np.array([each.held_bytes for each in keyframes], np.int64),
            grid_sizes=np.array([each.grid_bytes for each in keyframes], np.int64),
            poses=Paged.of(poses),
            intrinsics=Paged.of(intrinsics),
            depth_grids=Paged.of_objects([each.depth_grid for each in keyframes]),
            colour_grids=Paged.of_objects([each.colour_grid for each in keyframes]),
            features=features,
        )._indexed()

    def near(self, poses: Floats, count: int, excluded: NDArray[np.bool_] | None = None) -> Rows:
        """(N,count) ascending rows: those nearest to each of N poses, by position and heading.

        Rows that are flagged in `excluded` are left out. If fewer than `count` remain, it is all.
        """
        return self.spatial_index.nearest(self.ids, self.poses, poses, count, excluded)

    def costs(self) -> NDArray[np.int64]:
        """The bytes of each row's images, tensors, pose and features."""
        feature_bytes = 0 if self.features is None else self.features.row_bytes
        return self.sizes + (self.poses.row_bytes + feature_bytes)

    def with_features(self, features: torch.Tensor | None) -> "Columns":
        paged = None if features is None else Paged.of(features.numpy(force=True))
        return self._replace(features=paged)

    def joined(self, newer: "Columns") -> "Columns":
        features = newer.features
        if self.features is not None and features is not None:
            features = self.features.joined(features)
        return Columns(
            ids=np.concatenate([self.ids, newer.ids]),
            stamps=np.concatenate([self.stamps, newer.stamps]),
            generations=np.concatenate([self.generations, newer.generations]),
            sizes=np.concatenate([self.sizes, newer.sizes]),
            grid_sizes=np.concatenate([self.grid_sizes, newer.grid_sizes]),
            poses=self.poses.joined(newer.poses),
            intrinsics=self.intrinsics.joined(newer.intrinsics),
            depth_grids=self.depth_grids.joined(newer.depth_grids),
            colour_grids=self.colour_grids.joined(newer.colour_grids),
            features=features,
            spatial_index=self.spatial_index,
        )

    def without(self, rows: Rows) -> "Columns":
        """The rows are ascending."""
        staying = np.ones(len(self.ids), bool)
        staying[rows] = False
        return Columns(
            ids=self.ids[staying],
            stamps=self.stamps[staying],
            generations=self.generations[staying],
            sizes=self.sizes[staying],
            grid_sizes=self.grid_sizes[staying],
            poses=self.poses.without(rows),
            intrinsics=self.intrinsics.without(rows),
            depth_grids=self.depth_grids.without(rows),
            colour_grids=self.colour_grids.without(rows),
            features=None if self.features is None else self.features.without(rows),
            spatial_index=self.spatial_index,
        )._indexed()

    def _indexed(self) -> "Columns":
        return self._replace(spatial_index=self.spatial_index.refreshed(self.ids, self.poses))


def on_device(array: NDArray[np.floating], device: torch.device) -> torch.Tensor:
    return uploaded([torch.from_numpy(array)], device)[0]


def other_rows(rows: Rows | Sequence[int], count: int) -> Rows:
    """Those of `count` rows that are not among these, ascending."""
    others = np.ones(count, bool)
    others[np.asarray(rows, np.intp)] = False
    return np.flatnonzero(others)
