"""Observed and generated frames in one memory."""

import gc
import math
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import camera, random_images, random_poses

from keepsake_ros import InputError, Memory
from keepsake_ros.policies import POLICIES

BOUNDED = [name for name in POLICIES if name != "unbounded"]


def add(memory, count, seed, origin):
    features = np.random.default_rng(seed).normal(size=(count, 8))
    return memory.update(random_poses(count, seed, spread=20), features=features, origin=origin)


def observed(memory):
    return [keyframe.id for keyframe in memory if keyframe.origin == "observed"]


@pytest.mark.parametrize("policy", BOUNDED)
@given(
    budget=st.integers(1, 9),
    share=st.sampled_from([0.3, 0.5, 1]),
    updates=st.lists(st.lists(st.booleans(), min_size=1, max_size=14), min_size=1, max_size=5),
)
def test_observed_frames_keep_their_share(policy, budget, share, updates):
    memory, seen = Memory(budget=budget, policy=policy, observed_share=share), 0
    for seed, flags in enumerate(updates):
        add(memory, len(flags), seed, ["observed" if real else "generated" for real in flags])
        seen += sum(flags)
        assert len(memory) <= budget
        assert len(observed(memory)) >= min(seen, math.ceil(share * budget))


@pytest.mark.parametrize("policy", BOUNDED)
def test_a_flood_of_generated_frames_leaves_half_the_budget_observed(policy, device):
    memory = Memory(policy=policy, device=device)
    add(memory, 32, 0, "observed")
    for seed in range(1, 6):
        change = add(memory, 76, seed, "generated")
    assert len(observed(memory)) >= 16
    assert change.ids[-1] in memory


def test_without_a_share_generated_frames_take_everything():
    memory = Memory(policy="fifo", observed_share=0)
    add(memory, 32, 0, "observed")
    add(memory, 76, 1, "generated")
    assert observed(memory) == []


@pytest.mark.parametrize("rule", ["frustum", "memcam", "worldmem"])
def test_a_query_can_ask_for_either_origin(rule):
    memory = Memory()
    memory.update([camera(yaw=20), camera()], origin=["observed", "generated"])
    for origin, ids in [(None, [1, 0]), ("observed", [0, -1]), ("generated", [1, -1])]:
        assert memory.retrieve(camera(), 2, rule, origin=origin).ids.tolist() == [ids]
    assert not memory.retrieve(camera(), rule=rule, origin="observed", exclude=[0]).found.any()
    with pytest.raises(InputError, match="origin should be"):
        memory.retrieve(camera(), origin="real")


def test_only_generated_frames_have_a_generation():
    memory = Memory()
    origins = ["observed", "generated", "generated"]
    memory.update(random_poses(3), origin=origins, generations=[5, 0, 3])
    assert [keyframe.generation for keyframe in memory] == [0, 1, 3]
    with pytest.raises(InputError, match="generations should be from 0"):
        memory.update(random_poses(1), origin="generated", generations=[-1])


@pytest.mark.parametrize("policy", BOUNDED)
def test_a_branch_is_bounded_and_leaves_its_parent_as_it_was(policy):
    memory, twin = Memory(budget=8, policy=policy), Memory(budget=8, policy=policy)
    for each in (memory, twin):
        add(each, 20, 0, "observed")
    with memory.branch(budget=5) as branch:
        assert len(branch) == 5
        assert set(branch.ids) <= set(memory.ids)
        assert branch.instance != memory.instance
        change = add(branch, 30, 1, "generated")
        assert len(branch) == 5
        assert branch.retrieve(branch[change.ids[-1]].pose).ids[0, 0] == change.ids[-1]
    assert add(memory, 9, 2, "observed") == add(twin, 9, 2, "observed")
    assert memory.ids == twin.ids


def test_a_discarded_branch_frees_its_frames_and_takes_no_more(tiny_encoder):
    memory = Memory(encoder=tiny_encoder)
    branch = memory.branch()
    branch.update(random_poses(2), random_images(2), origin="generated")
    assert branch.encoder is memory.encoder
    image = weakref.ref(branch[0].image)
    branch.discard()
    gc.collect()
    assert image() is None
    with pytest.raises(InputError, match="discarded"):
        branch.update(random_poses(1))
