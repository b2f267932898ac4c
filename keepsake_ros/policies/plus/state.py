"""What the policy carries from one update to the next, and how that is saved."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.scale import ROOM_DEPTH
from keepsake_ros.policies.plus.demand import Demand, DemandStore
from keepsake_ros.policies.plus.past_views import PastViews
from keepsake_ros.policies.plus.records import Records
from keepsake_ros.policies.plus.surfaces import SurfacePoints
from keepsake_ros.policies.plus.table import TableT

# Until the next update finds one.
NO_OWNER = -1
_RECORDS_PER_PART = 32


class State(NamedTuple):
    demand: DemandStore
    # One for each keyframe.
    records: Records
    # The newest frame's.
    stamp_ns: int
    # The last that was found, in metres. It chooses the next update's neighbourhood.
    scene_depth: float


class _Scalars(NamedTuple):
    stamp_ns: int
    scene_depth: float


Part: TypeAlias = Demand | Records | _Scalars


def to_arrays(state: State) -> dict[str, torch.Tensor]:
    scalars = _Scalars(state.stamp_ns, state.scene_depth)
    whole = (state.demand.whole(), state.records, scalars)
    return {name: array for part in whole for name, array in part_to_arrays(part).items()}


def to_parts(state: State) -> dict[str, Part]:
    """An update changes few of these, so a save need write only those."""
    parts: dict[str, Part] = {
        "active": state.demand.active,
        "scalars": _Scalars(state.stamp_ns, state.scene_depth),
    }
    parts |= {f"shelved/{id}": demand for id, demand in state.demand.shelved.items()}
    # By ranges of ids, which unlike rows do not shift when an older keyframe goes.
    ids = state.records.ids
    ids_per_record = int(ids.max(initial=0)) // max(len(ids), 1) + 1
    groups = ids // (_RECORDS_PER_PART << ids_per_record.bit_length())
    for rows in np.split(np.arange(len(ids)), np.flatnonzero(np.diff(groups)) + 1):
        parts[f"records/{groups[rows].max(initial=0):09}"] = state.records.take(rows)
    return parts


def part_to_arrays(part: Part) -> dict[str, torch.Tensor]:
    if isinstance(part, _Scalars):
        return {
            "stamp_ns": torch.tensor(part.stamp_ns),
            "scene_depth": torch.tensor(part.scene_depth, dtype=torch.float64),
        }
    tables = part._asdict() if isinstance(part, Demand) else {"records": part}
    arrays = {
        f"{prefix}.{name}": torch.from_numpy(column)
        for prefix, table in tables.items()
        for name, column in vars(table).items()
    }
    if isinstance(part, Demand) and not part.views.features.shape[1]:
        del arrays["views.features"]
    return arrays


def from_arrays(tensors: Mapping[str, torch.Tensor]) -> State:
    """Raises KeyError or ValueError if they are malformed."""
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    arrays.setdefault("views.features", np.empty((len(arrays["views.stamps"]), 0)))
    if "record_ids" in arrays:
        arrays = _from_format_1(arrays)
    views = _table(PastViews.none(arrays["views.features"].shape[1]), "views", arrays)
    points = _table(SurfacePoints.none(), "points", arrays)
    records = _table(Records.unblemished(np.empty(0, np.int64)), "records", arrays)
    scene_depth = float(arrays["scene_depth"])
    positive = (views.weights, points.weights, points.ranges, np.array(scene_depth))
    if any((values <= 0).any() for values in positive) or (np.diff(records.ids) <= 0).any():
        raise ValueError("its summary is malformed")
    return State(
        DemandStore(Demand(views, points), {}), records, int(arrays["stamp_ns"]), scene_depth
    )


def _table(empty: TableT, prefix: str, arrays: Mapping[str, NDArray[Any]]) -> TableT:
    """With the types and the row shapes of the empty one."""
    count = len(arrays[f"{prefix}.{fields(empty)[0].name}"])
    columns = (
        arrays[f"{prefix}.{name}"].astype(like.dtype, copy=False).reshape(count, *like.shape[1:])
        for name, like in vars(empty).items()
    )
    return type(empty)(*columns)


def _from_format_1(arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """It had no surface points and no owners, and two numbers for each keyframe."""
    records = Records.unblemished(arrays["record_ids"])
    sharpness, strikes = arrays["records"].reshape(-1, 2).T
    records.sharpness[:] = sharpness
    records.strikes[:] = strikes.clip(0, 2**31)
    count = len(arrays["views.stamps"])
    return {
        **arrays,
        **{f"records.{name}": column for name, column in vars(records).items()},
        **{f"points.{name}": column for name, column in vars(SurfacePoints.none()).items()},
        "views.moments": np.zeros(count),
        "views.dark": np.zeros(count),
        "views.depth_shares": np.zeros(count),
        "views.owners": np.full(count, NO_OWNER),
        "scene_depth": np.array(ROOM_DEPTH),
    }
