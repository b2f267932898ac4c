"""A memory of a whole building, beside one of the default size."""

import copy
import math
import re
import sqlite3
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from keepsake_ros.bench.building import Building
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.limits import BYTES_PER_MB
from keepsake_ros.memory.memory import Memory

_ROOMS_A_SIDE = 15
_SMALL_BUDGET = 32
_BUDGETS = (4096, 65536)
_QUICK_ROOMS_A_SIDE = 4
_QUICK_BUDGETS = (256,)
_CAMERA_CHUNK = 4
_FRAMES_PER_LOOP = 64
_TIMED_ROOMS = 6
# About 30 s of a camera's frames, after the gate.
_ROOMS_PER_SAVE = 2
_SAVES = 4
# What 4,096 keyframes of this building need, with their depth and bookkeeping.
_MB_PER_KEYFRAME = 0.045
_IMAGE_SHAPE = (480, 640, 3)


def scale(bench: Bench) -> Iterator[Figure]:
    side = _QUICK_ROOMS_A_SIDE if bench.quick else _ROOMS_A_SIDE
    budgets = _QUICK_BUDGETS if bench.quick else _BUDGETS
    building = Building(side)
    small = _mapped(building, Memory(bench.settings, budget=_SMALL_BUDGET))
    for budget in budgets:
        large = _mapped(building, Memory(bench.settings, budget=budget))
        yield from _chunks_and_queries(bench, building, small, large)
        if budget == budgets[0]:
            yield _saves(bench, building, large)
    yield _saves(bench, building, small)
    if not bench.quick:
        yield _peak_memory(bench, budgets[0])


def _mapped(building: Building, memory: Memory) -> Memory:
    """After one loop in each room, of enough frames to fill the budget."""
    frames = max(math.ceil(1.05 * memory.settings.budget / building.rooms), _FRAMES_PER_LOOP // 2)
    for room in range(building.rooms):
        building.loop(room, frames).offer(memory)
    return memory


def _chunks_and_queries(
    bench: Bench, building: Building, small: Memory, large: Memory
) -> Iterator[Figure]:
    """Both memories get the same frames, in turns. The mean includes rebuilding the index."""
    chunks: dict[Memory, list[float]] = {small: [], large: []}
    queries: dict[Memory, list[float]] = {small: [], large: []}
    for room in range(1 if bench.quick else _TIMED_ROOMS):
        walk = building.loop(room, _FRAMES_PER_LOOP)
        for start in range(0, _FRAMES_PER_LOOP, _CAMERA_CHUNK):
            for memory in (small, large):
                frames = slice(start, start + _CAMERA_CHUNK)
                chunks[memory].append(bench.once(partial(walk.offer, memory, frames)))
                queries[memory].append(bench.once(partial(memory.retrieve, walk.poses[start], 4)))
    for name, times in (("camera_chunk", chunks), ("first_query", queries)):
        yield Figure(
            f"{name}_{large.settings.budget}",
            statistics.mean(times[large]),
            f"the same at a budget of {_SMALL_BUDGET}",
            statistics.mean(times[small]),
            note=f"{len(large)} keyframes in {building.rooms} rooms",
        )


def _saves(bench: Bench, building: Building, mapped: Memory) -> Figure:
    """New frames have images: noise at 640x480 in a small memory, and 160x120 in a large one."""
    memory = copy.copy(mapped)
    budget = memory.settings.budget
    path = bench.scratch / f"building_{budget}"
    step = 1 if budget == _SMALL_BUDGET else 4
    image = np.random.default_rng(0).integers(0, 256, _IMAGE_SHAPE, np.uint8)[::step, ::step]
    memory.save(path, incremental=True)
    written = changed = new = 0
    for save in range(_SAVES):
        first_id = memory.bank.next_id
        for room in range(save * _ROOMS_PER_SAVE, (save + 1) * _ROOMS_PER_SAVE):
            walk = building.loop(room, _FRAMES_PER_LOOP)
            for start in range(0, _FRAMES_PER_LOOP, _CAMERA_CHUNK):
                walk.offer(memory, slice(start, start + _CAMERA_CHUNK), image)
        old_parts = _parts_in(path)
        before = bytes_written()
        memory.save(path, incremental=True)
        written += bytes_written() - before
        changed += sum(size for _, _, size in _parts_in(path) - old_parts)
        new += int(memory.bank.columns.costs()[memory.bank.ids >= first_id].sum())
    return Figure(
        f"automatic_save_{budget}",
        written / _SAVES / BYTES_PER_MB,
        "the parts that changed: new keyframes and the policy's state",
        changed / _SAVES / BYTES_PER_MB,
        "MB",
        f"new images, depth and features {new / _SAVES / BYTES_PER_MB:.1f} MB, "
        f"the whole file {path.stat().st_size / BYTES_PER_MB:.0f} MB",
    )


def _parts_in(path: Path) -> set[tuple[str, int, int]]:
    """Each part's name, checksum and size."""
    query = "SELECT name, checksum, length(description) + length(data) FROM parts"
    with closing(sqlite3.connect(path)) as connection:
        return set(connection.execute(query))


def _peak_memory(bench: Bench, budget: int) -> Figure:
    """In fresh processes, since a process's peak never falls."""
    budget_mb = _MB_PER_KEYFRAME * budget
    path = bench.scratch / "peak"
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        mapping, keyframes = process.submit(_peak_of_mapping, budget, budget_mb, path).result()
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        loading = process.submit(_peak_of_loading, path).result()
    note = f"mapping {keyframes} keyframes and saving {mapping:.0f}, loading {loading:.0f}"
    return Figure(
        f"peak_memory_{budget}", max(mapping, loading), "budget_mb", budget_mb, "MB", note
    )


def _peak_of_mapping(budget: int, budget_mb: float, path: Path) -> tuple[float, int]:
    building = Building(_ROOMS_A_SIDE)
    before = _warmed_up_mb(path)
    memory = _mapped(building, Memory(budget=budget, budget_mb=budget_mb, device="cpu"))
    for room in range(_SAVES):
        building.loop(room, _FRAMES_PER_LOOP).offer(memory)
        memory.save(path, incremental=True)
    return _status_mb("VmHWM") - before, len(memory)


def _peak_of_loading(path: Path) -> float:
    before = _warmed_up_mb(path)
    memory = Memory.load(path, device="cpu")
    Building(_ROOMS_A_SIDE).loop(0, _FRAMES_PER_LOOP).offer(memory)
    return _status_mb("VmHWM") - before


def _warmed_up_mb(path: Path) -> float:
    """The peak of a memory of the default size, which does not grow: libraries and workspace."""
    import scipy.spatial  # noqa: F401

    small = _mapped(Building(_QUICK_ROOMS_A_SIDE), Memory(device="cpu"))
    small.save(path.with_name("small"))
    return _status_mb("VmHWM")


def _status_mb(key: str) -> float:
    return _counter("status", key) * 1024 / BYTES_PER_MB


def bytes_written() -> int:
    """By this process so far, to files and journals alike."""
    return _counter("io", "wchar")


def _counter(file: str, key: str) -> int:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self", file).read_text())[0])
