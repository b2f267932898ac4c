"""Keeps the trustworthy frames that best stand in for a summary of everything seen."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.policies.medoids import Costs, Medoids
from keepsake_ros.policies.pool import Policy, Pool, Selection
from keepsake_ros.policies.summary import Metric, Separation, Summary, Views, separation_of
from keepsake_ros.scale import fit_scene_depth

LEAST_SUMMARY = 512
# For a pool of observed frames, and of generated ones, whose look is less sure than their pose.
POSE_WEIGHTS = (0.07, 0.5)
# A place weighs at least this much of an even share, so that a rare one is not starved.
EVEN_SHARE = 0.2
OTHER_PLACE = 0.5
# Costs that a frame adds to every view that it stands in for.
GENERATION_PENALTY = 0.02
BLUR_PENALTY = 0.02
USELESS = 4.0
# A view from within this motion that is this unlike an earlier one shows a changed place.
SAME_VIEWPOINT = 0.1
CHANGED = 0.4
_RENT = 0.01
_NOMINAL_PERIOD_NS = 1e9 / 30
_MOST_VISITS = 15
# A larger update is taken in steps, so that its time grows only linearly.
_STEP = 128


class State(NamedTuple):
    summary: Summary
    # By id, for what only the frame's arrival or a later frame could tell.
    penalties: dict[int, float]
    # The newest frame's.
    stamp_ns: int | None = None


class KeepsakePlus(Policy):
    @torch.no_grad()
    def select(self, pool: Pool) -> Selection:
        update = _Update(pool, self.settings.scene_depth, self.settings.protect_newest)
        for start in range(pool.stored, len(pool.ids) + (pool.stored == len(pool.ids)), _STEP):
            update.take(list(range(start, min(start + _STEP, len(pool.ids)))))
        kept = sorted(update.kept)
        penalties = {pool.ids[row]: float(update.penalties[row]) for row in kept}

        def why(row: int) -> str:
            if update.penalties[row] >= USELESS:
                return "it was blank, or a newer view showed that the place had changed"
            views = update.views
            costs = separation_of(views.take([row]), views.take(kept), update.metric).cost[0]
            stand_in = pool.ids[kept[costs.argmin()]]
            return f"past views lost least without it; {stand_in} stands in, at {costs.min():.2f}"

        doubtful = tuple(id for id, penalty in penalties.items() if penalty >= USELESS)
        return Selection(kept, why, State(update.summary, penalties, update.stamp_ns), doubtful)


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
        state: State = pool.state or State(nothing, {})
        self.summary, known = state.summary, state.penalties
        stored = [known.get(id, 0.0) for id in pool.ids[: pool.stored]]
        sharpness = pool.sharpness()
        blur = np.where(sharpness > 0, -BLUR_PENALTY * np.log(sharpness.clip(0.25, 1)), USELESS)
        self.penalties = np.r_[stored, blur].astype(np.float32)
        self._generations = np.array(pool.generations)
        # A frame also stands for those that the gate skipped before it.
        stamps = np.concatenate(
            [pool.stamps[:1] if state.stamp_ns is None else [state.stamp_ns], pool.stamps]
        )
        self._visits = (np.diff(stamps) / _NOMINAL_PERIOD_NS).clip(1, _MOST_VISITS)
        self.stamp_ns = int(stamps[-1]) if len(stamps) else None

    def take(self, new: list[int]) -> None:
        pool, rows = self._pool, self.kept + new
        usable = self.penalties[new] < USELESS
        arrivals = np.array(new, int) - pool.stored
        stamps, visits = pool.stamps[arrivals], self._visits[arrivals] * usable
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
        keyframes = _contradicted(motion[:stored, columns].T, unlikeness[:stored, columns].T)
        self.penalties[np.array(self.kept, int)[keyframes]] = USELESS
        entries = _contradicted(motion[rows, :past], unlikeness[rows, :past])
        # The place matters as much as it did, so its new look inherits the weight.
        np.add.at(weights, columns[motion[rows[:, None], entries].argmin(0)], weights[entries])
        weights[entries] = 0

    def _choose(self, rows: list[int], costs: Costs, weights: Costs) -> list[int]:
        pool = self._pool
        distrust = self.penalties[rows] + GENERATION_PENALTY * np.log2(1 + self._generations[rows])
        distrust = distrust.astype(np.float32)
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
            medoids.rows.append(len(rows) - 1)
        medoids.resize(pool.budget)
        return [rows[index] for index in sorted(medoids.rows)]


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


def _contradicted(motion: Costs, unlikeness: Costs) -> NDArray[np.intp]:
    """The columns that some row sees from their viewpoint, and that no such row looks like."""
    same_viewpoint = motion < SAME_VIEWPOINT
    return np.flatnonzero(same_viewpoint.any(0) & ~(same_viewpoint & (unlikeness < CHANGED)).any(0))
