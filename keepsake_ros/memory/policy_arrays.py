"""Edits and checks a policy's state, in the form that `Policy.arrays_of` gives it."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.compute.device import downloaded
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.policies.pool import Policy

Arrays: TypeAlias = Mapping[str, torch.Tensor]
# Gives the (N,4,4) moves of things that were seen at (N,) stamps and lie at (N,3) positions.
MovesOf: TypeAlias = Callable[[NDArray[np.int64], Floats], Floats]

# The arrays whose names start with one of these share their rows.
_TABLES = ("views.", "points.")


def policy_arrays(policy: Policy, bank: Bank) -> Arrays:
    """The bank's policy state, on the host. It is empty if there is none."""
    if bank.policy_state is None:
        return {}
    arrays = policy.arrays_of(bank.policy_state)
    return dict(zip(arrays, downloaded(list(arrays.values())), strict=True))


def without_rows_between(arrays: Arrays, start_ns: int, end_ns: int) -> Arrays:
    """The same mapping if no row is of that time, and an empty one if no past view is left."""
    remaining = arrays
    for table in _TABLES:
        stamps = arrays.get(f"{table}stamps")
        if stamps is None:
            continue
        staying = (stamps < start_ns) | (stamps > end_ns)
        if staying.all():
            continue
        if table == "views." and not staying.any():
            return {}
        remaining = {
            name: array[staying] if name.startswith(table) else array
            for name, array in remaining.items()
        }
    return remaining


def with_rows_moved(arrays: Arrays, moves_of: MovesOf) -> Arrays:
    """With the past views and the surface points moved, as after a loop closure."""
    moved = dict(arrays)
    if "views.poses" in arrays and "views.stamps" in arrays:
        poses = arrays["views.poses"].numpy()
        moves = moves_of(arrays["views.stamps"].numpy(), poses[:, :3, 3])
        moved["views.poses"] = torch.from_numpy(moves @ poses)
    if "points.positions" in arrays and "points.stamps" in arrays:
        positions = arrays["points.positions"].numpy()
        moves = moves_of(arrays["points.stamps"].numpy(), positions)
        turned = np.einsum("nij,nj->ni", moves[:, :3, :3], positions)
        moved["points.positions"] = torch.from_numpy(turned + moves[:, :3, 3])
    return moved


def check_arrays(arrays: Arrays, feature_length: int | None) -> None:
    """Raises ValueError for a state from a file that edits, or these features, would not fit."""
    _require(all(map(_is_finite, arrays.values())), "the policy's state")
    for table in _TABLES:
        lengths = {array.shape[:1] for name, array in arrays.items() if name.startswith(table)}
        _require(len(lengths) <= 1 and () not in lengths, "the policy's state")
    for name in ("views.stamps", "views.weights", "points.stamps"):
        _require(name not in arrays or arrays[name].ndim == 1, name)
    if (positions := arrays.get("points.positions")) is not None:
        _require(positions.dtype == torch.float64 and positions.shape[1:] == (3,), "a point")
    if (poses := arrays.get("views.poses")) is not None:
        _require(poses.dtype == torch.float64 and poses.shape[1:] == (4, 4), "a pose")
        if len(poses):
            checked_poses(poses.numpy().copy(), MAX_PATH_POSES)
    if (past := arrays.get("views.features")) is not None:
        alike = past.shape[1:] == (feature_length,)
        _require(alike and past.dtype == torch.float32, "views.features")


def _is_finite(array: torch.Tensor) -> bool:
    """By its extremes, since `isfinite` would need twice the array's memory."""
    if not (array.is_floating_point() and array.numel()):
        return True
    return bool(array.min().isfinite() and array.max().isfinite())


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is malformed")
