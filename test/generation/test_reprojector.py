import cv2
import numpy as np
import pytest

from keepsake_ros import InputError, Memory
from keepsake_ros.generation.reprojector import Reprojector
from keepsake_ros.generation.rollout import Rollout
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.measures.quality import psnr, ssim
from keepsake_ros.measures.revisits import Alignment
from keepsake_ros.simulation.settings import SimulatorSettings
from keepsake_ros.simulation.simulator import Simulator


@pytest.fixture(scope="module")
def simulator():
    with Simulator(SimulatorSettings(path="wander", seed=7, width=160, height=88)) as simulator:
        yield simulator


def rollout(**options):
    return Rollout(Memory(encoder="none"), Reprojector(**options), GeneratorSettings())


def correlation_of_detail(first, second):
    details = [each - cv2.GaussianBlur(each.astype(float), (0, 0), 2) for each in (first, second)]
    return np.corrcoef(details[0].ravel(), details[1].ravel())[0, 1]


def test_what_it_invents_is_unlike_the_truth_and_unlike_its_last_invention(simulator):
    loop, alike, like_the_truth = rollout(), [], []
    for frame in range(0, 1700, 200):
        view = simulator.targets(frame, 1)
        first, second = (loop.generate(view).images[0] for _ in range(2))
        alike.append(correlation_of_detail(first, second))
        like_the_truth.append(correlation_of_detail(first, view.true_images[0]))
        assert psnr(first, second) < 16
    assert abs(np.mean(alike)) < 0.1
    assert abs(np.mean(like_the_truth)) < 0.1


def test_it_never_reads_the_true_pixels_unless_asked_to(simulator):
    view = simulator.targets(100, 2)
    blinded = view._replace(true_images=np.zeros_like(view.true_images))
    np.testing.assert_array_equal(
        rollout().generate(view).images, rollout().generate(blinded).images
    )
    unhandicapped = rollout(invention="truth", drift=0, grain=0).generate(view)
    np.testing.assert_array_equal(unhandicapped.images, view.true_images)


def test_an_invention_agrees_with_itself_across_a_chunk(simulator):
    view = simulator.targets(100, 11)
    images = rollout().generate(view).images
    alignment = Alignment.between(*view.poses[::10], view.intrinsics, *view.true_depths[::10])
    assert psnr(alignment.apply(images[0]), images[10], alignment.mask) > 24
    assert psnr(images[0], images[10]) < 18


def test_its_depth_has_a_smooth_error_of_about_five_percent(simulator):
    loop, errors = rollout(), []
    for frame in range(0, 1700, 100):
        view = simulator.targets(frame, 1)
        errors.append(loop.generate(view).generated.tensors["depth"][0] / view.true_depths[0] - 1)
    assert np.std(errors) == pytest.approx(0.05, abs=0.01)
    assert np.abs(np.diff(errors, axis=2)).mean() < 0.004


def test_depth_can_be_exact_or_kept_from_the_memory(simulator):
    view = simulator.targets(100, 1)
    exact, without = rollout(depth="exact"), rollout(depth="none")
    for loop in (exact, without):
        loop.observe(view)
        loop.remember(loop.generate(view))
    for keyframe in exact.memory:
        np.testing.assert_allclose(keyframe.tensors["depth"], view.true_depths[0], rtol=1e-3)
    assert [keyframe.depth_grid for keyframe in without.memory] == [None, None]


@pytest.mark.parametrize("depth", ["exact", "noisy", "none"])
def test_what_a_keyframe_shows_comes_from_it(simulator, depth):
    loop = rollout(depth=depth, drift=0)
    first, later = simulator.targets(100, 1), simulator.targets(105, 1)
    loop.observe(first._replace(true_images=255 - first.true_images))
    loop.previous = None
    image = loop.generate(later).images[0]
    assert np.median(np.abs(image - (255.0 - later.true_images[0]))) < 5


def test_a_chunk_runs_on_from_the_frame_before_even_if_the_memory_lost_it(simulator):
    loop = rollout()
    before = loop.generate(simulator.targets(100, 1))
    loop.remember(before)
    loop.memory.reset()
    assert ssim(before.images[0], loop.generate(simulator.targets(100, 1)).images[0]) > 0.9


def test_without_a_simulator_the_keyframes_depth_gives_the_parallax(simulator):
    first, later = simulator.targets(100, 1), simulator.targets(110, 1)
    errors = []
    for depths in (first.true_depths, None):
        loop = rollout(depth="exact", drift=0)
        loop.observe(first._replace(true_depths=depths))
        image = loop.generate(later._replace(true_images=None, true_depths=None)).images[0]
        errors.append(np.median(np.abs(image - later.true_images[0].astype(float))))
    assert errors[0] < min(errors[1], 6)


def test_without_a_simulator_it_invents_a_room_around_the_path(simulator):
    view = simulator.targets(100, 11)._replace(true_images=None, true_depths=None)
    chunk = rollout(depth="exact").generate(view)
    depths = chunk.generated.tensors["depth"].astype(np.float32)
    alignment = Alignment.between(*view.poses[::10], view.intrinsics, *depths[::10])
    assert alignment.is_usable
    assert psnr(alignment.apply(chunk.images[0]), chunk.images[10], alignment.mask) > 24


def test_errors_compound_through_the_memory(simulator):
    loop, view = rollout(), simulator.targets(0, 1)
    loop.observe(view)
    scores = []
    for _ in range(16):
        chunk = loop.generate(view)
        loop.memory.reset()
        loop.remember(chunk)
        scores.append(psnr(chunk.images[0], view.true_images[0]))
    assert scores[-1] < scores[0] - 6
    assert [(k.origin, k.generation) for k in loop.memory] == [("generated", 16)]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"depth": "rough"}, "one of noisy, exact, none"), ({"drift": -1}, "from 0 to 255")],
)
def test_a_wrong_handicap_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Reprojector(**options)
