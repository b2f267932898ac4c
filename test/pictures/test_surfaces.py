import numpy as np
import pytest
from support import camera, random_images, random_poses

from keepsake_ros import Memory
from keepsake_ros.pictures.frusta import frustum_length
from keepsake_ros.pictures.surfaces import MOST_POINTS, SurfaceCloud


def test_each_known_depth_becomes_a_point_on_its_pixels_ray_with_its_colour():
    (pose,), (image,) = random_poses(1), random_images(1)
    millimetres = np.random.default_rng(0).integers(500, 5000, (24, 32)).astype(np.uint16)
    millimetres[3], millimetres[:, 5] = 0, 65535
    memory = Memory(encoder="none")
    memory.update([pose], [image], intrinsics=(30, 28, 14, 13), tensors={"depth": [millimetres]})
    memory.update([camera(x=50)], [image])
    points = SurfaceCloud().of(list(memory))

    v, u = np.nonzero((millimetres > 0) & (millimetres < 65535))
    z = millimetres[v, u] / 1000
    expected = pose @ [(u - 14) / 30 * z, (v - 13) / 28 * z, z, np.ones_like(z)]
    np.testing.assert_allclose([points["x"], points["y"], points["z"]], expected[:3], atol=1e-4)
    blue_green_red = points["rgb"].copy().view(np.uint8).reshape(-1, 4)[:, :3]
    np.testing.assert_array_equal(blue_green_red[:, ::-1], image[v, u])


def test_a_large_bank_is_thinned_evenly():
    memory = Memory(encoder="none", policy="fifo", budget=60)
    poses = [camera(x=10 * index) for index in range(60)]
    memory.update(poses, tensors={"depth": np.ones((60, 120, 160), np.float32)})
    points = SurfaceCloud().of(list(memory))
    assert MOST_POINTS / 2 < len(points) <= MOST_POINTS
    walls, counts = np.unique(points["x"].round(2), return_counts=True)
    assert walls.tolist() == [10 * index + 1 for index in range(60)]
    assert len(set(counts)) == 1


@pytest.mark.parametrize(
    ("extent", "scene_depth", "length"), [(0, 0, 0.2), (15, 0, 0.2), (1000, 0, 12.8), (5, 30, 3)]
)
def test_frusta_stay_visible_at_any_scale(extent, scene_depth, length):
    poses = np.array([camera(), camera(y=extent)])
    assert frustum_length(poses, scene_depth) == pytest.approx(length)
