"""Which keyframes see which parts of a target's view."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.grids import DEPTH_GRID_SHAPE
from keepsake_ros.compute.device import uploaded
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras, cell_rays, in_view
from keepsake_ros.geometry.scenery import Scenery
from keepsake_ros.retrieval.places import close_by, linked
from keepsake_ros.retrieval.rule import blocks, scene_depth_of, trust_of
from keepsake_ros.retrieval.sampling import unit_cube
from keepsake_ros.settings.memory import MemorySettings

# With depth, a target is sampled on a grid of rays. Without, at points around the scene's depth.
_RAYS = (8, 12)
_POINTS = 128
_DEPTH_SPREAD = 2.0
# Surfaces within this share of the nearest are the same one. Generated depth is 5% off either way.
_SAME_SURFACE = 0.15
# Seen from afar, small things blur into large ones, so they hide as if only this near.
_FAR_HIDING = 0.6
# A gap in a keyframe's depth is taken to hide behind a surface at under half the depth around it.
_GAP_HIDDEN = 0.5
# Most gaps in a keyframe's depth are gaps for the target's sensor too, so they do not count against
# coverage. This share of them does, once the camera has moved by so many depths.
_MISSED_SHARE_OF_GAPS, _TRAVEL_THAT_MOVES_GAPS = 0.2, 0.05

# With depth, walls decide, and keyframes count within this many scene depths.
_RANGE = 8.0
# What was prepared for up to this many keyframes is kept for the next query.
_MOST_KEPT = 128
# A bank of up to this many is prepared whole, so that all its queries share the work.
_SMALL_BANK = 48


class Seen(NamedTuple):
    """For T targets, their C candidates, and S samples of each view. Flags are ones and zeros."""

    # (T,C,S) flags: the keyframe's image shows the sample...
    shown: torch.Tensor
    # ...with depth there if it has any depth...
    measured: torch.Tensor
    # ...and from near enough to have its detail.
    sharp: torch.Tensor
    # (T,C) flags: the keyframe is of the target's place.
    same_place: torch.Tensor
    # (T,C): the distance between the cameras, in scene depths.
    travel: torch.Tensor

    def coverage(self, chosen: torch.Tensor) -> torch.Tensor:
        """(T,): the share of each target that its (T,C) chosen keyframes see together."""
        # In a place of which nothing is stored, what seems to be in view may be behind a wall.
        chosen = (chosen * self.same_place.amax(1, keepdim=True))[:, None]
        shown, measured, sharp = ((chosen @ flags).sign_()[:, 0].sum(1) for flags in self[:3])
        moved = (self.travel / _TRAVEL_THAT_MOVES_GAPS).clamp(max=1)
        excused = (chosen[:, 0] * (1 - _MISSED_SHARE_OF_GAPS * moved)).amax(1) * (shown - measured)
        return sharp / (self.shown.shape[2] - excused).clamp(min=1)


class _Keyframes(NamedTuple):
    """What is prepared for the U keyframes near a query."""

    rows: NDArray[np.intp]
    cameras: Cameras
    # None if none of them has depth.
    scenery: Scenery | None
    # (U,3): whether each has depth, its typical depth, and whether it is fully trusted.
    facts: torch.Tensor


class Sight:
    """N targets, each with the rows of its (N,C) candidate keyframes."""

    def __init__(
        self,
        bank: Bank,
        settings: MemorySettings,
        poses: Floats,
        intrinsics: Floats,
        candidates: NDArray[np.intp],
    ) -> None:
        self._settings, self._scene_depth = settings, scene_depth_of(bank, settings)
        device, stored = bank.device, len(bank.keyframes)
        rows = np.arange(stored) if stored <= _SMALL_BANK else np.unique(candidates)
        prepared = bank.rules.get("nearby keyframes")
        if prepared is None or not np.array_equal(prepared.rows, rows):
            prepared = _prepare(bank, rows, self._scene_depth)
            if len(rows) <= _MOST_KEPT:
                bank.rules["nearby keyframes"] = prepared
        self._keyframes: _Keyframes = prepared
        origin = bank.columns.poses[rows[0]][:3, 3]
        self._targets = Cameras.of(poses, intrinsics, origin, device, torch.float64)
        (self._rows,) = uploaded([torch.from_numpy(np.searchsorted(rows, candidates))], device)

    def blocks(self) -> Iterator[slice]:
        """The targets, in steps that suit `look`."""
        targets, candidates = self._rows.shape
        return blocks(range(targets), candidates * max(candidates, _POINTS), self._rows.device)

    def look(self, block: slice) -> Seen:
        """For some of the targets."""
        rows, targets = self._rows[block], self._targets.take((block, None))
        keyframes = self._keyframes.cameras.take(rows)
        metres = (targets.positions - keyframes.positions).norm(dim=(2, 3)).float()
        if self._keyframes.scenery is None:
            return self._look_without_depth(targets, keyframes, metres)
        return self._look_with_depth(self._keyframes.scenery, rows, targets, keyframes, metres)

    def _look_without_depth(
        self, targets: Cameras, keyframes: Cameras, metres: torch.Tensor
    ) -> Seen:
        shown = in_view(
            targets.maps_to(keyframes), _points_in_view(metres.device), self._scene_depth
        )
        return Seen(
            shown, shown, shown, self._close_enough(keyframes, metres), metres / self._scene_depth
        )

    def _close_enough(self, keyframes: Cameras, metres: torch.Tensor) -> torch.Tensor:
        if self._settings.max_range:
            return (metres <= self._settings.max_range).float()
        positions = keyframes.positions[..., 0]
        offsets = (positions - positions[:, :1]).float()
        between = torch.cdist(offsets, offsets)
        return close_by(metres / self._scene_depth, between / self._scene_depth)

    def _look_with_depth(
        self,
        scenery: Scenery,
        rows: torch.Tensor,
        targets: Cameras,
        keyframes: Cameras,
        metres: torch.Tensor,
    ) -> Seen:
        has_depth, typical_depth, trusted = self._keyframes.facts[rows].unbind(2)
        to_keyframes, to_targets = targets.maps_to(keyframes), keyframes.maps_to(targets)
        met = scenery.trace(rows, to_keyframes, scenery.first_guess(rows, to_targets, _RAYS))

        near_enough = keyframes.near_enough(targets, cell_rays(*_RAYS, rows.device), met.nearness)

        # A passer-by in an outdated keyframe must not hide what a trusted one shows.
        hiding = (near_enough * (1 - _FAR_HIDING) + _FAR_HIDING).mul_(trusted[..., None])
        front = hiding.mul_(met.nearness).mul_(met.measured).amax(1, keepdim=True)
        # What a keyframe without depth shows may be at any distance, so nothing hides it.
        least_share = met.measured * (1 - _SAME_SURFACE - _GAP_HIDDEN) + _GAP_HIDDEN
        least_nearness = least_share.mul_(has_depth[..., None]).mul_(front)
        shown = met.nearness.ge_(least_nearness).mul_(met.facing)
        surfaces = shown * met.measured
        measured = torch.lerp(shown, surfaces, has_depth[..., None])
        sharp = near_enough.mul_(measured)

        # Each keyframe's image points for the target's camera, and then for the keyframes' own.
        others = to_keyframes[..., :3] @ to_targets[:, None, :, :, 3].mT + to_keyframes[..., 3:]
        depth_shares = scenery.depth_shares(rows, torch.cat([to_keyframes[..., 3:], others], 3))
        is_linked = linked(depth_shares, metres / typical_depth, surfaces)
        is_linked *= metres <= (self._settings.max_range or _RANGE * self._scene_depth)
        same_place = torch.lerp(self._close_enough(keyframes, metres), is_linked, has_depth)
        return Seen(shown, measured, sharp, same_place, metres / self._scene_depth)


def _prepare(bank: Bank, rows: NDArray[np.intp], scene_depth: float) -> _Keyframes:
    device, poses = bank.device, bank.columns.poses[rows]
    intrinsics, own_grids = bank.columns.intrinsics[rows], bank.columns.depth_grids[rows]
    cameras = Cameras.of(poses, intrinsics, poses[0, :3, 3], device, torch.float64)
    if all(grid is None for grid in own_grids):
        return _Keyframes(rows, cameras, None, torch.empty(0, device="cpu"))

    unknown = np.full(DEPTH_GRID_SHAPE, np.nan, np.float32)
    grids = (unknown if grid is None else grid for grid in own_grids)
    nearness = np.nan_to_num(1 / np.stack([grid[1::2, 1::2] for grid in grids]), posinf=0)
    known, total = np.count_nonzero(nearness, axis=(1, 2)), nearness.sum((1, 2))
    typical_depth = np.divide(known, total, out=np.full(len(rows), scene_depth), where=known > 0)
    trust = trust_of(bank)
    facts = np.stack([known > 0, typical_depth, trust[rows] == trust.max()], 1).astype(np.float32)
    on_device, facts_on_device = uploaded([*map(torch.from_numpy, (nearness, facts))], device)
    scenery = Scenery(on_device, on_device.sign(), scene_depth)
    return _Keyframes(rows, cameras, scenery, facts_on_device)


@functools.cache
def _points_in_view(device: torch.device) -> torch.Tensor:
    """(3,S) image points, evenly spread over the image and over depths around 1."""
    u, v, along = unit_cube(_POINTS)
    depth = _DEPTH_SPREAD ** (2 * along - 1)
    return torch.stack([u * depth, v * depth, depth]).to(device, torch.float32)
