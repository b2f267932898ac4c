"""The window of recent frames, and queries that leave it out."""

import numpy as np
import pytest
from support import camera, feed, random_images, random_poses

from keepsake_ros import InputError, Memory
from keepsake_ros.policies import POLICIES


def window(memory):
    return [keyframe.id for keyframe in memory.recent]


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "unbounded"])
def test_the_window_stays_within_the_budget(policy):
    memory = Memory(policy=policy, budget=6, recent_frames=4)
    for seed, count in enumerate([2, 9, 1, 3, 12]):
        newest = feed(memory, seed, count).ids[-1]
        assert window(memory) == list(range(newest + 1))[-4:]
        assert len(memory) <= 6


def test_the_window_counts_blocks_and_is_saved(tmp_path):
    memory = Memory(budget=4, recent_frames=3)
    memory.update(random_poses(40), block_size=4)
    memory.save(tmp_path / "saved")
    assert window(Memory.load(tmp_path / "saved")) == [7, 8, 9]


def test_pins_and_the_byte_budget_come_before_the_window():
    memory = Memory(budget=4, recent_frames=3, encoder="none")
    memory.update(random_poses(2))
    memory.pin([0, 1])
    memory.update(random_poses(5, 1), random_images(5, height=100, width=100))
    assert memory.ids == [0, 1, 5, 6]
    memory.set_budget(budget_mb=0.04)
    assert memory.ids == [0, 1, 6]


def test_a_window_larger_than_the_budget_is_refused():
    with pytest.raises(InputError, match="window of 5 recent frames does not fit a budget of 4"):
        Memory(budget=4, recent_frames=5)
    with pytest.raises(InputError, match="does not fit a budget of 4"):
        Memory(recent_frames=5).set_budget(4)


def test_every_query_can_leave_out_the_last_frames():
    memory = Memory()
    poses = [camera(yaw=yaw) for yaw in (20, 15, 10, 5, 0)]
    colours = np.ones((5, 24, 32, 3), np.uint8) * np.arange(5, dtype=np.uint8)[:, None, None, None]
    memory.update(poses, colours, features=np.tri(5))
    assert memory.retrieve(camera()).ids[0, 0] == 4
    assert memory.retrieve(camera(), skip_recent=2).ids[0, 0] == 2
    assert memory.retrieve(camera(), skip_recent=2, exclude=[2]).ids[0, 0] == 1
    assert not memory.retrieve(camera(), skip_recent=99).found.any()
    assert memory.retrieve_by_image(features=np.ones((1, 5)), skip_recent=1).ids[0, 0] == 3
    assert memory.render(camera(), k=1, skip_recent=2).images[0, 12, 16].tolist() == [2, 2, 2]
    for bad in (-1, 1.5, True):
        with pytest.raises(InputError, match="skip_recent"):
            memory.retrieve(camera(), skip_recent=bad)
