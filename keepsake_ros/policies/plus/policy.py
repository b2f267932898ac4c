"""Keeps the trustworthy frames that best stand in for a summary of everything seen."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.scale import fit_scene_depth
from keepsake_ros.policies.plus.medoids import Costs, Medoids
from keepsake_ros.policies.plus.summary import Metric, Separation, Summary, separation_of
from keepsake_ros.policies.pool import Policy, Pool, Selection
from keepsake_ros.policies.views import Views

LEAST_SUMMARY = 512
# For a pool of observed frames, and of generated ones, whose look is less sure than their pose.
POSE_WEIGHTS = (0.07, 0.5)
# A place weighs at least this much of an even share, so that a rare one is not starved.
EVEN_SHARE = 0.2
OTHER_PLACE = 0.5
# Costs that a frame adds to every view that it stands in for.
GENERATION_PENALTY = 0.02
BLUR_PENALTY = 0.04
USELESS = 4.0
# A view from within this motion that is this unlike an earlier one shows a changed place.
SAME_VIEWPOINT = 0.1
CHANGED = 0.4
# Fewer such views may be of someone passing by.
STRIKES = 3
# For retrieval: what a keyframe is worth after one such view, and once blank or outdated.
SUSPECT_TRUST, USELESS_TRUST = 0.9, 0.1
_RENT = 0.01
_NOMINAL_PERIOD_NS = 1e9 / 30
_MOST_VISITS = 15
# A larger update is taken in steps, so that its time grows only linearly.
_STEP = 128


class State(NamedTuple):
    summary: Summary
    # For the last pool's ids: the sharpness, and the frames in a row that have contradicted it.
    records: dict[int, tuple[float, int]]
    # The newest frame's.
    stamp_ns: int


class KeepsakePlus(Policy):
    has_state = True

    def arrays_of(self, state: State | None) -> dict[str, torch.Tensor]:
        if state is None:
            return {}
        summary, records = state.summary, state.records
        return summary.views.arrays(summary.stamps) | {
            "views.weights": torch.from_numpy(summary.weights),
            "radius": torch.tensor(summary.radius, dtype=torch.float64),
            "record_ids": torch.tensor(list(records)),
            "records": torch.tensor(list(records.values()), dtype=torch.float64),
            "stamp_ns": torch.tensor(state.stamp_ns),
        }

    def state_from(self, arrays: Mapping[str, torch.Tensor], device: torch.device) -> State:
        stamps, weights = (
            arrays["views.stamps"].long().numpy(),
            arrays["views.weights"].float().numpy(),
        )
        summary = Summary(
            Views.from_arrays(arrays, device), stamps, weights, float(arrays["radius"])
        )
        if (weights <= 0).any() or summary.radius <= 0 or arrays["records"].abs().max() > 1e12:
            raise ValueError("its summary is malformed")
        values = [(sharpness, int(strikes)) for sharpness, strikes in arrays["records"].tolist()]
        records = dict(zip(arrays["record_ids"].tolist(), values, strict=True))
        return State(summary, records, int(arrays["stamp_ns"]))

    @torch.no_grad()
    def select(self, pool: Pool) -> Selection:
        update = _Update(pool, self.settings.scene_depth, self.settings.protect_newest)
        for start in range(pool.stored, len(pool.ids) + (pool.stored == len(pool.ids)), _STEP):
            update.take(list(range(start, min(start + _STEP, len(pool.ids)))))
        kept, views, useless = update.kept, update.views, update.useless
        ids, strikes = [pool.ids[row] for row in kept], update.strikes[kept]
        records = zip(update.sharpness.tolist(), update.strikes.tolist(), strict=True)
        state = State(update.summary, dict(zip(pool.ids, records, strict=True)), update.stamp_ns)
        trust = np.where(useless[kept], USELESS_TRUST, np.where(strikes, SUSPECT_TRUST, 1))

        def why(row: int) -> str:
            if useless[row]:
                return (
                    "newer views showed that the place had changed"
                    if update.sharpness[row]
                    else "it was blank"
                )
            costs = separation_of(views.take([row]), views.take(kept), update.metric).cost[0]
            stand_in = ids[costs.argmin()]
            return f"past views lost least without it; {stand_in} stands in, at {costs.min():.2f}"

        return Selection(kept, why, state, trust)


class _Update:
    def __init__(self, pool: Pool, scene_depth: float, protect_newest: bool) -> None:
        self._pool, self.views = pool, Views(pool.poses, pool.features)
        self._protect_newest = protect_newest
        self.kept = list(range(pool.stored))
        scene_depth = scene_depth or fit_scene_depth(
            *self.views.take(self.kept or [*range(len(pool.ids))])
        )
        generated = np.count_nonzero(pool.generations) / len(pool.ids)
        self.metric = Metric(scene_depth, float(np.interp(generated, (0, 1), POSE_WEIGHTS)))
        nothing = Summary(self.views.take([]), np.empty(0, np.int64), np.empty(0, np.float32))
        state: State = pool.state or State(nothing, {}, int(pool.stamps[0]))
        self.summary = state.summary
        records = np.reshape(
            [state.records.get(id, (1, 0)) for id in pool.ids[: pool.stored]], (-1, 2)
        )
        self.sharpness = np.concatenate([records[:, 0], pool.sharpness()])
        self.strikes = np.zeros(len(pool.ids), int)
        self.strikes[: pool.stored] = records[:, 1]
        self._generations = np.array(pool.generations)
        # A frame also stands for those that the gate skipped before it.
        stamps = np.concatenate([[state.stamp_ns], pool.stamps[pool.stored :]])
        self._visits = (np.diff(stamps) / _NOMINAL_PERIOD_NS).clip(1, _MOST_VISITS)
        self.stamp_ns = int(stamps[-1])

    @property
    def useless(self) -> NDArray[np.bool_]:
        return np.asarray((self.sharpness == 0) | (self.strikes >= STRIKES))

    def take(self, new: list[int]) -> None:
        pool, rows = self._pool, self.kept + new
        usable = self.sharpness[new] > 0
        stamps, visits = pool.stamps[new], self._visits[np.array(new, int) - pool.stored] * usable
        summary = self.summary.joined(
            Summary(self.views.take(new), stamps, visits.astype(np.float32))
        )
        apart = separation_of(self.views.take(rows), summary.views, self.metric)
        self._outdate(
            np.flatnonzero(usable & (self._generations[new] == 0)), apart, summary.weights
        )
        if len(rows) > pool.budget:
            rows = self._choose(rows, apart.cost, _balanced(summary.weights, apart.cost))
        summary = summary.merged(apart.cost[len(self.kept) :])
        self.summary = summary.within(max(LEAST_SUMMARY, 4 * pool.budget), self.metric)
        self.kept = rows

    def _outdate(self, witnesses: NDArray[np.intp], apart: Separation, weights: Costs) -> None:
        """Finds the keyframes and entries that new observations, counted from 0, contradict."""
        if apart.unlikeness is None or not len(witnesses):
            return
        stored, past = len(self.kept), len(self.summary.weights)
        motion, unlikeness = apart.motion, apart.unlikeness
        columns, rows = past + witnesses, stored + witnesses
        against, agreed = _verdicts(motion[:stored, columns].T, unlikeness[:stored, columns].T)
        self.strikes[self.kept] = strikes = np.where(agreed, 0, self.strikes[self.kept] + against)
        if not (against * (strikes >= STRIKES)).any():
            return
        entries = np.flatnonzero(_verdicts(motion[rows, :past], unlikeness[rows, :past])[0])
        # The place matters as much as it did, so its new look inherits the weight.
        np.add.at(weights, columns[motion[rows[:, None], entries].argmin(0)], weights[entries])
        weights[entries] = 0

    def _choose(self, rows: list[int], costs: Costs, weights: Costs) -> list[int]:
        pool = self._pool
        blur = _blur_penalty(self.sharpness[rows])
        inherited = GENERATION_PENALTY * np.log2(1 + self._generations[rows])
        distrust = (blur + inherited + USELESS * self.useless[rows]).astype(np.float32)
        pinned = [index for index, row in enumerate(rows) if row in pool.pinned]
        weighted = (costs + distrust[:, None]) * weights
        medoids = Medoids(weighted, _RENT * distrust, range(len(self.kept)), pinned)
        # The newest frame is only passing through, so the others must not come to rely on it.
        passing = (
            self._protect_newest and rows[-1] == len(pool.ids) - 1 and len(pinned) < pool.budget
        )
        medoids.resize(pool.budget - passing)
        medoids.swap()
        if passing and len(rows) - 1 not in medoids.rows:
            medoids.add(len(rows) - 1)
        medoids.resize(pool.budget)
        return [rows[index] for index in sorted(medoids.rows)]


def _blur_penalty(sharpness: Floats) -> Floats:
    """Slight, unless a frame has under 0.4 of the detail that its sharper peers have."""
    # Above 0.5 it is noise.
    detail = sharpness.clip(0.25, 0.5) - 0.25
    usual = np.sort(detail)[3 * len(detail) // 4] + 1e-6
    return np.asarray(
        BLUR_PENALTY * np.maximum(1 - detail / usual / 0.4, 0) + 0.005 * (0.25 - detail)
    )


def _balanced(visits: Costs, costs: Costs) -> Costs:
    """Weights with a mean near 1: by visits, but with a floor that is even across places."""
    same_place = (costs < OTHER_PLACE) & (visits > 0)
    nearest = costs.argmin(0)
    by_place = (
        same_place[nearest, np.arange(len(visits))] / np.maximum(same_place.sum(1), 1)[nearest]
    )
    floor = EVEN_SHARE * by_place / max(by_place.sum(), 1e-9)
    weights = np.maximum(visits / max(visits.sum(), 1), floor)
    return np.asarray(weights * len(visits), np.float32)


def _verdicts(motion: Costs, unlikeness: Costs) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For each column: how many rows from its viewpoint differ, if none agrees, and if one does."""
    same_viewpoint = motion < SAME_VIEWPOINT
    agreed = np.asarray((same_viewpoint & (unlikeness < CHANGED)).any(0))
    return same_viewpoint.sum(0) * ~agreed, agreed
