"""Times a feature and its baseline in turns, so that both meet the same machine."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

from keepsake_ros.settings.combined import Settings

_ROUNDS = 3
_SECONDS_A_ROUND = 1 / 3
_QUICK_SECONDS = 0.02


class Figure(NamedTuple):
    """Less is better for both values."""

    name: str
    value: float
    baseline: str
    baseline_value: float
    unit: str = "ms"
    note: str = ""


class Bench(NamedTuple):
    """What each group of cases is given."""

    settings: Settings
    device: torch.device
    quick: bool
    # The user's, or none for one that is drawn.
    recordings: list[Path]
    scratch: Path

    def timed(
        self,
        name: str,
        ours: Callable[[], object],
        baseline_name: str,
        baseline: Callable[[], object],
    ) -> Figure:
        """The median milliseconds of each call, after a first one of ours that is not timed."""
        ours()
        rounds = 1 if self.quick else _ROUNDS
        seconds = _QUICK_SECONDS if self.quick else _SECONDS_A_ROUND
        our_times: list[float] = []
        its_times: list[float] = []
        for _ in range(rounds):
            our_times += self._times(ours, seconds)
            its_times += self._times(baseline, seconds)
        return Figure(
            name, statistics.median(our_times), baseline_name, statistics.median(its_times)
        )

    def once(self, work: Callable[[], object]) -> float:
        """The milliseconds of one call."""
        return self._times(work, 0)[0]

    def _times(self, work: Callable[[], object], seconds: float) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            started = time.perf_counter()
            work()
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            times.append(1000 * (time.perf_counter() - started))
        return times
