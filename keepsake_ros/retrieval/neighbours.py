"""The keyframes near a target. Only these are examined, however large the bank is."""

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.geometry.distance import host_separation
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.retrieval.rule import SceneScale, blocks

# How quickly closeness falls, per radian turned and per `SceneScale.travel`.
PER_RADIAN, PER_TRAVEL = 0.5, 1.5
# Of the keyframes that look at the target's part of the scene, one in this many is examined.
_THINNING = 12
# The handicap of an excluded keyframe. It may still be examined, for the walls that it shows.
EXCLUDED = 1e6
# In a larger bank, it is quicker to let the spatial index make a shortlist for each target.
MOST_SCANNED = 4096
_HOST = torch.device("cpu")


def remoteness(poses: Floats, others: Floats, scale: SceneScale) -> Floats:
    """(N,M): 0 for equal poses. Closeness is exp(-remoteness)."""
    metres, radians = host_separation(poses, others)
    return radians * PER_RADIAN + metres * (PER_TRAVEL / scale.travel)


def neighbours(
    bank: Bank, poses: Floats, count: int, scale: SceneScale, handicaps: Floats | float = 0.0
) -> tuple[NDArray[np.intp], Floats]:
    """(N,count) ascending rows for N poses, and their remoteness. A smaller bank is taken whole.

    Half stand nearest to the pose. In a dense bank those may all look elsewhere, so the other half
    are chosen by where they look. `handicaps` (B,) are added to the keyframes' distances.
    """
    shortlist = _THINNING * count
    handicaps = np.broadcast_to(handicaps, len(bank.keyframes))
    excluded = handicaps >= EXCLUDED
    if len(excluded) <= MOST_SCANNED or np.count_nonzero(~excluded) < shortlist:
        return _among(bank.host_poses, poses, count, scale, handicaps)
    rows, values = np.empty((len(poses), count), np.intp), np.empty((len(poses), count))
    for block in blocks(range(len(poses)), shortlist, _HOST):
        near = bank.columns.near(poses[block], shortlist, excluded)
        for target, its_rows, stored in zip(
            range(block.start, block.stop), near, bank.columns.poses[near], strict=True
        ):
            chosen, apart = _among(stored, poses[target, None], count, scale, handicaps[its_rows])
            rows[target], values[target] = its_rows[chosen[0]], apart[0]
    return rows, values


def _among(
    stored: Floats, poses: Floats, count: int, scale: SceneScale, handicaps: Floats
) -> tuple[NDArray[np.intp], Floats]:
    if len(stored) <= count:
        every_row = np.broadcast_to(np.arange(len(stored)), (len(poses), len(stored)))
        return every_row, remoteness(poses, stored, scale)
    rows, values = np.empty((len(poses), count), np.intp), np.empty((len(poses), count))
    stored_sights = _sighted_points(stored, scale)
    for block in blocks(range(len(poses)), len(stored), _HOST):
        apart = remoteness(poses[block], stored, scale)
        standing = _lowest(apart + handicaps, count // 2)
        offsets = _sighted_points(poses[block], scale)[:, None] - stored_sights
        sights_apart = np.sqrt(np.einsum("nbi,nbi->nb", offsets, offsets)) / scale.depth + handicaps
        np.put_along_axis(sights_apart, standing, np.inf, axis=1)
        wanted = count - count // 2
        looking = _lowest(sights_apart, min(_THINNING * wanted, len(stored) - count // 2))
        looking = looking[:, _thinned(looking.shape[1], wanted)]
        rows[block] = np.sort(np.concatenate([standing, looking], axis=1))
        values[block] = np.take_along_axis(apart, rows[block], axis=1)
    return rows, values


def _sighted_points(poses: Floats, scale: SceneScale) -> Floats:
    return poses[:, :3, 3] + scale.depth * poses[:, :3, 2]


def _lowest(values: Floats, count: int) -> NDArray[np.intp]:
    """The columns of each row's lowest values, lowest first."""
    columns = values.argpartition(count - 1, axis=1)[:, :count]
    return np.take_along_axis(columns, np.take_along_axis(values, columns, 1).argsort(1), 1)


def _thinned(available: int, count: int) -> NDArray[np.intp]:
    """Ranks with ever wider gaps, since the very nearest may be near copies of each other."""
    skipped = (available - count) * np.linspace(0, 1, count) ** 4
    return np.arange(count) + skipped.astype(np.intp)
