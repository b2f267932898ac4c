"""What the policy carries from one update to the next, and how that is saved."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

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


class State(NamedTuple):
    demand: DemandStore
    # One for each keyframe.
    records: Records
    # The newest frame's.
    stamp_ns: int
    # The last that was found, in metres. It chooses the next update's neighbourhood.
    scene_depth: float


def to_arrays(state: State) -> dict[str, torch.Tensor]:
    views, points = state.demand.whole()
    tables = {"views": views, "points": points, "records": state.records}
    arrays = {
        f"{prefix}.{name}": torch.from_numpy(column)
        for prefix, table in tables.items()
        for name, column in vars(table).items()
    }
    if not views.features.shape[1]:
        del arrays["views.features"]
    arrays["stamp_ns"] = torch.tensor(state.stamp_ns)
    arrays["scene_depth"] = torch.tensor(state.scene_depth, dtype=torch.float64)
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
        "views.dark": np.zeros(count),
        "views.depth_shares": np.zeros(count),
        "views.owners": np.full(count, NO_OWNER),
        "scene_depth": np.array(ROOM_DEPTH),
    }
