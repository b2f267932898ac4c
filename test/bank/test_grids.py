import numpy as np
import pytest
import torch
from support import camera, random_images, random_poses

from keepsake_ros import InputError, Memory
from keepsake_ros.bank.grids import colour_grids_of


def quarters(height, width):
    """Millimetres: 1.5 m at the top left, 40 m at the top right, 3 m and a gap below."""
    return np.kron([[1500, 40000], [3000, 0]], np.ones((height // 2, width // 2), int))


def metres(unknown):
    return np.where(quarters(30, 40), quarters(30, 40) / 1000, unknown)


@pytest.mark.parametrize(
    "depth",
    [
        quarters(480, 640).astype(np.uint16),
        quarters(6, 8).astype(">u2"),
        np.where(quarters(6, 8), quarters(6, 8), 65535).astype(np.uint16),
        quarters(2, 2).astype(np.int32),
        metres(0).astype(np.float16),
        metres(np.nan)[None],
        metres(np.inf)[:, :, None].astype(np.float32),
        metres(-np.inf),
        metres(65535),
        torch.from_numpy(metres(-1)).bfloat16(),
    ],
)
def test_depth_in_any_form_gives_metres_and_is_stored_as_given(depth, device, tmp_path):
    memory = Memory(device=device)
    memory.update([camera(), camera(x=1)], tensors={"depth": [None, depth]})
    memory.save(tmp_path / "saved")
    expected = np.kron([[1.5, 40], [3, np.nan]], np.ones((24, 32)))
    for each in (memory, Memory.load(tmp_path / "saved", device=device)):
        assert each[0].depth_grid is None
        np.testing.assert_allclose(each[1].depth_grid, expected, rtol=1e-6)
        assert each[1].tensors["depth"].shape == depth.shape
        np.testing.assert_array_equal(each[1].tensors["depth"].cpu().tolist(), depth.tolist())


def test_depth_of_which_nothing_is_known_is_no_depth():
    memory = Memory()
    memory.update([camera()], tensors={"depth": np.zeros((1, 4, 4))})
    assert memory[0].depth_grid is None


@pytest.mark.parametrize(
    ("depth", "message"),
    [
        (np.ones((2, 4, 4, 3)), r"depth of frame 0 should have shape \(H, W\)"),
        (np.ones((2, 4)), r"shape \(H, W\)"),
        (np.ones((2, 0, 4)), r"shape \(H, W\)"),
        (np.ones((2, 4, 4), np.uint8), "too narrow"),
        (np.ones((2, 4, 4), bool), "too narrow"),
        (np.ones((1, 4, 4)), "2 poses but 1 entries"),
    ],
)
def test_what_cannot_be_depth_is_refused(depth, message):
    memory = Memory()
    with pytest.raises(InputError, match=message):
        memory.update(random_poses(2), tensors={"depth": depth})
    assert memory.ids == []


def test_a_thumbnail_keeps_the_picture_and_damps_noise():
    picture = random_images(1, height=12, width=16)[0] // 2 + 64
    large = np.kron(picture, np.ones((40, 40, 1), np.uint8))
    noisy = (large + np.random.default_rng(0).normal(0, 9, large.shape)).astype(np.uint8)
    clean, damped, absent = colour_grids_of([*map(torch.from_numpy, (large, noisy)), None])
    np.testing.assert_array_equal(clean, picture)
    assert (damped.astype(float) - picture).std() == pytest.approx(3, abs=0.4)
    assert absent is None


def test_thumbnails_that_came_without_images_are_kept_and_saved(tmp_path):
    thumbnails = random_images(2, height=12, width=16)
    memory = Memory()
    memory.update(random_poses(2), colour_grids=thumbnails)
    memory.save(tmp_path / "saved")
    loaded = Memory.load(tmp_path / "saved")
    np.testing.assert_array_equal([keyframe.colour_grid for keyframe in loaded], thumbnails)
