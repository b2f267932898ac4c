"""What `keepsake bench` times: the public Python calls, checks of their input included."""

import itertools
import platform
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from transforms3d.euler import euler2mat

from keepsake_ros.bench import reference
from keepsake_ros.bench.timing import Case, measure
from keepsake_ros.device import limit_threads
from keepsake_ros.geometry import OPTICAL_IN_BODY, Floats
from keepsake_ros.memory import Memory
from keepsake_ros.settings import Settings

_CHUNK = 76
_CHUNKS = 12
_FEATURES = 384


def run_cases(settings: Settings, seconds_each: float) -> dict[str, Any]:
    limit_threads(settings.threads)
    memory = Memory(settings, policy="keepsake")
    device = memory.device
    poses, features = _walk(_CHUNKS * _CHUNK)
    chunks = list(zip(np.split(poses, _CHUNKS), np.split(features, _CHUNKS), strict=True))
    cases = itertools.chain(_update(memory, chunks), _retrieval(memory, poses[400 : 400 + _CHUNK]))
    processor = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
    return {
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "budget": settings.budget,
        "cases": {case.name: measure(case, device, seconds_each) for case in cases},
    }


def _update(memory: Memory, chunks: list[tuple[Floats, Any]]) -> Iterator[Case]:
    stream = itertools.cycle(chunks)

    def update() -> None:
        poses, features = next(stream)
        memory.update(poses, features=features)

    for _ in chunks:
        update()
    bank = memory.bank
    assert bank.features is not None
    pool_poses = np.concatenate([bank.poses.numpy(force=True), chunks[0][0]])
    pool_features = np.concatenate([bank.features.numpy(force=True), chunks[0][1]])
    plain = partial(reference.retained, pool_poses, pool_features, memory.settings)
    yield Case(f"update_{len(memory)}+{_CHUNK}", update, "NumPy, pair by pair", plain)
    plus, later = Memory(memory.settings, policy="keepsake_plus"), itertools.cycle(chunks)

    def update_plus() -> None:
        poses, features = next(later)
        # Twice the length, as its own encoder gives.
        plus.update(poses, features=np.tile(features, 2))

    yield Case(f"plus_update_{len(memory)}+{_CHUNK}", update_plus, "keepsake, pair by pair", plain)
    memory.bank = bank


def _retrieval(memory: Memory, targets: Floats) -> Iterator[Case]:
    bank = memory.bank
    stored = bank.poses.numpy(force=True)
    per_pair = f"MemCam's rule, {reference.MEMCAM_SAMPLES} random points a pair"
    for rule, count in itertools.product(("frustum", "memcam"), (1, _CHUNK)):
        ours = partial(memory.retrieve, targets[:count], rule=rule)
        plain = partial(reference.memcam_best, targets[:count], stored)
        yield Case(f"{rule}_{count}", ours, per_pair, plain)

    def first_query() -> None:
        memory.bank = replace(bank, rules={})
        memory.retrieve(targets[:1], rule="frustum")

    plain = partial(reference.memcam_best, targets[:1], stored)
    yield Case("frustum_1_after_update", first_query, per_pair, plain)
    yield Case(
        "worldmem_1",
        partial(memory.retrieve, targets[:1], k=8, rule="worldmem"),
        f"WorldMem's rule, {reference.WORLDMEM_SAMPLES} random points",
        partial(reference.worldmem_picks, targets[:1], stored, 1 - bank.ids / bank.next_id, 8),
    )


def _walk(count: int) -> tuple[Floats, Any]:
    """A seeded wander at 30 Hz, with features that drift as it goes."""
    random = np.random.default_rng(0)
    yaws = np.cumsum(np.cumsum(random.normal(0, 0.002, count)))
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = [euler2mat(0, 0.2 * np.sin(3 * yaw), yaw) for yaw in yaws]
    poses[:, :3, 3] = np.cumsum(0.02 * poses[:, :3, 0], axis=0)
    features = np.cumsum(random.normal(size=(count, _FEATURES)), axis=0).astype(np.float32)
    return poses @ OPTICAL_IN_BODY, features
