"""The frames that compete for slots in one step of an update."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras
from keepsake_ros.policies.plus.costs import Looks
from keepsake_ros.policies.plus.records import Records
from keepsake_ros.policies.plus.table import Rows, Singles
from keepsake_ros.policies.pool import Pool

HOST = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Contenders:
    """Keyframes, followed by new frames. They are on the host, where the search is quickest."""

    # How many of them are keyframes.
    stored: int
    poses: Floats
    intrinsics: Floats
    # (N,0) when running on poses alone.
    features: Singles
    stamps: Rows
    generations: Rows
    colours: list[NDArray[np.uint8] | None]
    records: Records
    # Those that have depth, and their (D,H,W) grids.
    with_depth: Rows
    depths: Singles

    @classmethod
    def of(cls, pool: Pool, keyframes: Rows, new: Rows, records: Records) -> "Contenders":
        """From rows of the pool. `records` has a row for each of the pool's."""
        rows = np.concatenate([keyframes, new])
        grids = pool.columns.depth_grids[rows]
        known = [grid for grid in grids if grid is not None]
        return cls(
            len(keyframes),
            pool.columns.poses[rows],
            pool.columns.intrinsics[rows],
            _features_of(pool, rows),
            pool.stamps[rows],
            pool.generations[rows],
            pool.columns.colour_grids[rows].tolist(),
            records.take(rows),
            np.flatnonzero([grid is not None for grid in grids]),
            np.array(known) if known else np.empty((0, 1, 1), np.float32),
        )

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def new(self) -> Rows:
        return np.arange(self.stored, len(self))

    @cached_property
    def witnesses(self) -> Rows:
        """The new frames that can show a place to have changed: real ones, and not blank."""
        new = self.new
        return np.asarray(new[(self.generations[new] == 0) & ~self.records.blank[new]])

    @property
    def looks(self) -> Looks:
        return Looks(self.poses, self.features, self.records.dark)

    @property
    def origin(self) -> Floats:
        return self.poses[-1, :3, 3]

    def cameras(self, indices: Rows) -> Cameras:
        return Cameras.of(self.poses[indices], self.intrinsics[indices], self.origin, HOST)


def _features_of(pool: Pool, rows: Rows) -> Singles:
    features = pool.columns.features
    return np.empty((len(rows), 0), np.float32) if features is None else features[rows]
