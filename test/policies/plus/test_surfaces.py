"""With depth, the policy covers the surfaces that were seen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from retrieval import rooms
from support import camera

from keepsake_ros import Memory
from keepsake_ros.measures.holes import Views, holes
from keepsake_ros.policies.plus.surfaces import SurfacePoints

FRAME_NS = 10**8


def toured(room_numbers, frames=60, seed=0):
    poses = rooms.tour(room_numbers, frames, np.random.default_rng(seed))
    return Views(poses, np.tile(rooms.INTRINSICS, (len(poses), 1)), rooms.cast(poses)[0])


def offer(memory, views, with_depth=lambda row: True, rows=None, poses=None):
    features = rooms.features_of(views.poses)
    poses = views.poses if poses is None else poses
    rows = np.arange(len(poses)) if rows is None else rows
    for chunk in np.split(rows, range(4, len(rows), 4)):
        memory.update(
            poses[chunk],
            features=features[chunk],
            intrinsics=rooms.INTRINSICS,
            stamps=(chunk + 1) * FRAME_NS,
            tensors={"depth": [views.depths[row] if with_depth(row) else None for row in chunk]},
        )
    return memory


def points_of(memory):
    return memory.bank.policy_state.demand.whole().oldest_first().points


@pytest.fixture(scope="module")
def views():
    return toured([0, 1, 2], frames=80)


@pytest.mark.parametrize("shift", [0, 5e6])
def test_depth_leaves_fewer_holes_than_appearance_alone(views, device, shift):
    poses = views.poses.copy()
    poses[:, :2, 3] += shift
    with_depth = offer(Memory(budget=18, device=device), views, poses=poses)
    without = offer(Memory(budget=18), views, lambda row: False)
    assert holes(views, views.at(with_depth.ids)) < 0.75 * holes(views, views.at(without.ids))


def test_a_stretch_without_depth_keeps_its_share():
    views = toured([0, 1, 2, 3])
    memory = offer(Memory(budget=25), views, lambda row: row < 120)
    assert 9 <= sum(id >= 120 for id in memory.ids[:-1]) <= 15


def test_the_points_stay_bounded_keep_their_weight_and_lie_on_the_walls(views):
    points = points_of(offer(Memory(), views))
    assert 2000 < len(points) <= 3072
    # The first frame counts once, and each later one for three frames of 1/30 s.
    assert points.weights.sum() == pytest.approx(1 + 3 * (len(views.poses) - 1))
    size = np.array([rooms.SIDE, rooms.SIDE, rooms.HEIGHT])
    to_a_wall = np.abs((points.positions + size / 2) % size - size / 2).min(1)
    assert to_a_wall.max() < 0.15


@given(seed=st.integers(0, 1000), most=st.integers(10, 200))
def test_thinning_keeps_the_total_weight_and_invents_no_point(seed, most):
    random = np.random.default_rng(seed)
    numbers = np.arange(300)
    points = SurfacePoints(
        random.normal(size=(300, 3)), np.ones(300, "f4"), numbers, random.random(300) + 0.1, numbers
    )
    total = points.weights.sum()
    thinned = points.thinned(most, random.random((5, 300)) < 0.3, seed)
    assert len(thinned) <= most
    assert thinned.weights.sum() == pytest.approx(total)
    assert points.weights.sum() == total
    np.testing.assert_array_equal(thinned.positions, points.positions[thinned.stamps])


def test_the_points_follow_a_loop_closure(views):
    drift = camera(x=0.8, yaw=25) @ np.linalg.inv(camera())
    memory = offer(Memory(), views, poses=drift @ views.poses)
    before = points_of(memory).positions
    memory.correct((np.arange(len(views.poses)) + 1) * FRAME_NS, views.poses)
    expected = (before - drift[:3, 3]) @ drift[:3, :3]
    np.testing.assert_allclose(points_of(memory).positions, expected, atol=1e-6)


@pytest.mark.parametrize("budget", [16, 100])
def test_a_loaded_memory_goes_on_as_the_saved_one_does(views, tmp_path, budget):
    memory = offer(Memory(budget=budget), views, rows=np.arange(160))
    memory.save(tmp_path / "map.keepsake")
    loaded = Memory.load(tmp_path / "map.keepsake")
    assert points_of(loaded).weights.tolist() == points_of(memory).weights.tolist()
    for each in (memory, loaded):
        offer(each, views, rows=np.arange(160, 240))
    assert loaded.ids == memory.ids


def test_forgetting_a_time_forgets_its_surfaces(views):
    memory = offer(Memory(), views)
    memory.forget_between(81 * FRAME_NS, 160 * FRAME_NS)
    x = points_of(memory).positions[:, 0]
    assert not ((x > 5.2) & (x < 9.8)).any()
    assert (x < 4.8).any()
    assert (x > 10.2).any()
