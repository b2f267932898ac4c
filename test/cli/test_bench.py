import pytest
from support import random_poses

from keepsake_ros import Memory
from keepsake_ros.bench import reference


def test_every_case_is_timed_beside_its_baseline(keepsake, device):
    cases = keepsake("bench", "--quick", "--device", device)["cases"]
    assert {"update_32+76", "frustum_1", "frustum_76"} <= cases.keys()
    for case in cases.values():
        assert case["speedup"] == pytest.approx(case["baseline_ms"] / case["ms"])


def test_the_update_baseline_does_the_same_work():
    memory, poses = Memory(policy="keepsake"), random_poses(108)
    memory.update(poses, features=poses[:, :3, 2])
    assert reference.retained(poses, poses[:, :3, 2], memory.settings) == memory.ids
