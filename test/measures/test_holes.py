import numpy as np
import pytest

from keepsake_ros.measures.holes import Views, context_holes, context_windows, holes

HEIGHT, WIDTH = 30, 40


def facing_a_wall(*positions, wall=2.0, far=0.0):
    """Cameras at (x, z) that look along z. From z = 0, each sees 4 m by 3 m of the wall."""
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, (0, 2), 3] = np.reshape(positions, (-1, 2))
    depths = np.tile(wall - poses[:, 2, 3, None, None], (1, HEIGHT, WIDTH)).astype(np.float32)
    poses[:, :3, 3] += far
    camera = (20, 20, (WIDTH - 1) / 2, (HEIGHT - 1) / 2, WIDTH, HEIGHT)
    return Views(poses, np.tile(camera, (len(positions), 1)), depths)


@pytest.mark.parametrize("far", [0, 5e6])
def test_holes_are_the_part_of_the_wall_that_no_keyframe_has_in_view(far):
    frame = facing_a_wall((0, 0), far=far)
    assert holes(frame, frame) == 0
    assert holes(frame, facing_a_wall((1, 0), far=far)) == 0.25
    assert holes(frame, facing_a_wall(*[(3, 0)] * 9, (-3, 0), far=far)) == 0.5
    assert holes(frame, facing_a_wall(far=far)) == 1


def test_a_keyframe_must_agree_in_depth_to_eight_percent():
    frame = facing_a_wall((0, 0))
    assert holes(frame, facing_a_wall((0, 0), wall=2.15)) == 0
    assert holes(frame, facing_a_wall((0, 0), wall=2.2)) == 1
    assert holes(frame, facing_a_wall((0, 0), wall=np.nan)) == 1


def test_a_keyframe_may_be_at_most_twice_as_far():
    frame = facing_a_wall((0, 0))
    assert holes(frame, facing_a_wall((0, -1.9))) == 0
    # From 5 m, only the points that are over 2.65 m from the frame are near enough.
    across, down = np.meshgrid(np.arange(-1.95, 2, 0.1), np.arange(-1.45, 1.5, 0.1))
    aside = across**2 + down**2
    assert holes(frame, facing_a_wall((0, -3))) == np.mean(aside + 25 > 4 * (aside + 4))


def test_pixels_without_depth_do_not_count():
    frames = facing_a_wall((0, 0), *[(10, 0)] * 9)
    frames.depths[1:] = np.nan
    frames.depths[9, :10] = 2
    assert holes(frames, facing_a_wall((0, 0))) == 0.25
    assert np.isnan(holes(frames.at([1]), frames))


def test_context_holes_count_only_the_set_that_each_window_got():
    here, there = facing_a_wall((0, 0)), facing_a_wall((10, 0), (10, 0), (10, 0))
    assert context_holes([(here, here), (there, here)]) == 0.75
    windows = context_windows(np.array([7, 8, 9.4, 9.5, 20]))
    assert [rows.tolist() for rows in windows] == [[0, 1, 2], [3], [4]]
