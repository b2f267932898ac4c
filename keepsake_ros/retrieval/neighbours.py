"""The keyframes near a target. Only these are examined, however large the bank is."""

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.geometry.distance import host_separation
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.retrieval.rule import blocks

# How quickly closeness falls, per radian turned and per scene depth travelled.
PER_RADIAN, PER_DEPTH = 0.5, 1.5
_HOST = torch.device("cpu")


def remoteness(poses: Floats, others: Floats, scene_depth: float) -> Floats:
    """(N,M): 0 for equal poses. Closeness is exp(-remoteness)."""
    metres, radians = host_separation(poses, others)
    return radians * PER_RADIAN + metres * (PER_DEPTH / scene_depth)


def nearest_keyframes(
    bank: Bank, poses: Floats, count: int, scene_depth: float, excluded: NDArray[np.bool_] | None
) -> tuple[NDArray[np.intp], Floats]:
    """The (N,count) rows nearest to each pose, in ascending order, and their remoteness.

    Excluded keyframes come only after all others. A smaller bank is returned whole.
    """
    stored = bank.host_poses
    if len(stored) <= count:
        every_row = np.broadcast_to(np.arange(len(stored)), (len(poses), len(stored)))
        return every_row, remoteness(poses, stored, scene_depth)
    rows, values = np.empty((len(poses), count), np.intp), np.empty((len(poses), count))
    for block in blocks(range(len(poses)), len(stored), _HOST):
        apart = remoteness(poses[block], stored, scene_depth)
        order = apart if excluded is None else apart + excluded * (apart.max() + 1)
        rows[block] = np.sort(order.argpartition(count - 1, axis=1)[:, :count], axis=1)
        values[block] = np.take_along_axis(apart, rows[block], axis=1)
    return rows, values
