import numpy as np
import pytest
from support import camera, random_images

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.measures.revisits import Alignment, find_revisits, retraced

CAMERA = Intrinsics(16, 16, 15.5, 11.5, 32, 24)


def seconds(poses):
    return np.arange(len(poses)) * 10**9


def test_a_frame_is_paired_with_the_nearest_of_the_first_visit_five_seconds_before():
    poses = np.array([camera(x=0.5 * step) for step in (*range(8), *range(6, -1, -1))])
    assert find_revisits(poses, seconds(poses), has_depth=True) == [
        (n, 14 - n) for n in (4, 3, 2, 1, 0)
    ]
    assert retraced(poses) == [(frame, 14 - frame) for frame in range(7)]
    assert retraced(poses[1:]) == []


def test_without_depth_only_the_same_position_counts():
    poses = np.array([camera(x=2 * step) for step in range(6)] + [camera(y=0.2), camera(yaw=9)])
    assert find_revisits(poses, seconds(poses), has_depth=True) == [(0, 6), (0, 7)]
    assert find_revisits(poses, seconds(poses), has_depth=False) == [(0, 7)]


def test_a_camera_that_never_leaves_makes_no_revisits():
    poses = np.array([camera()] * 20)
    assert find_revisits(poses, seconds(poses), has_depth=True) == []


@pytest.mark.parametrize("depth", [None, np.full((24, 32), np.nan, np.float32)])
def test_the_same_pose_compares_whole_images(depth):
    pose, (image,) = camera(5e5, 4e6, yaw=33), random_images(1)
    alignment = Alignment.between(pose, pose, CAMERA, depth, depth)
    assert alignment.mask.all()
    np.testing.assert_array_equal(alignment.apply(image), image)


def test_a_step_aside_shifts_a_wall_and_leaves_out_what_was_hidden():
    wall, (image,) = np.full((24, 32), 2, np.float32), random_images(1)
    with_pillar = wall.copy()
    with_pillar[:, 20:24] = 1
    alignment = Alignment.between(camera(), camera(y=-0.5), CAMERA, with_pillar, wall)
    assert np.flatnonzero(~alignment.mask[0]).tolist() == [16, 17, 18, 19, 28, 29, 30, 31]
    np.testing.assert_array_equal(alignment.apply(image)[:, :28], image[:, 4:])


def test_opposite_views_share_nothing():
    assert not Alignment.between(camera(), camera(yaw=180), CAMERA).mask.any()
