"""Each transfer or wait stalls a GPU, so their number must not grow with the work."""

from collections import Counter
from typing import get_args

import numpy as np
import pytest
from support import camera, random_images

from keepsake_ros import Memory
from keepsake_ros.settings.memory import MainPolicy, RuleName

FEW, MANY = 8, 76


def turn(count, start=0):
    return np.array([camera(x=0.02 * n, yaw=4.7 * n) for n in range(start, start + count)])


def add(memory, count):
    depth = np.random.default_rng(0).uniform(2, 3, (count, 6, 8))
    poses = turn(count, start=memory.bank.next_id)
    memory.update(poses, random_images(count), tensors={"depth": depth})


@pytest.fixture
def new_memory(fake_gpu, tiny_encoder):
    def make(**settings):
        memory = Memory(
            device="cuda", encoder=tiny_encoder, encoder_size=28, precision="float32", **settings
        )
        memory.load_encoder()
        return memory

    return make


def crossings_of(gpu, work, *arguments, **options):
    with gpu.crossings() as found:
        work(*arguments, **options)
    assert found
    assert [crossing for crossing in found if crossing.kind == "solver"] == []
    return found


def assert_no_growth(few, many):
    added = Counter(many) - Counter(few)
    assert len(many) <= len(few), added


@pytest.mark.parametrize("policy", get_args(MainPolicy))
def test_updates_cross_as_often_for_many_frames_as_for_few(fake_gpu, new_memory, policy):
    """The budget grows too, so that more frames are stored."""

    def first_and_second_update(count):
        memory = new_memory(policy=policy, budget=count // 2)
        return [crossings_of(fake_gpu, add, memory, count) for _ in range(2)]

    for few, many in zip(first_and_second_update(FEW), first_and_second_update(MANY), strict=True):
        assert_no_growth(few, many)


def assert_queries_do_not_grow(gpu, query, **options):
    # A first query may also prepare the bank.
    query(turn(FEW), **options)
    few = crossings_of(gpu, query, turn(FEW), **options)
    many = crossings_of(gpu, query, turn(MANY), **options)
    assert_no_growth(few, many)
    assert [crossing for crossing in many if not crossing.on_query_stream] == []


@pytest.fixture
def filled(new_memory):
    memory = new_memory(budget=16)
    add(memory, MANY)
    return memory


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("rule", get_args(RuleName))
def test_queries_cross_as_often_for_many_targets_as_for_few(fake_gpu, filled, rule, joint):
    assert_queries_do_not_grow(fake_gpu, filled.retrieve, k=4, rule=rule, joint=joint)


@pytest.mark.parametrize("joint", [False, True])
def test_renders_cross_as_often_for_many_targets_as_for_few(fake_gpu, filled, joint):
    assert_queries_do_not_grow(fake_gpu, filled.render, joint=joint)


def test_queries_by_image_cross_as_often_for_many_images_as_for_few(fake_gpu, filled):
    few = crossings_of(fake_gpu, filled.retrieve_by_image, random_images(FEW))
    many = crossings_of(fake_gpu, filled.retrieve_by_image, random_images(MANY))
    assert_no_growth(few, many)


def test_snapshots_cross_as_often_for_many_keyframes_as_for_few(fake_gpu, new_memory, tmp_path):
    def save_and_restore(count):
        memory = new_memory(budget=count)
        add(memory, count)
        path = tmp_path / f"{count}.keepsake"
        return [crossings_of(fake_gpu, step, path) for step in (memory.save, memory.restore)]

    for few, many in zip(save_and_restore(FEW), save_and_restore(MANY), strict=True):
        assert_no_growth(few, many)
