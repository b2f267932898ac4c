import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import camera, random_poses
from transforms3d.euler import euler2mat

from keepsake_ros import Memory

NARROW, WIDE = (1500, 1500, 320, 240), (200, 200, 320, 240)


def memory_of(poses, intrinsics=None, **settings):
    memory = Memory(**settings)
    memory.update(poses, intrinsics=intrinsics)
    return memory


@given(seed=st.integers(0, 1000))
def test_a_keyframe_is_the_perfect_match_for_its_own_pose(seed):
    poses = random_poses(12, seed)
    hits = memory_of(poses).retrieve(poses, k=2)
    assert hits.ids[:, 0].tolist() == list(range(12))
    np.testing.assert_allclose(hits.scores[:, 0], 1, atol=1e-6)
    assert ((hits.scores[:, 1] >= 0) & (hits.scores[:, 1] < 1)).all()


@given(seed=st.integers(0, 1000))
def test_moving_the_whole_world_changes_nothing(seed):
    stored, targets, world = np.split(random_poses(21, seed, spread=0.5), [15, 20])
    moved = memory_of(world @ stored).retrieve(world @ targets, k=3)
    plain = memory_of(stored).retrieve(targets, k=3)
    np.testing.assert_array_equal(moved.ids, plain.ids)
    np.testing.assert_allclose(moved.scores, plain.scores, atol=1e-6)


def test_both_cameras_intrinsics_count():
    memory = memory_of([camera(), camera()], [NARROW, WIDE])
    assert memory.retrieve(camera(yaw=40), k=2, intrinsics=NARROW).ids.tolist() == [[1, -1]]
    scores = [
        memory.retrieve(camera(), intrinsics=WIDE, exclude=[id]).scores[0, 0] for id in (0, 1)
    ]
    assert scores == pytest.approx([1, (200 / 1500) ** 2], abs=0.04)


def test_an_off_centre_principal_point_shifts_the_view():
    sees_left = (300, 300, 620, 240, 640, 480)
    hits = memory_of(camera(), sees_left).retrieve(
        [camera(yaw=40), camera(yaw=-40)], intrinsics=NARROW
    )
    assert hits.found.tolist() == [[True], [False]]


def test_roll_counts():
    roll = np.eye(4)
    roll[:3, :3] = euler2mat(0, 0, np.pi / 2)
    memory = memory_of([camera(), camera() @ roll], (500, 500, 400, 100))
    assert memory.retrieve(camera() @ roll, k=2).ids.tolist() == [[1, 0]]
    crossed = memory.retrieve(camera() @ roll, exclude=[1]).scores[0, 0]
    assert crossed == pytest.approx(0.25 * np.exp(-np.pi / 4), abs=0.02)


def test_a_near_view_beats_a_far_one_that_sees_as_much_and_range_ends():
    poses = [camera(x=-1.5), camera(x=-0.5), camera(x=-8), camera(x=-60)]
    assert memory_of(poses).retrieve(camera(), k=4).ids.tolist() == [[1, 0, -1, -1]]
    assert memory_of(poses, max_range=10).retrieve(camera(), k=4).ids.tolist() == [[1, 0, 2, -1]]


def test_scene_depth_sets_the_scale():
    beside = camera(y=12)
    assert not memory_of(beside).retrieve(camera()).found.any()
    assert memory_of(beside, scene_depth=30).retrieve(camera()).scores[0, 0] > 0.3
