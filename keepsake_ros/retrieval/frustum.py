"""The default rule: how much of the target's view a keyframe sees, and from how similar a place.

It uses both cameras' intrinsics and whole rotations, so it respects roll and needs no up axis.
"""

import functools

import numpy as np
import torch

from keepsake_ros.bank import Bank
from keepsake_ros.geometry import Floats
from keepsake_ros.policies.distance import separation
from keepsake_ros.retrieval.rule import Query, Ranking, block_size, rank_by_score
from keepsake_ros.retrieval.sampling import unit_cube
from keepsake_ros.retrieval.surfaces import Surfaces, depth_grids
from keepsake_ros.scale import fit_scene_depth
from keepsake_ros.settings import MemorySettings

_SAMPLES = 128
# Sample depths run from scene_depth / _DEPTH_SPREAD to scene_depth * _DEPTH_SPREAD.
_DEPTH_SPREAD = 2.0
# How quickly closeness falls, per radian and per scene depth travelled.
_PER_RADIAN, _PER_DEPTH = 0.5, 1.5
_RANGE_IN_DEPTHS = 8
# What seeing the same again from elsewhere is worth, beside seeing something new.
_SECOND_LOOK = 0.01
_LEAST_NOVELTY = 1e-4
_DOUBTFUL = 0.1


class Frustum:
    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        self._poses = poses = bank.poses
        cameras = np.array([keyframe.intrinsics for keyframe in bank.keyframes])
        grids = depth_grids(bank)
        self.scene_depth = settings.scene_depth or (
            fit_scene_depth(poses, bank.features)
            if grids is None
            else float(np.median(grids[np.isfinite(grids)]))
        )
        self._range = settings.max_range or _RANGE_IN_DEPTHS * self.scene_depth
        self._surfaces = None
        if grids is not None:
            self._surfaces = Surfaces(grids, poses @ poses.new_tensor(_unprojection(cameras)))
        normals = torch.from_numpy(_inward_normals(cameras)).to(poses.device) @ poses[:, :3, :3].mT
        planes = torch.cat([normals, -normals @ poses[:, :3, 3:]], dim=2)
        self._planes = planes.transpose(0, 1).reshape(-1, 4)
        self._samples = _image_samples(poses.device).clone()
        self._samples[:3] *= self.scene_depth
        self._newest_view = torch.from_numpy(_unprojection(cameras[-1:])).to(poses.device)
        self._block = block_size(len(self._planes) * _SAMPLES, poses.device)
        trust = np.where(np.isin(bank.ids, bank.doubtful), _DOUBTFUL, 1)
        self._trust = poses.new_tensor(trust / _SAMPLES)

    def rank(self, query: Query) -> Ranking:
        views = self._newest_view
        if query.intrinsics is not None:
            views = torch.from_numpy(_unprojection(query.intrinsics)).to(views.device)
        targets, closeness = query.poses @ views, self._closeness(query.poses)
        if query.excluded is not None:
            closeness.masked_fill_(query.excluded, 0)
        worth = closeness.mul(self._trust).float()
        if query.k == 1 and len(targets) <= self._block:
            return rank_by_score(self._seen(targets, closeness).sum(2).mul_(worth), 1)
        # Choosing several takes many small steps, so it takes more targets at once.
        size = self._block if query.k == 1 and not self._surfaces else 4 * self._block
        blocks = [slice(start, start + size) for start in range(0, len(targets), size)]
        seen = (self._seen(targets[block], closeness[block]) for block in blocks)
        if query.k == 1:
            return rank_by_score(torch.cat([part.sum(2) for part in seen]).mul_(worth), 1)
        parts = [
            self._cover(part, worth[block], query.k)
            for part, block in zip(seen, blocks, strict=True)
        ]
        return Ranking(*map(torch.cat, zip(*parts, strict=True)))

    def _closeness(self, poses: torch.Tensor) -> torch.Tensor:
        metres, radians = separation(poses, self._poses)
        exponent = radians.mul_(-_PER_RADIAN).add_(metres, alpha=-_PER_DEPTH / self.scene_depth)
        # The floor keeps a far keyframe's score above zero in float32.
        return exponent.clamp_(min=-50).exp_().masked_fill_(metres > self._range, 0)

    def _seen(self, targets: torch.Tensor, closeness: torch.Tensor) -> torch.Tensor:
        """(N,B,S) ones and zeros."""
        if self._surfaces:
            samples = self._surfaces.moved_onto(self._samples, targets, closeness)
            return self._surfaces.seen(samples, targets)
        # Moved into each target's image in float64, the planes are safe in float32 even in UTM.
        clearance = (self._planes @ targets).float() @ self._samples
        return clearance.view(len(targets), 4, -1, _SAMPLES).amin(1).relu_().sign_()

    def _cover(self, seen: torch.Tensor, worth: torch.Tensor, k: int) -> Ranking:
        """Each pick is scored on what the earlier ones leave unseen."""
        each = torch.arange(len(seen), device=seen.device)
        again, unseen = seen.sum(2) * _SECOND_LOOK, torch.ones_like(seen[:, :1])
        novelty, picks = torch.ones_like(worth), []
        for _ in range(k):
            gain = (unseen @ seen.mT)[:, 0].mul_(1 - _SECOND_LOOK).addcmul_(again, novelty)
            picks.append(pick := rank_by_score(gain.mul_(worth), 1))
            rows = pick.rows[:, 0]
            worth = worth.scatter(1, pick.rows, 0)
            unseen = unseen * (1 - seen[each, rows, None])
            novelty = novelty.minimum(
                1 + _LEAST_NOVELTY - self._closeness(self._poses[rows]).float()
            )
        return Ranking(*(torch.cat(part, 1) for part in zip(*picks, strict=True)))


def _unprojection(cameras: Floats) -> Floats:
    """(N,4,4) maps from (u z, v z, z, 1), with u and v from 0 to 1, to the camera's frame."""
    fx, fy, cx, cy, width, height = cameras.T
    maps = np.zeros((len(cameras), 4, 4))
    maps[:, 0, 0], maps[:, 0, 2] = width / fx, -cx / fx
    maps[:, 1, 1], maps[:, 1, 2] = height / fy, -cy / fy
    maps[:, 2, 2] = maps[:, 3, 3] = 1
    return maps


def _inward_normals(cameras: Floats) -> Floats:
    """(N,4,3) normals of the left, right, top and bottom planes, in the camera's frame."""
    fx, fy, cx, cy, width, height = cameras.T
    zero = np.zeros(len(cameras))
    sides = [[fx, zero, cx], [-fx, zero, width - cx], [zero, fy, cy], [zero, -fy, height - cy]]
    return np.array(sides).transpose(2, 0, 1).copy()


@functools.cache
def _image_samples(device: torch.device) -> torch.Tensor:
    u, v, along = unit_cube(_SAMPLES)
    depth = _DEPTH_SPREAD ** (2 * along - 1)
    return torch.stack([u * depth, v * depth, depth, torch.ones_like(u)]).to(device, torch.float32)
