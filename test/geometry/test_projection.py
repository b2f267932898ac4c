import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import camera, random_poses

from keepsake_ros.geometry.projection import Cameras, cells_of, nearest_surfaces

CPU = torch.device("cpu")
LENS = np.array([300.0, 280, 150, 130, 320, 240])


def cameras_of(poses, origin=(0, 0, 0)):
    poses = np.array(poses)
    return Cameras.of(poses, np.tile(LENS, (len(poses), 1)), np.array(origin), CPU)


@given(seed=st.integers(0, 1000))
def test_projection_agrees_with_the_pinhole_formula_even_in_utm(seed):
    pose, utm = random_poses(1, seed)[0], np.array([500_000, 5_400_000, 300])
    local = np.random.default_rng(seed).uniform((-1, -1, 1), (1, 1, 5), (9, 3))
    points = local @ pose[:3, :3].T + pose[:3, 3]
    pose[:3, 3] += utm
    across, down, depth = cameras_of([pose], utm).project(torch.tensor(points.T).float())[0]
    pixels = torch.stack([across / depth * 320, down / depth * 240], 1) - 0.5
    np.testing.assert_allclose(
        pixels, local[:, :2] / local[:, 2:] * LENS[:2] + LENS[2:4], atol=0.01
    )
    np.testing.assert_allclose(depth, local[:, 2], atol=1e-5)


@given(seed=st.integers(0, 1000))
def test_surface_points_fall_back_into_their_own_cells(seed):
    cameras = cameras_of(random_poses(1, seed))
    depths = torch.tensor(np.random.default_rng(seed).uniform(1, 9, (1, 5, 7))).float()
    cells, back, inside = cells_of(cameras.project(cameras.surface_points(depths)[0]), 5, 7)
    assert cells[0].tolist() == list(range(35))
    assert inside.all()
    np.testing.assert_allclose(back, depths.flatten(1), rtol=1e-5)


@pytest.mark.parametrize(
    ("point", "asked_from", "seen"),
    [
        ((4, 0, 0), 4, True),
        ((4.3, 0, 0), 4, True),
        ((4.4, 0, 0), 4, False),
        ((3.6, 0, 0), 4, False),
        ((4, 0, 0), 2.1, True),
        ((4, 0, 0), 1.9, False),
        ((4, 1.9, 0), 4, True),
        ((4, 2.1, 0), 4, False),
        ((4, -2, -1.4), 4, False),
        ((-4, 0, 0), 4, False),
        ((0, 0, 0), 4, False),
        ((np.nan, 0, 0), 4, False),
    ],
)
def test_a_camera_sees_what_is_in_view_on_its_surface_and_near_enough(point, asked_from, seen):
    wall = torch.full((1, 6, 8), 4.0)
    wall[0, -1, -1] = torch.nan
    points, ranges = torch.tensor([point]).float().T, torch.tensor([asked_from])
    assert cameras_of([camera()]).see(wall, points, ranges).tolist() == [[seen]]


def test_a_z_buffer_keeps_the_nearest_point_in_front():
    points = [(0.5, 0.5, 2), (1, 1, 4), (4, 4, 5), (-1, -1, -1), (9, 0, 1), (np.nan,) * 3]
    nearness = nearest_surfaces(torch.tensor(points).T[None, None], 2, 2)
    np.testing.assert_allclose(nearness, [[[0.5, 0], [0, 0.2]]])
