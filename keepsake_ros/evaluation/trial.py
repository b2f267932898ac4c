"""One policy at one budget on one recording. Each chunk is first a query, then an update."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from keepsake_ros.bank.change import Change
from keepsake_ros.evaluation.judge import Distances, Judge, Rows, revisit_errors
from keepsake_ros.evaluation.track import Track
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures.sheets import evenly
from keepsake_ros.settings.memory import MemorySettings

SEGMENTS = 10
MOST_LIFETIMES = 400
_EXAMPLES = 8


def segment_means(values: Sequence[float] | Distances) -> list[float]:
    """Means over ten consecutive stretches, weighted so that their mean is the whole one."""
    parts = np.array_split(np.asarray(values, np.float64), max(min(SEGMENTS, len(values)), 1))
    return [float(part.sum() * len(parts) / len(values)) for part in parts if len(part)]


def best_earlier(track: Track, judge: Judge) -> list[Distances]:
    """For each chunk after the first, δ from its frames to the nearest earlier offered frame."""
    starts = np.cumsum(track.chunk_sizes)
    later = zip(starts, track.chunks[1:], strict=False)
    return [judge.stored_to_true(track.offered[:start], chunk).min(0) for start, chunk in later]


def run_trial(
    track: Track,
    features: torch.Tensor | None,
    judge: Judge,
    earlier: list[Distances],
    settings: MemorySettings,
    rules: list[str],
) -> dict[str, Any]:
    memory = Memory(settings)
    queries = {rule: _Queries(rule, track, judge) for rule in rules}
    lifetimes = _Lifetimes(track)
    update_seconds = []
    for index, chunk in enumerate(track.chunks):
        if index:
            distances = judge.stored_to_true(track.offered[memory.bank.ids], chunk)
            for each in queries.values():
                each.ask(memory, chunk, distances, earlier[index - 1])
        given = None if features is None else features[chunk]
        poses, intrinsics = track.poses[chunk], track.intrinsics[chunk]
        started = time.perf_counter()
        change = memory.update(
            poses,
            features=given,
            intrinsics=intrinsics,
            stamps=track.stamps[chunk],
            sharpness=track.sharpness[chunk],
        )
        update_seconds.append(time.perf_counter() - started)
        lifetimes.add(change)

    kept = track.offered[memory.bank.ids]
    errors = revisit_errors(judge, kept)
    pixels = 3 * track.intrinsics[kept, 4:].prod(1).sum() if track.thumbnail_ends[-1] else 0
    return {
        "retained": memory.ids,
        "series": {"revisit_error": segment_means(errors)},
        "values": {
            "revisit_error_p95": float(np.percentile(errors, 95)),
            "stored_items": len(memory),
            "stored_bytes": memory.bank.nbytes + int(pixels),
            "update_ms": 1000 * float(np.median(update_seconds)),
        },
        "lifetimes": evenly(list(lifetimes.by_id.values()), MOST_LIFETIMES),
        "admitted": len(lifetimes.by_id),
        "rules": {rule: each.result() for rule, each in queries.items()},
    }


class _Queries:
    def __init__(self, rule: str, track: Track, judge: Judge) -> None:
        self._rule, self._track, self._judge = rule, track, judge
        self._series: dict[str, list[float]] = defaultdict(list)
        self._seconds: list[float] = []
        self._pairs: list[tuple[int, int, bool, float]] = []

    def ask(self, memory: Memory, targets: Rows, distances: Distances, earlier: Distances) -> None:
        """`distances` is δ from each keyframe to each target."""
        track, ids = self._track, memory.bank.ids
        poses, intrinsics = track.poses[targets], track.intrinsics[targets]
        started = time.perf_counter()
        hits = memory.retrieve(poses, rule=self._rule, intrinsics=intrinsics)
        self._seconds.append((time.perf_counter() - started) / len(targets))
        # Leaving out the misses would reward finding nothing. A generator has its newest frame.
        found = hits.found[:, 0]
        chosen = np.where(found, hits.ids[:, 0], ids[-1])
        rows, best = track.offered[chosen], distances.min(0)
        mismatch = self._judge.between_true(rows, targets).diagonal()
        measures = {
            "retention_gap": best - earlier,
            "selection_gap": distances[np.searchsorted(ids, chosen), np.arange(len(targets))]
            - best,
            "view_mismatch": mismatch,
            "memory_corruption": self._judge.corruption(rows),
            "found_share": found,
        }
        for name, values in measures.items():
            self._series[name] += values.tolist()
        self._pairs += zip(
            targets.tolist(), rows.tolist(), found.tolist(), mismatch.tolist(), strict=True
        )

    def result(self) -> dict[str, Any]:
        timing = {"query_ms": 1000 * float(np.median(self._seconds))} if self._seconds else {}
        return {
            "series": {name: segment_means(values) for name, values in self._series.items()},
            "values": timing,
            "examples": evenly(self._pairs, _EXAMPLES),
        }


class _Lifetimes:
    def __init__(self, track: Track) -> None:
        self._offered = track.offered
        self.by_id: dict[int, dict[str, Any]] = {}

    def add(self, change: Change) -> None:
        for id in change.admitted:
            self.by_id[id] = {"id": id, "row": int(self._offered[id]), "until": None, "why": None}
        for id in change.evicted:
            self.by_id[id] |= {"until": int(self._offered[change.ids[-1]]), "why": change.why(id)}
