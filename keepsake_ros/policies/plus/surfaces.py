"""A bounded, weighted sample of the surfaces that were seen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import max_pool2d

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import cells_of
from keepsake_ros.policies.plus.contenders import Contenders
from keepsake_ros.policies.plus.table import Flags, Rows, Singles, Table

POINTS_PER_FRAME = 96
# A generator's depth is a guess, so its points weigh this much of measured ones.
GENERATED_WEIGHT = 0.15
# A point is gone once a camera sees a surface this many times as far away behind it.
SEEN_THROUGH = 1.3
# Steps through the unit square that never repeat and stay evenly spread (Roberts' R2 sequence).
_EVEN_STEPS = np.array([0.7548776662466927, 0.5698402909980532])
_THINNED_SHARE = 0.85


@dataclass(frozen=True, eq=False)
class SurfacePoints(Table):
    positions: Floats
    # The distance from which it was seen. A keyframe from much further away shows too little.
    ranges: Singles
    stamps: Rows
    # The share of a picture that it stands for, times how long that was in view.
    weights: Floats
    # The id of a keyframe that sees it, or else of one nearby.
    owners: Rows

    @classmethod
    def none(cls) -> "SurfacePoints":
        no_integers = np.empty(0, np.int64)
        return cls(np.empty((0, 3)), np.empty(0, np.float32), no_integers, np.empty(0), no_integers)

    @classmethod
    def of_new_frames(cls, contenders: Contenders, visits: Floats) -> "SurfacePoints":
        is_new = contenders.with_depth >= contenders.stored
        frames, depths = contenders.with_depth[is_new], contenders.depths[is_new]
        if not len(frames):
            return cls.none()
        cameras, ids = contenders.cameras(frames), contenders.records.ids[frames]
        cells = torch.from_numpy(_sampled_cells(ids, *depths.shape[1:]))
        everywhere = cameras.surface_points(torch.from_numpy(depths))
        points = everywhere.gather(2, cells[:, None].expand(-1, 3, -1))
        ranges = (points - cameras.positions).square().sum(1).sqrt()
        sureness = np.where(contenders.generations[frames], GENERATED_WEIGHT, 1)
        weights = sureness * visits[frames - contenders.stored] / POINTS_PER_FRAME
        sampled = cls(
            points.mT.reshape(-1, 3).numpy() + contenders.origin,
            ranges.flatten().numpy(),
            contenders.stamps[frames].repeat(POINTS_PER_FRAME),
            weights.repeat(POINTS_PER_FRAME),
            ids.repeat(POINTS_PER_FRAME),
        )
        return sampled.take(np.isfinite(sampled.ranges) & (sampled.weights > 0))

    def seen_by(self, contenders: Contenders) -> Flags:
        """(N,P). A frame without depth sees none of them."""
        seen = np.zeros((len(contenders), len(self)), bool)
        if len(self) and len(contenders.with_depth):
            cameras = contenders.cameras(contenders.with_depth)
            depths, ranges = torch.from_numpy(contenders.depths), torch.from_numpy(self.ranges)
            seen[contenders.with_depth] = cameras.see(
                depths, self._near(contenders), ranges
            ).numpy()
        return seen

    def still_there(self, contenders: Contenders) -> "SurfacePoints":
        """Without those that the last observation sees through, as after someone has walked off."""
        usable = np.flatnonzero(np.isin(contenders.with_depth, contenders.witnesses))[-1:]
        if not len(self) or not len(usable):
            return self
        depths = torch.from_numpy(contenders.depths[usable])
        # The nearest of each cell's neighbours, or a small error of pose would erase every edge.
        nearest = -max_pool2d(-depths.nan_to_num(torch.inf), 3, stride=1, padding=1)
        nearest = nearest.nan_to_num(posinf=0)
        in_image = contenders.cameras(contenders.with_depth[usable]).project(self._near(contenders))
        cells, point_depths, inside = cells_of(in_image[0], *depths.shape[1:])
        gone = inside & (nearest.flatten()[cells] > SEEN_THROUGH * point_depths)
        return self.take(~gone.numpy())

    def thinned(self, most: int, seen: Flags, seed: int) -> "SurfacePoints":
        """Merges points that the same keyframes see, so that each keyframe keeps its worth.

        One of a pair takes the weight of both, with odds that leave every region's weight right on
        average. `seen` has a row for each keyframe.
        """
        if len(self) <= most:
            return self
        points, random = self, np.random.default_rng(seed)
        _, groups = viewer_groups(seen)
        viewers = seen.sum(0)
        while (surplus := len(points) - int(_THINNED_SHARE * most)) > 0:
            order = np.lexsort((_regions(points), groups))
            first, second = order[:-1:2], order[1::2]
            weights = points.weights
            # The variance that a merge adds. It matters less where many keyframes overlap.
            harm = weights[first] * weights[second] / (1 + viewers[first]) ** 2
            harm *= np.where(groups[first] == groups[second], 1, 8)
            least = harm.argsort(kind="stable")[: min(surplus, len(harm) // 2 + 1)]
            first, second = first[least], second[least]
            total = weights[first] + weights[second]
            first_stays = random.random(len(total)) * total < weights[first]
            staying = np.delete(np.arange(len(points)), np.where(first_stays, second, first))
            points, groups, viewers = points.take(staying), groups[staying], viewers[staying]
            points.weights[staying.searchsorted(np.where(first_stays, first, second))] = total
        return points

    def _near(self, contenders: Contenders) -> torch.Tensor:
        """(3,P) float32, from the contenders' origin."""
        return torch.from_numpy(
            (self.positions - contenders.origin).T.astype(np.float32, order="C")
        )


def viewer_groups(seen: Flags) -> tuple[Rows, Rows]:
    """Groups equal columns of (N,P) flags. Gives an example of each, and each column's group."""
    # Sums of random 64-bit marks are equal only for equal columns, and sort far quicker than they.
    marks = np.random.default_rng(0).integers(2**63, size=len(seen))
    _, examples, groups = np.unique(marks @ seen, return_index=True, return_inverse=True)
    return examples, groups


def _sampled_cells(ids: Rows, height: int, width: int) -> Rows:
    """(N,POINTS_PER_FRAME) flat cells, evenly spread, and other ones for each frame."""
    counts = (ids[:, None] % 2**20) * POINTS_PER_FRAME + np.arange(POINTS_PER_FRAME)
    places = (counts[..., None] * _EVEN_STEPS % 1 * (height, width)).astype(np.int64)
    return np.asarray(places[..., 0] * width + places[..., 1])


def _regions(points: SurfacePoints) -> Rows:
    """A number for each point, which is the same within a cube about a sixth of a view wide."""
    side = float(np.median(points.ranges)) / 4
    cubes = ((points.positions - points.positions.min(0)) / side).astype(np.int64)
    return np.asarray(cubes @ (1 << 40, 1 << 20, 1))
