import cv2
import numpy as np
import pytest

from keepsake_ros.measures.following import FollowingCheck
from keepsake_ros.simulation.settings import SimulatorSettings
from keepsake_ros.simulation.simulator import Simulator


@pytest.fixture(scope="module", params=["patrol", "round-trip-360"])
def run(request):
    with Simulator(SimulatorSettings(path=request.param, every=4, width=160, height=88)) as world:
        return world.targets(0, 100)


def verdict(run, video):
    check = FollowingCheck(run.poses, run.intrinsics)
    for frame, image in enumerate(video):
        check.add(frame, np.ascontiguousarray(image))
    return check.verdict()


def noisy(video):
    noise = np.random.default_rng(0).normal(0, 5, video.shape)
    return (video + noise).clip(0, 255).astype(np.uint8)


def after_the_first(change):
    return lambda video: [video[0], *map(change, video[1:])]


def test_an_honest_video_passes_with_noise_and_with_blank_stretches(run):
    video = noisy(run.true_images)
    assert verdict(run, video).followed_share > 0.85
    video[40:60] = 200
    assert verdict(run, video).reason is None


@pytest.mark.parametrize(
    ("cheat", "reason"),
    [
        (lambda video: video[[0] * 100], "frozen or loops"),
        (lambda video: noisy(video[[0] * 100]), "frozen or loops"),
        (lambda video: video[np.arange(100) % 25], "frozen or loops"),
        (lambda video: np.full_like(video, 128), "blank"),
        (after_the_first(lambda image: cv2.GaussianBlur(image, (0, 0), 1.5)), "blurred or faded"),
        (after_the_first(lambda image: image // 4 + 96), "blurred or faded"),
        (lambda video: video[:, :, ::-1], "moves with the camera in only"),
        (lambda video: np.random.default_rng(0).permutation(video), "the video"),
        (lambda video: noisy(np.full_like(video, 128)), "the video"),
    ],
)
def test_a_video_that_does_not_follow_its_camera_is_told_why(run, cheat, reason):
    assert reason in verdict(run, cheat(run.true_images)).reason
