"""The memory's public Python calls, checks of their input included."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from keepsake_ros.bench import reference
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.files import written_whole
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.memory.memory import Memory

# The frames in one of MemCam's chunks.
CHUNK = 76
_FEATURES = 384
_SMALL_BUDGET = 32
_LARGE_BUDGET = 1024
# Updates after a memory is full, before it is timed, so that a policy's own state has settled.
_SETTLING_CHUNKS = 12
_PER_PAIR = f"MemCam's rule, {reference.MEMCAM_SAMPLES} random points a pair"


def updates(bench: Bench) -> Iterator[Figure]:
    for budget, baseline, plain in (
        (_SMALL_BUDGET, "keepsake, pair by pair", reference.retained),
        (_LARGE_BUDGET, "keepsake, in plain vectorised NumPy", reference.retained_vectorised),
    ):
        poses, features = walk(budget + CHUNK)
        for policy in ("keepsake", "keepsake_plus", "kcenter", "mce"):
            if bench.quick and budget == _LARGE_BUDGET and policy != "keepsake":
                continue
            memory = Memory(bench.settings, policy=policy, budget=budget)
            yield bench.timed(
                f"{policy}_{budget}+{CHUNK}",
                _stream_into(memory),
                baseline,
                partial(plain, poses, features, memory.settings),
            )


def _stream_into(memory: Memory) -> Callable[[], object]:
    """Fills the memory, and gives a call that adds the next chunk."""
    filling = memory.settings.budget // CHUNK + _SETTLING_CHUNKS
    poses, features = walk(4 * filling * CHUNK)
    if memory.settings.policy == "keepsake_plus":
        # Twice the length, as its own encoder gives.
        features = np.tile(features, 2)
    starts = itertools.cycle(range(0, len(poses), CHUNK))

    def update() -> None:
        start = next(starts)
        chunk = slice(start, start + CHUNK)
        memory.update(poses[chunk], features=features[chunk])

    for _ in range(filling):
        update()
    return update


def queries(bench: Bench) -> Iterator[Figure]:
    poses, features = walk(_LARGE_BUDGET)
    targets = poses[400 : 400 + CHUNK]

    def filled(budget: int, **more: Any) -> Memory:
        memory = Memory(bench.settings, policy="uniform", budget=budget)
        memory.update(poses, features=features, **more)
        return memory

    def against_memcam(name: str, memory: Memory, count: int, **options: Any) -> Figure:
        """The host's time is the same for every pair, so a few stand for all."""
        stored = memory.bank.host_poses
        ours = partial(memory.retrieve, targets[:count], **options)
        a_few_pairs = partial(reference.memcam_best, targets[:1], stored[:_SMALL_BUDGET])
        figure = bench.timed(name, ours, _PER_PAIR, a_few_pairs)
        per_pair = figure.baseline_value / _SMALL_BUDGET
        return figure._replace(baseline_value=per_pair * count * len(stored))

    memory = filled(_SMALL_BUDGET)
    for rule, count in itertools.product(("frustum", "memcam"), (1, CHUNK)):
        yield against_memcam(f"{rule}_{count}", memory, count, rule=rule)
    yield against_memcam(
        f"frustum_{CHUNK}_of_{_LARGE_BUDGET}", filled(_LARGE_BUDGET), CHUNK, rule="frustum"
    )
    yield against_memcam(f"frustum_{CHUNK}_k4", memory, CHUNK, rule="frustum", k=4)
    with_depth = filled(
        _SMALL_BUDGET, tensors={"depth": np.full((len(poses), 24, 32), 3, np.float32)}
    )
    yield against_memcam(f"frustum_{CHUNK}_depth", with_depth, CHUNK, rule="frustum")
    bank = memory.bank
    stored = bank.host_poses
    ages = 1 - bank.ids / bank.next_id

    def first_query() -> None:
        # A new bank has none of what queries prepare and keep.
        memory.bank = replace(bank)
        memory.retrieve(targets[:1], rule="frustum")

    plain = partial(reference.memcam_best, targets[:1], stored)
    yield bench.timed("frustum_1_after_update", first_query, _PER_PAIR, plain)
    yield bench.timed(
        "by_features_1", partial(memory.retrieve_by_image, features=features[:1]), _PER_PAIR, plain
    )
    yield bench.timed(
        "worldmem_1",
        partial(memory.retrieve, targets[:1], k=8, rule="worldmem"),
        f"WorldMem's rule, {reference.WORLDMEM_SAMPLES} random points",
        partial(reference.worldmem_picks, targets[:1], stored, ages, 8),
    )


def snapshots(bench: Bench) -> Iterator[Figure]:
    poses, features = walk(_SMALL_BUDGET)
    memory = Memory(bench.settings)
    path = bench.scratch / "memory"
    raw = bench.scratch / "raw"
    pixels = np.random.default_rng(0).integers(0, 256, (_SMALL_BUDGET, 480, 640, 3), np.uint8)
    memory.update(poses, pixels, features)

    def write() -> None:
        with written_whole(raw) as file:
            file.write(pixels.data)

    yield bench.timed("save", partial(memory.save, path), "writing the pixels to disk", write)
    yield bench.timed("load", partial(memory.restore, path), "reading the pixels", raw.read_bytes)


def walk(count: int) -> tuple[Floats, Any]:
    """The (N,4,4) poses of a seeded wander with z up, and (N,384) features that drift with them."""
    random = np.random.default_rng(0)
    turn_per_frame = np.cumsum(random.normal(0, 0.002, count)).clip(-0.05, 0.05)
    yaw = np.cumsum(turn_per_frame)
    pitch = 0.2 * np.sin(3 * yaw)
    forward = np.stack([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)], 1)
    right = np.stack([np.sin(yaw), -np.cos(yaw), np.zeros(count)], 1)
    poses = np.tile(np.eye(4), (count, 1, 1))
    down = np.cross(forward, right)
    positions = np.cumsum(0.02 * forward, 0)
    poses[:, :3] = np.stack([right, down, forward, positions], 2)
    waves = random.normal(size=(12, _FEATURES))
    features = np.cos(poses[:, :3].reshape(-1, 12) @ waves + random.uniform(0, 7, _FEATURES))
    return poses, (features + random.normal(0, 0.1, features.shape)).astype(np.float32)
