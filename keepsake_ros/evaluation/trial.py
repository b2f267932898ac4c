"""One policy at one budget on one recording. Each chunk is first a query, then an update."""

import time
from typing import Any

import numpy as np
import torch

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.scores.coverage import context_holes_of, holes_of
from keepsake_ros.evaluation.scores.judge import Judge, revisit_errors
from keepsake_ros.evaluation.scores.rendering import rendering_of
from keepsake_ros.evaluation.scores.revisit_queries import Question, RevisitQueries
from keepsake_ros.evaluation.scores.stretches import in_stretches
from keepsake_ros.evaluation.track import Rows, Track
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures.sheets import evenly
from keepsake_ros.settings.memory import MemorySettings

_MOST_LIFETIMES = 400


def run_trial(
    track: Track,
    features: torch.Tensor | None,
    judge: Judge,
    questions: dict[int, Question],
    settings: MemorySettings,
    plan: Plan,
) -> dict[str, Any]:
    """Plain data. Measures with an interval are under `stretches`, and the rest under `values`."""
    memory = Memory(settings)
    queries = {rule: RevisitQueries(rule, track, judge) for rule in plan.rules}
    lifetimes = _Lifetimes(track)
    update_seconds = []
    for number, chunk in enumerate(track.chunks):
        if number in questions:
            for of_one_rule in queries.values():
                of_one_rule.ask(memory, questions[number])
        frames = _frames(track, features, chunk)
        started = time.perf_counter()
        change = memory.update(**frames)
        update_seconds.append(time.perf_counter() - started)
        lifetimes.add(change)

    kept = track.offered[memory.bank.ids]
    errors = revisit_errors(judge, kept)
    stretches = {"revisit_error": in_stretches(errors)}
    coverage = None
    if track.has_depth.any():
        stretches["holes"], coverage = holes_of(track, kept)
    stand_in_bytes = memory.bank.columns.sizes.sum()
    return {
        "retained": memory.ids,
        "stretches": stretches,
        "values": {
            "revisit_error_p95": float(np.percentile(errors, 95)),
            "stored_items": len(memory),
            "stored_bytes": int(
                memory.bank.nbytes - stand_in_bytes + track.frame_bytes[kept].sum()
            ),
            "update_ms": 1000 * float(np.median(update_seconds)),
        },
        "coverage": coverage,
        "lifetimes": evenly(list(lifetimes.by_id.values()), _MOST_LIFETIMES),
        "admitted": len(lifetimes.by_id),
        "rules": {rule: _of_rule(track, memory, rule, queries[rule], plan) for rule in plan.rules},
    }


def _frames(track: Track, features: torch.Tensor | None, rows: Rows) -> dict[str, Any]:
    """The arguments of an update. In place of images, it gets what it would take from them."""
    frames: dict[str, Any] = {
        "poses": track.poses[rows],
        "intrinsics": track.intrinsics[rows],
        "stamps": track.stamps[rows],
    }
    if features is not None:
        frames["features"] = features[rows]
    if track.has_images:
        frames["sharpness"] = track.sharpness[rows]
        frames["colour_grids"] = track.colour_grids[rows]
    if track.has_depth[rows].any():
        depths = [track.depth_grids[row] if track.has_depth[row] else None for row in rows]
        frames["tensors"] = {DEPTH: depths}
    return frames


def _of_rule(
    track: Track, memory: Memory, rule: str, queries: RevisitQueries, plan: Plan
) -> dict[str, Any]:
    stretches = queries.stretches()
    if track.has_depth.any():
        stretches["context_holes"] = context_holes_of(track, memory, rule, plan.context_size)
    if track.has_images:
        stretches |= rendering_of(track, memory, rule, plan.context_size)
    return {
        "stretches": stretches,
        "values": {"query_ms": queries.milliseconds()},
        "examples": queries.examples(),
    }


class _Lifetimes:
    """For each keyframe: its row, and the row at which it was evicted and why."""

    def __init__(self, track: Track) -> None:
        self._offered = track.offered
        self.by_id: dict[int, dict[str, Any]] = {}

    def add(self, change: Change) -> None:
        for id in change.admitted:
            self.by_id[id] = {"id": id, "row": int(self._offered[id]), "until": None, "why": None}
        for id in change.evicted:
            self.by_id[id] |= {"until": int(self._offered[change.ids[-1]]), "why": change.why(id)}
