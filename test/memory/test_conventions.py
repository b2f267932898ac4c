import numpy as np
import pytest
import torch
from support import camera, contents, random_images

from keepsake_ros import Conventions, InputError, Memory

EVERYTHING = Conventions(
    axes="opengl",
    world_to_camera=True,
    normalised_intrinsics=True,
    channels_first=True,
    image_range=(-1, 1),
)
POSES = np.array([camera(x=0.1 * n, y=1, yaw=12 * n, pitch=5) for n in range(8)])
IMAGES = random_images(8)
NORMALISED = [[0.75, 0, 0.5], [0, 1.25, 0.25], [0, 0, 1]]
IN_PIXELS = (24, 30, 16, 6)


def their_poses(poses):
    return np.linalg.inv(poses * [1, -1, -1, 1])


def their_images(images):
    return torch.as_tensor(images).permute(0, 3, 1, 2) / 127.5 - 1


@pytest.fixture
def pair(device):
    """The same frames in the default conventions, and in all the others."""
    ours = Memory(encoder="none", device=device, recent_frames=1)
    theirs = Memory(ours.settings, conventions=EVERYTHING)
    rest = {"stamps": range(1, 9), "block_size": 2, "tensors": {"depth": np.full((8, 3, 4), 2.0)}}
    ours.update(POSES, IMAGES, intrinsics=IN_PIXELS, **rest)
    theirs.update(their_poses(POSES), their_images(IMAGES), intrinsics=NORMALISED, **rest)
    return ours, theirs


def test_an_opengl_camera_looks_along_minus_z_with_y_up():
    memory = Memory(conventions=Conventions(axes="opengl"))
    memory.update(np.eye(4))
    _, down, forward = memory.bank[0].pose[:3, :3].T
    assert (down.tolist(), forward.tolist()) == ([0, -1, 0], [0, 0, -1])


def test_the_bank_is_the_same_in_any_conventions(pair):
    for ours, theirs in zip(*(memory.bank.keyframes for memory in pair), strict=True):
        np.testing.assert_allclose(theirs.pose, ours.pose, atol=1e-12)
        assert theirs.intrinsics == pytest.approx(ours.intrinsics)
        assert torch.equal(theirs.image, ours.image)


def test_keyframes_come_back_as_they_were_given(pair):
    _, memory = pair
    hit = memory.retrieve(their_poses(POSES[7]), intrinsics=NORMALISED).keyframe(0)
    drawn = memory.render(their_poses(POSES[7]), k=1).hits.keyframe(0)
    for keyframe in (memory[3], list(memory)[3], memory.recent[0], memory.branch()[3], hit, drawn):
        for frame, index in zip(keyframe.block, (6, 7), strict=True):
            np.testing.assert_allclose(frame.pose, their_poses(POSES[index]), atol=1e-12)
            assert frame.intrinsics == pytest.approx((0.75, 1.25, 0.5, 0.25, 32, 24))
            torch.testing.assert_close(frame.image.cpu(), their_images(IMAGES)[index])


@pytest.mark.parametrize(
    ("in_pixels", "normalised"),
    [
        ((*IN_PIXELS, 32, 24), NORMALISED),
        ((48, 60, 32, 12, 64, 48), (0.75, 1.25, 0.5, 0.25, 64, 48)),
    ],
)
def test_renders_come_back_in_the_callers_form(pair, in_pixels, normalised):
    targets = np.array([camera(x=0.3, y=1, yaw=31), camera(yaw=-20)])
    ours = pair[0].render(targets, in_pixels)
    theirs = pair[1].render(their_poses(targets), normalised)
    assert 0.2 < ours.mask.float().mean() < 1
    assert torch.equal(theirs.mask, ours.mask)
    torch.testing.assert_close(
        theirs.images.cpu(), their_images(ours.images.cpu()), atol=0.01, rtol=0
    )


def test_a_corrected_trajectory_is_in_the_callers_form_too(pair):
    _, memory = pair
    assert not memory.correct(range(1, 9), their_poses(POSES)).changed
    tracked = their_poses(camera(5, 1, yaw=30) @ POSES)
    mount = camera(0.2, 0.1, pitch=10)
    memory.correct(range(1, 9), tracked, mount)
    expected = np.linalg.inv(np.linalg.inv(tracked[7]) @ mount)
    np.testing.assert_allclose(memory[3].pose, expected, atol=1e-9)


def test_load_takes_the_saved_conventions_and_restore_keeps_its_own(pair, tmp_path):
    ours, theirs = pair
    theirs.save(tmp_path / "saved")
    assert contents(Memory.load(tmp_path / "saved")) == contents(theirs)
    ours.restore(tmp_path / "saved")
    for memory in (ours, Memory.load(tmp_path / "saved", conventions=Conventions())):
        np.testing.assert_allclose(memory[3].pose, POSES[7], atol=1e-12)


def test_a_decoders_overshoot_is_clipped():
    memory = Memory(encoder="none", conventions=Conventions(image_range=(0, 1)))
    memory.update(camera(), [np.array([[[-0.1, 0.2, 1.1]]])])
    assert memory.bank[0].image.tolist() == [[[0, 51, 255]]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": IMAGES[:1]}, r"state float RGB images of shape \(3, H, W\)"),
        ({"images": torch.full((1, 3, 4, 4), 200.0)}, "from -1 to 1, but these go from 200"),
        ({"images": torch.full((1, 3, 4, 4), torch.nan)}, "these go from nan"),
        ({"images": torch.zeros(3, 4, 4)}, "a batch or a list"),
        ({"intrinsics": IN_PIXELS}, "state normalised intrinsics"),
        ({"intrinsics": np.transpose(NORMALISED)}, "state normalised intrinsics"),
    ],
)
def test_input_in_another_form_than_stated_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Memory(encoder="none", conventions=EVERYTHING).update(camera(), **arguments)


@pytest.mark.parametrize(
    "values", [{"axes": "opencv"}, {"world_to_camera": "no"}, {"image_range": (1, 0)}]
)
def test_unknown_conventions_are_refused(values):
    with pytest.raises(InputError, match=next(iter(values))):
        Conventions(**values)
