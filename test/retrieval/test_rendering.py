import math

import numpy as np
import pytest
import torch
from retrieval import rooms
from support import camera, random_images

from keepsake_ros import InputError, Memory
from keepsake_ros.retrieval.rendering import render

LENS = (100.0, 100.0, 63.5, 47.5, 128, 96)
# Wide enough that surfaces are found at half its resolution.
LARGE_LENS = (300.0, 300.0, 199.5, 111.5, 400, 224)
HOME = camera(1.5, 2.5, 1.3)
RED, BLUE = (255, 0, 0), (0, 0, 255)


def photograph(pose, lens=LENS):
    """The image and the depth of a room with wavy wallpaper."""
    depths, points = rooms.cast(pose[None], lens[5], lens[4], lens)
    waves = points[0] @ np.array([[9, 2, 5], [4, 11, 6], [5, 3, 10]])
    return (127.5 + 100 * np.sin(waves)).round().astype(np.uint8), depths[0]


def flat(colour):
    return np.full((96, 128, 3), colour, np.uint8)


def memory_of(poses, images, depths, lens=LENS, device="cpu", **more):
    memory = Memory(policy="unbounded", encoder="none", device=device)
    memory.update(poses, images, intrinsics=lens, tensors={"depth": depths}, **more)
    return memory


def drawn(memory, pose, **options):
    rendered = memory.render(pose, **options)
    return (part[0].numpy(force=True) for part in (rendered.images, rendered.mask, rendered.depth))


def error(image, truth, mask):
    return np.abs(image.astype(float) - truth)[mask].mean()


@pytest.mark.parametrize("lens", [LENS, LARGE_LENS])
@pytest.mark.parametrize("with_depth", [False, True])
def test_a_keyframes_own_pose_gives_its_image_exactly(device, lens, with_depth):
    noise, depth = random_images(1, 0, lens[5], lens[4])[0], photograph(HOME, lens)[1]
    depth[:40] = 0
    memory = memory_of(HOME, [noise], [depth if with_depth else None], lens, device)
    image, mask, _ = drawn(memory, HOME)
    assert mask.all()
    np.testing.assert_array_equal(image, noise)


def test_without_depth_a_rotation_is_right_and_travel_is_not_guessed():
    memory = memory_of(HOME, [photograph(HOME)[0]], [None])
    turned = camera(1.5, 2.5, 1.3, yaw=20, pitch=8)
    image, mask, depth = drawn(memory, turned)
    assert 0.5 < mask.mean() < 0.65
    assert error(image, photograph(turned)[0], mask) < 1
    assert not image[~mask].any()
    assert not depth.any()
    moved = camera(1.5, 3, 1.3)
    assert not memory.render(moved).mask.any()
    anyway = render(
        list(memory), moved[None], np.array([LENS]), memory.device, guess_within=math.inf
    )
    assert anyway.mask.float().mean() == pytest.approx(1 - 25 / 128, abs=0.01)


@pytest.mark.parametrize("lens", [LENS, LARGE_LENS])
@pytest.mark.parametrize("utm", [0, 5_400_000])
def test_several_keyframes_make_one_seamless_view_with_its_depth(device, lens, utm):
    poses = np.array([camera(1, y, 1.3, yaw) for y, yaw in ((2.2, -25), (2.9, 22), (2.4, 48))])
    target = camera(1.6, 2.5, 1.4, yaw=10)
    images, depths = zip(*(photograph(pose, lens) for pose in poses), strict=True)
    true_image, true_depth = photograph(target, lens)
    poses[:, 1, 3] += utm
    target[1, 3] += utm
    image, mask, depth = drawn(memory_of(poses, images, depths, lens, device), target)
    # No keyframe sees quite as high as the target.
    assert mask[2:].all()
    assert error(image, true_image, mask) < 2
    assert np.quantile(np.abs(depth / true_depth - 1), 0.99) < 0.01


@pytest.mark.parametrize("forward", [0.4, 3])
def test_neither_gaps_in_depth_nor_coming_closer_leave_cracks(forward):
    image, depth = photograph(HOME)
    millimetres = (1000 * depth).astype(np.uint16)
    millimetres[np.random.default_rng(0).random(depth.shape) < 0.35] = 0
    millimetres[:, 60:63] = 65535
    target = camera(1.5 + forward, 2.55, 1.3)
    image, mask, _ = drawn(memory_of(HOME, [image], [millimetres]), target)
    assert mask.all()
    assert error(image, photograph(target)[0], mask) < 4


def board_before_a_wall():
    image, depth = flat(BLUE), np.full((96, 128), 4, np.float32)
    image[:, 54:74], depth[:, 54:74] = RED, 2
    return image, depth


def test_near_hides_far_and_what_it_hid_stays_unknown():
    image, depth = board_before_a_wall()
    # A step of 0.4 m to the left moves the board by 20 pixels and the wall by 10.
    image, mask, depth = drawn(memory_of(camera(), [image], [depth]), camera(y=0.4))
    assert (image[:, 75:93] == RED).all()
    assert depth[:, 75:93] == pytest.approx(2)
    for wall in (slice(11, 63), slice(95, None)):
        assert (image[:, wall] == BLUE).all()
    for unknown in (slice(9), slice(65, 73)):
        assert not any(part[:, unknown].any() for part in (mask, image, depth))


def test_a_much_magnified_surface_lets_nothing_through():
    image, depth = board_before_a_wall()
    image, mask, _ = drawn(memory_of(camera(), [image], [depth]), camera(x=1.75))
    assert mask.all()
    assert (image == RED).all()


def test_the_back_of_a_wall_is_not_drawn_with_its_front():
    memory = memory_of(camera(), [flat(RED)], [np.full((4, 4), 2.0)])
    behind = camera(x=4, yaw=180)[None]
    assert not render(list(memory), behind, np.array([LENS]), memory.device).mask.any()


@pytest.mark.parametrize(
    ("generations", "trust", "second_depth", "colour"),
    [
        ([1, 1], None, 3.0, BLUE),
        ([1, 3], None, 2.8, BLUE),
        ([0, 1], None, 2.8, RED),
        ([0, 1], None, 1.5, BLUE),
        ([1, 1], np.array([1, 0.9]), 1.5, RED),
    ],
)
def test_the_better_source_wins_where_they_agree(generations, trust, second_depth, colour):
    depths = [np.full((4, 4), 3.3), np.full((4, 4), second_depth)]
    poses, images = [camera(x=-0.3), camera()], [flat(RED), flat(BLUE)]
    origins = ["generated" if generation else "observed" for generation in generations]
    memory = memory_of(poses, images, depths, origin=origins, generations=generations)
    rendered = render(list(memory), camera()[None], np.array([LENS]), memory.device, trust=trust)
    assert (rendered.images.numpy() == colour).all()


def test_a_batch_equals_its_views_one_by_one_with_keyframes_of_any_size():
    poses = [camera(2, 2.5, 1.3, yaw) for yaw in (0, 40, 180)]
    lenses = [LENS, LARGE_LENS, LENS]
    images, depths = zip(*map(photograph, poses, lenses), strict=True)
    memory = memory_of(poses, images, depths, lenses)
    targets = [camera(2.2, 2.5, 1.3, yaw) for yaw in (15, 20, 270, 175)]
    together = memory.render(targets)
    assert together.mask.flatten(1).any(1).tolist() == [True, True, False, True]
    for row, target in enumerate(targets):
        alone = memory.render(target)
        assert (together.images[row].int() - alone.images[0]).abs().max() <= 1
    assert error(together.images[0].numpy(), photograph(targets[0])[0], together.mask[0]) < 2


def test_intrinsics_without_a_size_give_the_size_that_was_meant():
    off_centre = (100, 100, 61.2, 43.9)
    memory = memory_of(camera(), [flat(RED)], [None], off_centre)
    assert memory.render(camera(), off_centre).images.shape == (1, 96, 128, 3)
    assert memory.render(camera(), (50, 50, 31.5, 24)).images.shape == (1, 48, 64, 3)


def test_an_empty_memory_knows_nothing():
    rendered = Memory().render(camera(), LENS)
    assert rendered.images.shape == (1, 96, 128, 3)
    assert (rendered.images.dtype, rendered.mask.any()) == (torch.uint8, False)


@pytest.mark.parametrize(
    ("poses", "intrinsics", "message"),
    [
        ([camera()] * 2, [LENS, LARGE_LENS], "same width and height"),
        ([camera()], (9000, 9000, 4500, 5, 9000, 10), "8192 pixels a side"),
        ([camera()] * 9, (4000, 4000, 2000, 2000, 4000, 4000), "render fewer at a time"),
        ([camera()], LENS, "no images"),
    ],
)
def test_a_render_that_cannot_be_made_is_refused(poses, intrinsics, message):
    memory = Memory()
    memory.update(camera())
    with pytest.raises(InputError, match=message):
        memory.render(poses, intrinsics)


def test_what_is_kept_between_renders_does_not_outlive_its_keyframes():
    memory = memory_of(camera(x=-0.1), [flat(RED)], [np.full((4, 4), 3.1)])
    for pose in (camera(), camera(x=0.1)):
        assert (memory.render(pose).images.numpy() == RED).all()
    memory.update(
        camera(), [flat(BLUE)], intrinsics=LENS, tensors={"depth": [np.full((4, 4), 3.0)]}
    )
    assert (memory.render(camera()).images.numpy() == BLUE).all()
    assert (memory.render(camera(), exclude=[1]).images.numpy() == RED).all()
