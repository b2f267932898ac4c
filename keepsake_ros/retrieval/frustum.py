"""The default rule: how much of the target's view a keyframe sees, and from how similar a place.

It uses both cameras' intrinsics and whole rotations, so it respects roll and needs no up axis.
"""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.geometry.distance import host_separation
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.scale import ROOM_DEPTH, fit_scene_depth
from keepsake_ros.retrieval.rule import Query, Ranking, block_size, rank_by_score
from keepsake_ros.retrieval.sampling import unit_cube
from keepsake_ros.retrieval.surfaces import Surfaces, depth_grids
from keepsake_ros.settings.memory import MemorySettings

_SAMPLES = 128
# Up to here, torch's calls cost more than the arithmetic, and NumPy is quicker.
_FEW_PLANES = 256
# Sample depths run from scene_depth / _DEPTH_SPREAD to scene_depth * _DEPTH_SPREAD.
_DEPTH_SPREAD = 2.0
# How quickly closeness falls, per radian and per scene depth travelled.
_PER_RADIAN, _PER_DEPTH = 0.5, 1.5
_RANGE_IN_DEPTHS = 8
# What seeing the same again from elsewhere is worth, beside seeing something new.
_SECOND_LOOK = 0.01
_LEAST_NOVELTY = 1e-4


class Frustum:
    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        self._poses, self._device = poses, device = bank.host_poses, bank.poses.device
        cameras = np.array([keyframe.intrinsics for keyframe in bank.keyframes])
        grids = depth_grids(bank)
        depth = settings.scene_depth
        if (
            not depth
            and grids is not None
            and (known := np.isfinite(grids)).any((1, 2)).mean() > 0.5
        ):
            depth = float(np.median(grids[known]))
        self.scene_depth = depth or fit_scene_depth(bank.poses, bank.features)
        self._range = settings.max_range or _RANGE_IN_DEPTHS * self.scene_depth
        # Moving forwards changes a view slowly and inflates the fit. Far points pass through walls.
        depth = depth or max(self.scene_depth / 2, min(self.scene_depth, ROOM_DEPTH))
        self._surfaces = None
        if grids is not None:
            self._surfaces = Surfaces(grids, bank.poses.new_tensor(poses @ _unprojection(cameras)))
        normals = _inward_normals(cameras) @ poses[:, :3, :3].swapaxes(1, 2)
        planes = np.concatenate([normals, -normals @ poses[:, :3, 3:]], axis=2)
        self._planes = planes.swapaxes(0, 1).reshape(-1, 4)
        scales = np.array([[depth], [depth], [depth], [1]], np.float32)
        self._host_samples = _image_samples() * scales
        self._samples = torch.from_numpy(self._host_samples).to(device)
        self._newest_view = _unprojection(cameras[-1:])
        self._block = block_size(len(self._planes) * _SAMPLES, device)
        self._trust = bank.trust / _SAMPLES

    def rank(self, query: Query) -> Ranking:
        views = self._newest_view if query.intrinsics is None else _unprojection(query.intrinsics)
        targets, worth = query.poses @ views, self._closeness(query.poses) * self._trust
        if query.excluded is not None:
            worth[:, query.excluded] = 0
        # Depth, and choosing several, take many small steps, so they take more targets at once.
        size = self._block if query.k == 1 and not self._surfaces else 4 * self._block
        parts = []
        for start in range(0, len(targets), size):
            block = worth[start : start + size]
            seen = self._seen(targets[start : start + size], block)
            if query.k == 1:
                parts.append(rank_by_score(_on_host(seen.sum(2)) * block, 1))
            else:
                parts.append(self._cover(np.asarray(_on_host(seen), np.float32), block, query.k))
        return Ranking.joined(parts)

    def _closeness(self, poses: Floats) -> Floats:
        metres, radians = host_separation(poses, self._poses)
        exponent = radians * -_PER_RADIAN - metres * (_PER_DEPTH / self.scene_depth)
        # The floor keeps a far keyframe's score above zero in float32.
        closeness: Floats = np.exp(np.maximum(exponent, -50)) * (metres <= self._range)
        return closeness

    def _seen(self, to_world: Floats, worth: Floats) -> Any:
        """(N,B,S) ones and zeros."""
        if self._surfaces:
            targets = torch.from_numpy(to_world).to(self._device)
            samples = self._surfaces.moved_onto(self._samples, targets, targets.new_tensor(worth))
            return self._surfaces.seen(samples, targets)
        # Moved into each target's image in float64, the planes are safe in float32 even in UTM.
        planes = (self._planes @ to_world).astype(np.float32).reshape(-1, 4)
        shape = len(to_world), 4, -1, _SAMPLES
        if len(planes) <= _FEW_PLANES:
            return (planes @ self._host_samples).reshape(shape).min(1) > 0
        clearance = torch.mm(torch.from_numpy(planes).to(self._device), self._samples)
        return clearance.view(shape).amin(1).gt_(0)

    def _cover(self, seen: NDArray[np.float32], worth: Floats, k: int) -> Ranking:
        """Each pick is scored on what the earlier ones leave unseen."""
        each = np.arange(len(seen))
        again, unseen = seen.sum(2).astype(np.float64) * _SECOND_LOOK, np.ones_like(seen[:, 0])
        novelty, picks = np.ones_like(worth), []
        for _ in range(k):
            fresh = (seen @ unseen[:, :, None])[:, :, 0].astype(np.float64)
            picks.append(rank_by_score((fresh * (1 - _SECOND_LOOK) + again * novelty) * worth, 1))
            rows = picks[-1].rows[:, 0]
            worth[each, rows] = 0
            unseen *= 1 - seen[each, rows]
            novelty = np.minimum(novelty, 1 + _LEAST_NOVELTY - self._closeness(self._poses[rows]))
        return Ranking.joined(picks, axis=1)


def _on_host(values: Any) -> Any:
    return values if isinstance(values, np.ndarray) else values.numpy(force=True)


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
def _image_samples() -> NDArray[np.float32]:
    u, v, along = unit_cube(_SAMPLES).numpy()
    depth = _DEPTH_SPREAD ** (2 * along - 1)
    return np.array([u * depth, v * depth, depth, np.ones_like(u)], np.float32)
