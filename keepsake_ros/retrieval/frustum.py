"""The default rule: how much of the target's view a keyframe sees, and from how similar a place.

It uses both cameras' intrinsics and whole rotations, so it respects roll and needs no up axis.
"""

import functools

import numpy as np
import torch

from keepsake_ros.bank import Bank
from keepsake_ros.geometry import Floats
from keepsake_ros.retrieval.rule import Query, Ranking, block_size, rank_by_score
from keepsake_ros.retrieval.sampling import unit_cube
from keepsake_ros.settings import MemorySettings

_SAMPLES = 128
# Sample depths run from scene_depth / _DEPTH_SPREAD to scene_depth * _DEPTH_SPREAD.
_DEPTH_SPREAD = 2.0
# The weight of the x, y and z axes in how well two cameras agree. Roll only breaks near-ties.
_AXIS_WEIGHTS = (0.025, 0.025, 0.95)


class Frustum:
    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        self._depth, self._range = settings.scene_depth, settings.max_range
        poses = bank.poses
        cameras = np.array([keyframe.intrinsics for keyframe in bank.keyframes])
        rotations, self._positions = poses[:, :3, :3], poses[:, :3, 3].contiguous()

        normals = torch.from_numpy(_inward_normals(cameras)).to(poses.device) @ rotations.mT
        planes = torch.cat([normals, -normals @ self._positions[:, :, None]], dim=2)
        self._planes = planes.transpose(0, 1).reshape(-1, 4)

        # Its dot product with a target's pose is 1 for the same rotation and 0 for the opposite.
        agreement = torch.zeros_like(poses)
        agreement[:, :3, :3] = rotations * poses.new_tensor(_AXIS_WEIGHTS) / 2
        agreement[:, 3, 3] = 0.5
        self._agreement = agreement.reshape(-1, 16).T / _SAMPLES

        self._samples = _image_samples(self._depth, poses.device)
        self._newest_view = torch.from_numpy(_unprojection(cameras[-1:])).to(poses.device)
        self._block = block_size(len(self._planes) * _SAMPLES, poses.device)

    def rank(self, query: Query) -> Ranking:
        poses = query.poses
        views = self._newest_view
        if query.intrinsics is not None:
            views = torch.from_numpy(_unprojection(query.intrinsics)).to(poses.device)
        # Moved into each target's image in float64, the planes are safe in float32 even in UTM.
        planes = (self._planes @ (poses @ views)).float()
        if len(planes) <= self._block:
            seen = self._count_seen(planes)
        else:
            seen = torch.cat(
                [self._count_seen(block) for block in torch.split(planes, self._block)]
            )

        distance = torch.linalg.vector_norm(poses[:, None, :3, 3] - self._positions, dim=2)
        agreement = (poses.view(-1, 16) @ self._agreement).relu_()
        agreement.masked_fill_(distance > self._range, 0)
        scores = agreement.mul_(seen).div_(distance.div_(self._depth).add_(1))
        return rank_by_score(scores.float(), query)

    def _count_seen(self, planes: torch.Tensor) -> torch.Tensor:
        clearance = (planes @ self._samples).view(len(planes), 4, -1, _SAMPLES)
        return clearance.amin(1).relu_().sign_().sum(2)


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


@functools.lru_cache(maxsize=8)
def _image_samples(scene_depth: float, device: torch.device) -> torch.Tensor:
    u, v, along = unit_cube(_SAMPLES)
    depth = scene_depth * _DEPTH_SPREAD ** (2 * along - 1)
    return torch.stack([u * depth, v * depth, depth, torch.ones_like(u)]).to(device, torch.float32)
