"""A week of patrols. Run it with: ./run pytest -m soak -n 0 -s test/memory/test_week.py"""

import os
import time

import numpy as np
import pytest
from support import resident_mb

from keepsake_ros import Memory
from keepsake_ros.bench.building import INTRINSICS, Building

pytestmark = pytest.mark.soak
# Thinned: a patrol every two hours, with one chunk of 12 frames in each room.
DAYS, PATROLS_A_DAY, FRAMES = 7, 12, 12


def test_a_week_in_100_rooms_ends_with_flat_time_and_memory_and_every_room_answered(tmp_path):
    building, memory = Building(10), Memory(budget=2048, device="cpu")
    path, days = tmp_path / "building", []
    for day in range(DAYS):
        times = []
        for _ in range(PATROLS_A_DAY):
            for room in range(building.rooms):
                walk = building.loop(room, FRAMES)
                started = time.thread_time()
                walk.offer(memory)
                times.append(1000 * (time.thread_time() - started))
            memory.save(path, incremental=True)
        days.append((np.median(times), resident_mb(os.getpid()), path.stat().st_size / 1e6))
        print(
            "day {}: {:.1f} ms an update, {:.0f} MB resident, {:.0f} MB saved".format(
                day + 1, *days[-1]
            )
        )
    milliseconds, resident, saved = np.array(days).T
    assert milliseconds[-3:].min() < 1.3 * milliseconds[1:4].min()
    assert resident[-1] < 1.05 * resident[2]
    assert saved[-1] < 1.1 * saved[2]

    restored, coverages = Memory.load(path), []
    for room in range(building.rooms):
        hits = restored.retrieve(building.loop(room, 16).poses, 4, intrinsics=INTRINSICS)
        answers = np.array([hits.keyframe(target).pose for target in range(16)])
        assert (building.room_of(answers) == room).all()
        coverages.append(hits.coverage.mean())
    print(f"coverage: {np.mean(coverages):.3f} on average, {min(coverages):.3f} in the worst room")
    assert min(coverages) > 0.85
