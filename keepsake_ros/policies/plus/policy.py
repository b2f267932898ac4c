"""Keeps the trustworthy frames that best stand in for every view and surface seen so far."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from keepsake_ros.policies.plus.contenders import Contenders
from keepsake_ros.policies.plus.neighbourhood import Neighbourhood
from keepsake_ros.policies.plus.state import State, from_arrays, part_to_arrays, to_arrays, to_parts
from keepsake_ros.policies.plus.update import Update
from keepsake_ros.policies.pool import Policy, Pool, Selection

# A larger update is taken in steps, so that its time grows only linearly.
FRAMES_PER_STEP = 128


class KeepsakePlus(Policy):
    has_state = True

    def select(self, pool: Pool) -> Selection:
        update = Update(pool, self.settings)
        new = np.arange(pool.stored, len(pool.ids))
        for start in range(0, len(new), FRAMES_PER_STEP):
            update.step(new[start : start + FRAMES_PER_STEP])
        while len(update.kept) > pool.budget:
            update.step(new[:0])
        state = update.state()
        why = partial(_why, pool, update)
        return Selection(update.kept, why, state, state.records.trust(update.doubted[update.kept]))

    def arrays_of(self, state: State | None) -> dict[str, torch.Tensor]:
        return {} if state is None else to_arrays(state)

    def state_bytes(self, state: State) -> int:
        return state.demand.nbytes + state.records.nbytes

    def parts_of(self, state: State) -> Mapping[str, Any]:
        return to_parts(state)

    def arrays_of_part(self, part: Any) -> dict[str, torch.Tensor]:
        return part_to_arrays(part)

    def state_from(self, arrays: Mapping[str, torch.Tensor], device: torch.device) -> State:
        return from_arrays(arrays)


def _why(pool: Pool, update: Update, row: int) -> str:
    records, gone = update.records, np.array([row])
    if records.blank[row]:
        return "it was blank"
    if records.outdated[row] or records.replaced[row]:
        return "newer views showed that the place had changed"
    near = Neighbourhood.of(update.kept, gone, pool.columns, None, update.metric).rows
    looks = Contenders.of(pool, near, gone, records).looks
    costs = update.metric.between(looks, looks).cost[-1, :-1]
    stand_in = pool.ids[near[costs.argmin()]]
    return f"past views lost least without it; {stand_in} stands in, at {costs.min():.2f}"
