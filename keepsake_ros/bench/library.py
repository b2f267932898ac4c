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

CHUNK = 76
_FEATURES = 384
_PER_PAIR = f"MemCam's rule, {reference.MEMCAM_SAMPLES} random points a pair"


def updates(bench: Bench) -> Iterator[Figure]:
    for budget, baseline, plain in (
        (32, "keepsake, pair by pair", reference.retained),
        (1024, "keepsake, in plain vectorised NumPy", reference.retained_vectorised),
    ):
        poses, features = walk(budget + CHUNK)
        for policy in ("keepsake", "keepsake_plus", "kcenter", "mce"):
            if bench.quick and budget > 32 and policy != "keepsake":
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
    filling = memory.settings.budget // CHUNK + 12
    poses, features = walk(4 * filling * CHUNK)
    if memory.settings.policy == "keepsake_plus":
        # Twice the length, as its own encoder gives.
        features = np.tile(features, 2)
    starts = itertools.cycle(range(0, len(poses), CHUNK))

    def update() -> None:
        chunk = slice(start := next(starts), start + CHUNK)
        memory.update(poses[chunk], features=features[chunk])

    for _ in range(filling):
        update()
    return update


def queries(bench: Bench) -> Iterator[Figure]:
    poses, features = walk(1024)
    targets = poses[400 : 400 + CHUNK]

    def filled(budget: int, **more: Any) -> Memory:
        memory = Memory(bench.settings, policy="uniform", budget=budget)
        memory.update(poses, features=features, **more)
        return memory

    def against_memcam(name: str, memory: Memory, count: int, **options: Any) -> Figure:
        """The host's time is the same for every pair, so a few stand for all."""
        stored = memory.bank.host_poses
        ours = partial(memory.retrieve, targets[:count], **options)
        figure = bench.timed(
            name, ours, _PER_PAIR, partial(reference.memcam_best, targets[:1], stored[:32])
        )
        return figure._replace(baseline_value=figure.baseline_value * count * len(stored) / 32)

    memory = filled(32)
    for rule, count in itertools.product(("frustum", "memcam"), (1, CHUNK)):
        yield against_memcam(f"{rule}_{count}", memory, count, rule=rule)
    yield against_memcam(f"frustum_{CHUNK}_of_1024", filled(1024), CHUNK, rule="frustum")
    yield against_memcam(f"frustum_{CHUNK}_k4", memory, CHUNK, rule="frustum", k=4)
    with_depth = filled(32, tensors={"depth": np.full((len(poses), 24, 32), 3, np.float32)})
    yield against_memcam(f"frustum_{CHUNK}_depth", with_depth, CHUNK, rule="frustum")
    bank, stored = memory.bank, memory.bank.host_poses

    def first_query() -> None:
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
        partial(reference.worldmem_picks, targets[:1], stored, 1 - bank.ids / bank.next_id, 8),
    )


def snapshots(bench: Bench) -> Iterator[Figure]:
    poses, features = walk(32)
    memory, path, raw = Memory(bench.settings), bench.scratch / "memory", bench.scratch / "raw"
    pixels = np.random.default_rng(0).integers(0, 256, (32, 480, 640, 3), np.uint8)
    memory.update(poses, pixels, features)

    def write() -> None:
        with written_whole(raw) as file:
            file.write(pixels.data)

    yield bench.timed("save", partial(memory.save, path), "writing the pixels to disk", write)
    yield bench.timed("load", partial(memory.restore, path), "reading the pixels", raw.read_bytes)


def walk(count: int) -> tuple[Floats, Any]:
    """A seeded wander at 30 Hz with z up, and features that drift as it goes."""
    random = np.random.default_rng(0)
    yaw = np.cumsum(np.cumsum(random.normal(0, 0.002, count)).clip(-0.05, 0.05))
    pitch = 0.2 * np.sin(3 * yaw)
    forward = np.stack([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)], 1)
    right = np.stack([np.sin(yaw), -np.cos(yaw), np.zeros(count)], 1)
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3] = np.stack(
        [right, np.cross(forward, right), forward, np.cumsum(0.02 * forward, 0)], 2
    )
    waves = random.normal(size=(12, _FEATURES))
    features = np.cos(poses[:, :3].reshape(-1, 12) @ waves + random.uniform(0, 7, _FEATURES))
    return poses, (features + random.normal(0, 0.1, features.shape)).astype(np.float32)
