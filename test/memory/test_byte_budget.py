"""Everything that grows counts towards budget_mb."""

import numpy as np
import pytest
from support import random_images, random_poses

from keepsake_ros import Memory, MemoryFullError
from keepsake_ros.bench.building import Building
from keepsake_ros.memory.policy_arrays import policy_arrays

FIXED_MB = 4


def megabytes_held(memory):
    """Counted from the arrays themselves."""
    state = policy_arrays(memory._updater.policy, memory.bank).values()
    arrays = [*state, memory.bank.features]
    for keyframe in memory:
        arrays += [keyframe.depth_grid, *keyframe.tensors.values()]
    return sum(array.nbytes for array in arrays) / 1e6


def test_grids_and_the_policys_state_count_and_all_rooms_still_get_slots():
    building, memory = Building(5), Memory(budget=4096, budget_mb=8)
    for room in range(building.rooms):
        building.loop(room, 32).offer(memory)
        assert megabytes_held(memory) <= 8 + FIXED_MB
    assert megabytes_held(memory) > 8
    per_room = np.bincount(building.room_of(memory.bank.host_poses), minlength=25)
    assert per_room.min() >= len(memory) / 25 / 3


def test_kcenter_thins_its_archive_to_a_quarter_of_the_bytes():
    memory = Memory(policy="kcenter", budget=4, budget_mb=8)
    for step in range(8):
        memory.update(random_poses(100, step), features=np.ones((100, 8192)))
    assert len(memory) == 4
    assert 1e6 < memory.bank.policy_state.views.features.nbytes <= 2e6


def add(memory, count):
    """100 kB each."""
    return memory.update(random_poses(count), random_images(count, 0, 100, 333))


def test_branches_share_what_their_memory_leaves_free():
    memory = Memory(policy="fifo", encoder="none", budget_mb=1.05, branch_share=0.4)
    add(memory, 9)
    assert len(memory) == 6
    first, second = memory.branch(), memory.branch()
    add(first, 2)
    nested = first.branch()
    add(nested, 1)
    add(second, 1)
    with pytest.raises(MemoryFullError, match=r"would add 0\.499 MB, .* leaves 0\.45"):
        add(second, 1)
    assert second.ids == [4, 5, 6, 7, 8, 9]
    del nested
    add(second, 1)
    first.discard()
    add(second, 2)
    assert memory.ids == [3, 4, 5, 6, 7, 8]


def test_what_only_a_branch_keeps_alive_counts_but_a_moved_keyframe_does_not():
    memory = Memory(policy="fifo", encoder="none", budget=6, budget_mb=0.95)
    memory.update(random_poses(6), random_images(6, 0, 100, 333), stamps=range(1, 7))
    branch = memory.branch(budget=9)
    assert memory.correct([0, 9], random_poses(2, 1)).changed
    add(branch, 1)
    add(memory, 2)
    with pytest.raises(MemoryFullError, match=r"would add 0\.4 MB"):
        add(branch, 1)
