"""One latent stands for several frames."""

import numpy as np
import pytest
import torch
from support import camera, random_images, random_poses

from keepsake_ros import InputError, Memory
from keepsake_ros.policies import POLICIES


def video(count, latents):
    """Frame i has the stamp and the depth i + 1, and latent j is full of j."""
    numbers = np.arange(count) + 1
    return {
        "poses": random_poses(count),
        "images": random_images(count, height=4, width=4),
        "features": np.random.default_rng(0).normal(size=(count, 5)),
        "stamps": numbers,
        "tensors": {
            "latent": torch.arange(latents)[:, None].expand(-1, 6).bfloat16(),
            "depth": np.ones((count, 2, 2)) * numbers[:, None, None],
        },
    }


def assert_whole(memory, given, blocks):
    assert len(memory)
    for keyframe in memory:
        frames = list(blocks[keyframe.id])
        assert keyframe.tensors["latent"].tolist() == [keyframe.id] * 6
        assert [frame.stamp_ns - 1 for frame in keyframe.block] == frames
        assert [float(frame.tensors["depth"][0, 0]) - 1 for frame in keyframe.block] == frames
        for frame, index in zip(keyframe.block, frames, strict=True):
            np.testing.assert_array_equal(frame.image.cpu(), given["images"][index])
            np.testing.assert_allclose(frame.pose, given["poses"][index], atol=1e-9)


FOURS = np.arange(76).reshape(19, 4)


@pytest.mark.parametrize("policy", POLICIES)
def test_blocks_stay_whole_under_every_policy_and_a_lower_budget(policy):
    given = video(76, 19)
    memory = Memory(policy=policy, budget=6)
    assert memory.update(**given).ids == list(range(19))
    assert len(memory) == (19 if policy == "unbounded" else 6)
    assert_whole(memory, given, FOURS)
    memory.set_budget(3)
    assert_whole(memory, given, FOURS)


@pytest.mark.parametrize(
    ("count", "block_size", "blocks"),
    [
        (13, None, [[0], [1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]),
        (9, None, [[0], [1, 2, 3, 4], [5, 6, 7, 8]]),
        (17, None, [[0], range(1, 9), range(9, 17)]),
        (9, 3, [[0, 1, 2], [3, 4, 5], [6, 7, 8]]),
        (1, 4, [[0]]),
    ],
)
def test_layouts_survive_a_snapshot(count, block_size, blocks, device, tmp_path):
    given = video(count, len(blocks))
    memory = Memory(device=device)
    memory.update(**given, block_size=block_size)
    memory.save(tmp_path / "saved")
    for each in (memory, Memory.load(tmp_path / "saved", device=device)):
        assert each.ids == list(range(len(blocks)))
        assert_whole(each, given, blocks)
        hits = each.retrieve(given["poses"][[block[-1] for block in blocks]])
        assert hits.ids[:, 0].tolist() == each.ids


def test_features_may_be_given_for_each_block():
    given = video(9, 3)
    by_frame, by_block = Memory(), Memory()
    by_frame.update(**given)
    by_block.update(**given | {"features": given["features"][[0, 4, 8]]})
    torch.testing.assert_close(by_frame.bank.features, by_block.bank.features)


def test_only_a_blocks_last_image_is_encoded(tiny_encoder):
    given = video(8, 2) | {"features": None}
    blocks, singles = (Memory(encoder=tiny_encoder, precision="float32") for _ in range(2))
    blocks.update(**given)
    singles.update(given["poses"][3::4], given["images"][3::4])
    torch.testing.assert_close(blocks.bank.features, singles.bank.features)


def test_a_tensor_that_only_one_frame_has_is_the_blocks():
    memory = Memory()
    memory.update(random_poses(4), tensors={"latent": [np.ones(2), None, None, None]}, block_size=4)
    assert [list(frame.tensors) for frame in memory[0].block] == [[], [], [], ["latent"]]


def test_edits_take_blocks_whole():
    given = video(76, 19)
    memory = Memory()
    memory.update(**given)
    assert memory.forget_between(5, 5).evicted == [1]
    given["poses"] = camera(3, 2, 1, yaw=40) @ given["poses"]
    memory.correct(given["stamps"], given["poses"])
    assert_whole(memory, given, FOURS)


def test_the_byte_budget_counts_every_frame_of_a_block():
    memory = Memory(encoder="none", budget_mb=0.3)
    memory.update(random_poses(16), random_images(16, height=100, width=100), block_size=4)
    assert [keyframe.nbytes for keyframe in memory] == [120_000] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tensors": {"latent": np.ones((38, 2))}}, "76 poses but 38 entries.*block_size"),
        ({"tensors": {"depth": np.ones((19, 2, 2))}}, "76 poses but 19 entries"),
        ({"block_size": 6}, "76 frames do not make blocks of 6"),
        ({"block_size": 0}, "block_size should be an integer"),
        ({"block_size": 2.0}, "block_size should be an integer"),
    ],
)
def test_counts_that_make_no_blocks_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Memory().update(random_poses(76), **arguments)
