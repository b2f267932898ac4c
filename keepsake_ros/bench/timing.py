"""Times a feature and its baseline in turns, so that both meet the same machine."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

_ROUNDS = 3


class Case(NamedTuple):
    name: str
    ours: Callable[[], object]
    baseline_name: str
    baseline: Callable[[], object]


def measure(case: Case, device: torch.device, seconds: float) -> dict[str, Any]:
    case.ours()
    ours: list[float] = []
    baseline: list[float] = []
    for _ in range(_ROUNDS):
        ours += _times(case.ours, device, seconds / _ROUNDS / 2)
        baseline += _times(case.baseline, device, seconds / _ROUNDS / 2)
    ms, baseline_ms = 1000 * statistics.median(ours), 1000 * statistics.median(baseline)
    return {
        "ms": ms,
        "baseline": case.baseline_name,
        "baseline_ms": baseline_ms,
        "speedup": baseline_ms / ms,
    }


def _times(work: Callable[[], object], device: torch.device, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        started = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - started)
    return times
