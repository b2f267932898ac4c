import gc
import math
import weakref

import numpy as np
import pytest
import torch

from keepsake_ros import InputError
from keepsake_ros.hosts.worldmem import WorldMemMemory, optical_poses


def pose(x=0.0, y=0.0, z=0.0, pitch=0.0, yaw=0.0):
    return [x, y, z, pitch, yaw]


def batch(*videos):
    return torch.tensor(videos).transpose(0, 1)


def latents(count, videos=1, seed=0):
    return torch.randn(count, videos, 16, 8, 12, generator=torch.Generator().manual_seed(seed))


def picks(stored, targets, count, **overrides):
    memory = WorldMemMemory(batch(stored), latents(len(stored)), **overrides)
    return memory.retrieve(batch(targets), count).indices[:, 0].tolist()


def test_yaw_turns_from_z_to_x_and_pitch_goes_up():
    right, down, forward, position = optical_poses([[pose(1, 2, 3, 30, 90)]])[0, 0, :3].T
    assert forward == pytest.approx([math.sqrt(3) / 2, 0.5, 0])
    assert down == pytest.approx([0.5, -math.sqrt(3) / 2, 0])
    assert right == pytest.approx([0, 0, 1])
    assert position.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("pitch", "expected"), [(50, 1), (-50, 0), (310, 0)])
def test_a_target_that_looks_up_gets_the_camera_below_it(pitch, expected):
    stored = [pose(y=12, z=-10, pitch=pitch), pose(y=-12, z=-10, pitch=pitch)]
    assert picks(stored, [pose(pitch=pitch)], 1) == [expected]


@pytest.mark.parametrize("pitch", [90, 270, 105])
def test_a_vertical_camera_keeps_its_yaw(pitch):
    steep = math.copysign(80, 180 - pitch)
    stored = [pose(pitch=steep, yaw=yaw) for yaw in (120, 0, 300)]
    assert picks(stored, [pose(pitch=pitch, yaw=120)], 1) == [0]


def test_a_chunks_targets_are_covered_together():
    stored = [pose(yaw=yaw) for yaw in (0, 180, 0, 90)]
    assert picks(stored, [pose(), pose(yaw=180)], 3) == [2, 1, 3]


def test_too_few_frames_come_in_order_and_the_first_repeats():
    stored = [pose(yaw=90 * index) for index in range(3)]
    assert picks(stored, [pose(yaw=180)], 8) == [0, 1, 2, 0, 0, 0, 0, 0]


def test_an_unseen_target_gets_the_newest_frames():
    assert picks([pose()] * 10, [pose(yaw=180)], 4) == [9, 8, 7, 6]
    assert picks([pose()] * 10, [pose(yaw=180)], 4, policy="fifo", budget=2) == [9, 8, 8, 8]


def test_another_rule_is_filled_up_with_the_newest():
    stored = [pose(yaw=yaw) for yaw in (180, 0, 180, 180)]
    assert picks(stored, [pose()], 3, rule="frustum") == [1, 3, 2]


def test_each_video_of_a_batch_has_its_own_memory(device):
    turn = [pose(yaw=120 * index) for index in range(3)]
    given = latents(3, videos=2).half().to(device)
    memory = WorldMemMemory(batch(turn, turn[::-1]), given, device=device)
    indices, found = memory.retrieve(batch([pose()], [pose()]), 1)
    assert indices.tolist() == [[0, 2]]
    assert found.dtype == given.dtype
    assert torch.equal(found, given[indices, range(2)])


def test_features_are_latents_pooled_to_four_by_four():
    cells = torch.arange(256.0).view(1, 1, 16, 4, 4)
    ripple = torch.tensor([-50.0, 0, 50]).repeat(4)
    given = cells.repeat_interleave(2, 3).repeat_interleave(3, 4) + ripple
    features = WorldMemMemory([[pose()]], given, device="cpu").memories[0].bank.features
    assert torch.allclose(features[0], cells.flatten() / cells.norm())


def test_the_context_is_cut_once_and_later_frames_free_what_they_evict():
    path = batch([pose(x=index / 10, yaw=15 * index) for index in range(640)])
    memory = WorldMemMemory(path[:600], latents(600), budget=8)
    bank = memory.memories[0]
    assert (bank.bank.version, len(bank), bank.ids[0], bank.ids[-1]) == (1, 8, 0, 599)
    held = {keyframe.id: weakref.ref(keyframe.tensors["latent"]) for keyframe in bank}
    for index in range(600, 640):
        assert memory.add(path[index : index + 1], latents(1, seed=index))[0].ids == [index]
    gc.collect()
    assert {id for id, latent in held.items() if latent() is None} == set(held) - set(bank.ids)
    assert set(held) - set(bank.ids)
    assert bank[0].tensors["latent"].untyped_storage().nbytes() == latents(1).nbytes
    assert (bank[0].origin, bank[639].origin) == ("observed", "generated")


def test_an_encoder_reads_images_instead_of_latents(tiny_encoder):
    images = latents(2)[:, :, :3].sigmoid()
    memory = WorldMemMemory(batch([pose()] * 2), latents(2), images, encoder=tiny_encoder)
    assert memory.memories[0].bank.features.shape == (2, 32)
    with pytest.raises(InputError, match="both images and an encoder"):
        memory.add([[pose()]], latents(1))


@pytest.mark.parametrize(
    ("poses", "given", "message"),
    [
        (np.zeros((1, 5)), latents(1, 2), r"shape \(T, B, 5\)"),
        (np.zeros((0, 2, 5)), latents(0, 2), r"shape \(T, B, 5\)"),
        (np.zeros((1, 3, 5)), latents(1, 3), "the batch has 2 videos"),
        ([[pose(), pose(yaw=math.nan)]], latents(1, 2), "no NaN"),
        (np.zeros((1, 2, 5)), latents(9, 2), "one frame per pose"),
        (np.zeros((1, 2, 5)), latents(1, 2)[..., :4], r"shape \(1, 2, 16, 8, 12\)"),
        (np.zeros((1, 2, 5)), latents(1, 2) * math.inf, "no NaN or infinity"),
        (np.zeros((1, 2, 5)), torch.cat([latents(1), 0 * latents(1)], 1), "all zero"),
    ],
)
def test_bad_input_leaves_every_video_as_it_was(poses, given, message):
    memory = WorldMemMemory(np.zeros((1, 2, 5)), latents(1, 2))
    with pytest.raises(InputError, match=message):
        memory.add(poses, given)
    assert [each.ids for each in memory.memories] == [[0], [0]]
