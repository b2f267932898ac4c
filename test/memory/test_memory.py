import cProfile
import pstats
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import camera, random_images, random_poses

from keepsake_ros import InputError, Intrinsics, Memory, NotStoredError


@given(budget=st.integers(1, 12), sizes=st.lists(st.integers(1, 20), min_size=1, max_size=8))
def test_changes_account_for_the_bank(budget, sizes):
    memory, held, next_id = Memory(budget=budget), set(), 0
    for seed, size in enumerate(sizes):
        change = memory.update(random_poses(size, seed))
        assert change.ids == list(range(next_id, next_id + size))
        assert set(change.admitted) <= set(change.ids)
        assert set(change.evicted) <= held
        held, next_id = (held - set(change.evicted)) | set(change.admitted), next_id + size
        assert memory.ids == sorted(held)
        assert len(memory) == min(budget, next_id)
        assert next_id - 1 in memory


def test_a_keyframe_holds_copies_of_what_it_was_given(device):
    poses, images = random_poses(3), random_images(3)
    latents = torch.randn(3, 4, 2, 2, dtype=torch.bfloat16)
    memory = Memory(encoder="none", device=device)
    memory.update(
        poses,
        images,
        intrinsics=[[30, 0, 15], [0, 31, 11], [0, 0, 1]],
        stamps=[5, 1_700_000_000_123_456_789, 7],
        origin=["observed", "generated", "observed"],
        tensors={"latent": latents, "depth": [None, np.ones((24, 32), np.float32), None]},
    )
    expected = poses[1].copy(), images[1].copy(), latents[1].clone()
    poses[:], images[:], latents[:] = 0, 0, 0

    keyframe = memory[1]
    assert (keyframe.id, keyframe.stamp_ns) == (1, 1_700_000_000_123_456_789)
    assert keyframe.origin == "generated"
    assert keyframe.intrinsics == Intrinsics(30, 31, 15, 11, 32, 24)
    assert keyframe.image.device.type == keyframe.tensors["depth"].device.type == device
    np.testing.assert_array_equal(keyframe.pose, expected[0])
    np.testing.assert_array_equal(keyframe.image.cpu(), expected[1])
    assert torch.equal(keyframe.tensors["latent"].cpu(), expected[2])
    assert list(memory[0].tensors) == ["latent"]


def test_eviction_frees_the_storage(device):
    memory = Memory(budget=4, encoder="none", device=device)
    alive = {}
    for seed in range(6):
        change = memory.update(random_poses(10, seed), torch.from_numpy(random_images(10, seed)))
        memory.retrieve(camera())
        alive |= {id: weakref.ref(memory[id].image) for id in change.admitted}
    assert len(alive) > 4
    assert [id for id, image in alive.items() if image() is not None] == memory.ids
    assert {keyframe.image.untyped_storage().nbytes() for keyframe in memory} == {24 * 32 * 3}
    with pytest.raises(NotStoredError, match="not in the memory"):
        memory[min(alive.keys() - memory.ids)]


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.astype(np.float16),
        lambda f: f.astype(">f8") * 1e60,
        lambda f: torch.tensor(f, dtype=torch.bfloat16, requires_grad=True),
        lambda f: f[:, ::-1],
        lambda f: f.tolist(),
        lambda f: list(torch.tensor(f, dtype=torch.bfloat16, requires_grad=True)),
    ],
)
def test_features_of_any_type_and_length_give_the_same_bank(convert):
    features = np.random.default_rng(0).integers(1, 100, (40, 7)).astype(np.float32)
    plain, other = Memory(budget=8), Memory(budget=8)
    plain.update(random_poses(40), features=features)
    other.update(torch.from_numpy(random_poses(40)), features=convert(features))
    assert other.ids == plain.ids


def test_given_features_are_used_without_loading_an_encoder():
    memory = Memory(encoder="/no/such/folder")
    memory.update(random_poses(2), random_images(2), features=np.eye(2))
    assert memory[1].image.shape == (24, 32, 3)


def test_intrinsics_follow_each_image():
    memory = Memory(encoder="none", fov_deg=90)
    images = [random_images(1, height=48, width=64)[0], random_images(1)[0]]
    memory.update(
        random_poses(2), images, intrinsics=[Intrinsics(0, 0, 0, 0), (100, 90, 60, 50, 128, 96)]
    )
    assert memory[0].intrinsics == pytest.approx((32, 32, 32, 24, 64, 48))
    assert memory[1].intrinsics == (25, 22.5, 15, 12.5, 32, 24)


def test_a_rounded_rotation_is_made_rigid():
    memory = Memory()
    memory.update(random_poses(1).round(3))
    rotation = memory[0].pose[:3, :3]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)


POSES = random_poses(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"poses": POSES[:, :3]}, r"shape \(N, 4, 4\)"),
        ({"poses": POSES[:0]}, "1 to 8192 poses"),
        ({"poses": np.tile(np.eye(4), (8193, 1, 1))}, "1 to 8192 poses"),
        ({"poses": "left"}, "array of numbers"),
        ({"poses": [POSES[0], POSES[1] * np.nan]}, "pose 1 has a NaN"),
        ({"poses": POSES.transpose(0, 2, 1)}, "transposed"),
        ({"poses": POSES @ np.diag([2, 2, 2, 1])}, "not rigid"),
        ({"poses": POSES @ np.diag([1, -1, 1, 1])}, "reflection"),
        ({"images": random_images(3)}, "2 poses but 3 images"),
        ({"images": random_images(2) / 255}, "uint8 RGB"),
        ({"images": random_images(2).transpose(0, 3, 1, 2)}, "uint8 RGB"),
        ({"images": random_images(2)[..., 0]}, r"\(N, H, W, 3\)"),
        ({"images": random_images(2, height=0)}, "pixels a side"),
        ({"images": [None, None]}, "array of numbers"),
        ({"features": np.ones((3, 4))}, "2 poses but 3 features"),
        ({"features": np.ones(2)}, r"shape \(N, D\)"),
        ({"features": [[1, 1, 1, 1], [0, 0, 0, 0]]}, "frame 1 are all zero"),
        ({"features": np.full((2, 4), np.inf)}, "not finite"),
        ({"features": np.ones((2, 5))}, "length 4, but these frames have features of length 5"),
        ({"features": None}, "these frames have poses alone"),
        ({"intrinsics": [-1, 1, 1, 1]}, "focal lengths"),
        ({"intrinsics": [0.5, 0.6, 0.5, 0.5]}, "in pixels"),
        ({"intrinsics": np.ones((3, 4))}, "for each of the 2 poses"),
        ({"intrinsics": [1.2, 1.6, 0.5, 0.5, 640, 480]}, "in pixels"),
        ({"origin": [[1], [1]]}, "'observed' or 'generated'"),
        ({"stamps": [0.5, 1.5]}, "integers"),
        ({"origin": "dreamt"}, "'observed' or 'generated'"),
        ({"tensors": {"depth": np.ones((3, 2))}}, "3 entries in tensor 'depth'"),
        ({"tensors": [1, 2]}, "map names to arrays"),
    ],
)
def test_a_malformed_update_is_refused_and_changes_nothing(arguments, message):
    memory = Memory(budget=3)
    memory.update(random_poses(5), features=np.ones((5, 4)))
    bank = memory.bank
    with pytest.raises(InputError, match=message):
        memory.update(**{"poses": POSES, "features": np.ones((2, 4))} | arguments)
    assert memory.bank is bank
    assert memory.update(POSES, features=np.ones((2, 4))).ids == [5, 6]


def test_the_python_calls_of_an_update_do_not_grow_with_the_bank():
    def calls_at(budget):
        memory = Memory(policy="fifo", budget=budget)
        memory.update(random_poses(budget))
        profile = cProfile.Profile()
        profile.runcall(memory.update, random_poses(4))
        return pstats.Stats(profile).total_calls

    assert calls_at(2000) < calls_at(100) + 100


def test_a_missing_device_is_an_error():
    with pytest.raises(InputError, match="CUDA devices"):
        Memory(device="cuda:63")


def test_the_library_imports_neither_ros_nor_transformers():
    program = (
        "import sys, numpy, keepsake_ros.evaluation.replay; from keepsake_ros import Memory\n"
        "memory = Memory(); memory.update(numpy.eye(4)); memory.retrieve(numpy.eye(4))\n"
        "print([name for name in ('rclpy', 'sensor_msgs', 'transformers') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
