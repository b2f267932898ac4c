import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import camera, random_poses

from keepsake_ros import Memory, Settings
from keepsake_ros.bank.candidates import Candidates
from keepsake_ros.bank.frames import Frames, unit_features
from keepsake_ros.bench import reference
from keepsake_ros.policies import Pool
from keepsake_ros.policies.keepsake import Keepsake


def priorities(poses, features, settings, device="cpu"):
    unit = None if features is None else unit_features(features, len(poses), torch.device(device))
    frames = Frames.checked(poses, None, None, None, fov_deg=90)
    columns = Candidates(frames, 0, None, None).columns.with_features(unit)
    pool = Pool(columns, torch.device(device), settings.budget)
    policy = Keepsake(settings)
    return policy.priorities(policy.affinity(pool))


@pytest.mark.parametrize("recording", ["tum_fr1_rpy", "hololens_000"])
@pytest.mark.parametrize(("budget", "chunk"), [(32, 76), (16, 8), (32, 1)])
def test_reproduces_the_authors_banks_and_priorities(shared, device, recording, budget, chunk):
    data = np.load(shared / f"conformance/keepsake_{recording}.npz")
    poses, features = data["poses"], data["features"].astype(np.float32)
    memory = Memory(policy="keepsake", budget=budget, device=device)
    expected = data[f"retained_b{budget}_c{chunk}"], data[f"priority_b{budget}_c{chunk}"]
    for update, (bank, priority) in enumerate(zip(*expected, strict=True)):
        new = list(range(len(poses)))[update * chunk : (update + 1) * chunk]
        pool = memory.ids + new
        ours = priorities(poses[pool], features[pool], memory.settings, device)
        np.testing.assert_allclose(ours, priority[: len(pool)], atol=1e-6)
        memory.update(poses[new], features=features[new])
        assert memory.ids == bank[bank >= 0].tolist()


@given(
    seed=st.integers(0, 1000),
    count=st.integers(2, 14),
    with_features=st.booleans(),
    values=st.fixed_dictionaries(
        {
            "pose_weight": st.floats(0, 1),
            "substitute_threshold": st.floats(0, 0.9),
            "substitute_saturation": st.floats(0.5, 8),
            "redundancy_weight": st.floats(0, 2),
            "rarity_weight": st.floats(0, 2),
            "uniqueness_weight": st.floats(0, 2),
        }
    ),
)
def test_every_parameter_acts_as_in_the_per_pair_reading(seed, count, with_features, values):
    poses, settings = random_poses(count, seed), Settings(**values)
    features = np.random.default_rng(seed).normal(0.5, 1, (count, 6)) if with_features else None
    expected = reference.priorities(poses, features, settings)
    np.testing.assert_allclose(priorities(poses, features, settings), expected, atol=1e-6)


def test_at_a_threshold_of_zero_every_frame_is_a_substitute():
    weights = {"redundancy_weight": 0, "rarity_weight": 1, "uniqueness_weight": 0}
    settings = Settings(substitute_threshold=0, pose_weight=0, **weights)
    for reading in (priorities, reference.priorities):
        np.testing.assert_allclose(reading(random_poses(4), np.eye(4), settings), [1 / 5] * 4)


def test_the_older_of_a_tie_goes(device):
    memory = Memory(policy="keepsake", budget=4, device=device)
    memory.update(np.tile(camera(), (10, 1, 1)), features=np.ones((10, 5)))
    assert memory.ids == [0, 7, 8, 9]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"budget": 1}, [0]),
        ({"budget": 2}, [0, 4]),
        ({"budget": 1, "pin_first": False}, [4]),
        ({"budget": 1, "pin_first": False, "protect_newest": False}, [2]),
    ],
)
def test_pins_count_towards_the_budget(settings, kept):
    memory = Memory(policy="keepsake", **settings)
    memory.update([camera(), camera(), camera(x=9, yaw=180), camera(), camera()])
    assert memory.ids == kept


@pytest.mark.parametrize("policy", ["keepsake", "keepsake_plus"])
def test_utm_coordinates_give_the_same_bank(policy):
    poses = random_poses(120, spread=0.02)
    far = poses.copy()
    far[:, :3, 3] += (500_000, 5_400_000, 300)
    near_memory, far_memory = Memory(policy=policy), Memory(policy=policy)
    near_memory.update(poses)
    far_memory.update(far)
    assert far_memory.ids == near_memory.ids
    np.testing.assert_array_equal(far_memory[119].pose[:3, 3], far[119, :3, 3])
