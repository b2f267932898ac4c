"""A keyframe is found only if it sees the target's place, and the best of several wins."""

from dataclasses import replace

import numpy as np
import pytest
from retrieval import rooms
from support import camera, features_along

from keepsake_ros import Memory


def memory_of(poses, with_depth, **more):
    memory = Memory(policy="unbounded")
    tensors = {"depth": rooms.cast(poses)[0]} if with_depth else None
    features = rooms.features_of(poses)
    memory.update(poses, features=features, intrinsics=rooms.INTRINSICS, tensors=tensors, **more)
    return memory


@pytest.mark.parametrize(
    ("room_count", "kept", "with_depth", "least_right", "most_wrong"),
    [
        (1, 32, True, 0.98, 0),
        (1, 32, False, 0.98, 0),
        (100, 32, True, 0.03, 0.05),
        (100, 32, False, 0.03, 0.15),
        (100, 1024, True, 0.85, 0.01),
        (100, 1024, False, 0.65, 0.1),
    ],
)
@pytest.mark.slow
def test_answers_come_from_the_targets_own_room(
    room_count, kept, with_depth, least_right, most_wrong
):
    random = np.random.default_rng(7)
    tour = rooms.tour(range(room_count), 40, random)
    memory = memory_of(tour[np.sort(random.choice(len(tour), kept, replace=False))], with_depth)
    right, wrong = rooms.shares(
        memory, rooms.scattered(random.integers(0, room_count, 500), random)
    )
    assert right >= least_right
    assert wrong <= most_wrong


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("target", [camera(4.5, 2.5, 1.3), camera(3, 2.5, 1.3, yaw=20)])
def test_a_room_behind_a_thin_wall_is_not_seen_from_either_side(target, joint):
    memory = memory_of(rooms.tour([1], 32, np.random.default_rng(0)), with_depth=True)
    hits = memory.retrieve(target, k=4, joint=joint)
    assert not hits.found.any()
    assert hits.coverage.tolist() == [0]


def test_a_dense_bank_still_finds_the_one_keyframe_that_looks_the_right_way():
    crowd = [camera(2 + step / 500, 1, 1.3, yaw=-60) for step in range(200)]
    memory = memory_of(np.array([camera(0.8, 0.4, 1.3, yaw=30), *crowd]), with_depth=True)
    assert memory.retrieve(camera(2, 1, 1.3, yaw=45), k=2).ids.tolist() == [[0, -1]]


def test_a_thinned_street_is_still_answered_along_its_length():
    street = np.array([camera(x=step / 2, yaw=10 * np.sin(step / 90)) for step in range(1000)])
    memory = Memory(policy="uniform")
    memory.update(street, features=features_along(street, 20))
    assert memory.retrieve(street[::10]).found.mean() > 0.9
    assert not memory.retrieve(camera(y=200)).found.any()


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("trust", [0.9, 0.1])
def test_a_trusted_keyframe_beats_a_closer_one_with_a_passer_by(trust, joint):
    poses = np.array([camera(2, 2.7, 1.3, yaw=-8), camera(2, 2.5, 1.3)])
    depths = rooms.cast(poses)[0]
    depths[1, :, 4:28] = 1
    memory = Memory(policy="unbounded")
    memory.update(poses, intrinsics=rooms.INTRINSICS, tensors={"depth": depths})
    assert memory.retrieve(poses[1], joint=joint).ids.tolist() == [[1]]
    memory.bank = replace(memory.bank, trust=np.array([1, trust]))
    hits = memory.retrieve(poses[1], joint=joint)
    assert hits.ids.tolist() == [[0]]
    assert hits.coverage[0] > 0.85


@pytest.mark.parametrize("joint", [False, True])
def test_an_observed_keyframe_beats_many_later_copies_with_wrong_depth(joint):
    poses = np.array([camera(2, 2.6, 1.3), *[camera(2, 2.5, 1.3)] * 120])
    depths = rooms.cast(poses)[0]
    depths[1:] *= np.random.default_rng(0).uniform(0.92, 1.08, (120, 1, 1))
    memory = Memory(policy="unbounded")
    memory.update(
        poses,
        intrinsics=rooms.INTRINSICS,
        tensors={"depth": depths},
        origin=["observed"] + ["generated"] * 120,
    )
    assert memory.retrieve(poses[1], joint=joint).ids.tolist() == [[0]]
