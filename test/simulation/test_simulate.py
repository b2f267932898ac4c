import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import random_images

from keepsake_ros.simulation.quality import Lpips, psnr, ssim

SMALL = ("--width", 96, "--height", 56, "--encoder", "none")


def frames_in(video):
    return cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT)


def test_psnr_and_ssim_match_scikit_images():
    noise, other = random_images(2, height=40, width=60)
    first = cv2.GaussianBlur(noise, (5, 5), 1)
    second = cv2.addWeighted(first, 0.8, other, 0.1, 0)
    assert psnr(first, second) == pytest.approx(peak_signal_noise_ratio(first, second))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    expected = structural_similarity(first, second, **options)
    assert ssim(first, second) == pytest.approx(expected, abs=1e-4)


def test_lpips_grows_with_the_damage():
    pytest.importorskip("torchmetrics", reason="the [lpips] extra is not installed")
    lpips, (image, other) = Lpips(torch.device("cpu")), random_images(2, height=64, width=64)
    assert lpips(image, image) == 0 < lpips(image, image // 2 + other // 2) < lpips(image, other)


def test_on_the_full_turn_a_policy_that_remembers_is_3_db_above_fifo(keepsake, tmp_path):
    result = keepsake(
        "simulate", "--policy", "kcenter", "--judge", "none", "--out", tmp_path, *SMALL
    )
    trips = {name: each["round_trip"]["psnr"] for name, each in result["policies"].items()}
    assert list(trips) == ["unbounded", "fifo", "keepsake", "kcenter"]
    assert trips["unbounded"] > result["round_trip"]["psnr"] > trips["fifo"] + 3
    assert (result["frames"], len(result["retained"])) == (609, 32)
    assert frames_in(tmp_path / "side_by_side.mp4") == 609
    assert Image.open(tmp_path / "revisit.png").size == (3 * 100, 26 + 5 * 60)
    assert json.loads((tmp_path / "results.json").read_text()) == result


def test_the_judge_finds_corruption_only_in_generated_frames(keepsake, tmp_path, tiny_encoder):
    def run(*more):
        options = ("--path", "round-trip-90", "--judge", tiny_encoder, "--compare", *SMALL)
        return keepsake("simulate", "--out", tmp_path, "--no-video", *options, *more)

    only_observed, generated = run("--budget", 1), run()
    assert only_observed["memory_corruption"] < 1e-6 < generated["memory_corruption"]
    assert only_observed["view_mismatch"] > generated["view_mismatch"] > 0


def test_clips_pair_generated_and_true_frames(keepsake, tmp_path):
    options = ("--path", "wander", "--seconds", 6, "--judge", "none", "--clips", *SMALL)
    arguments = ("simulate", "--out", tmp_path, "--policy", "fifo", "--compare", *options)
    result = keepsake(*arguments)
    assert "round_trip" not in result
    true, made = (sorted(tmp_path.glob(f"clips/{s}/frames/*/*.png")) for s in ("true", "fifo"))
    assert len(true) == len(made) == 152
    scores = [
        psnr(*(np.asarray(Image.open(f)) for f in pair)) for pair in zip(true, made, strict=True)
    ]
    assert np.mean(scores) == pytest.approx(result["truth"]["psnr"])
    assert [frames_in(video) for video in tmp_path.glob("clips/*/videos/*.mp4")] == [76] * 4
    assert "exists: remove it" in keepsake(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--path", "nowhere.txt"), "or a trajectory file"),
        (("--compare", "lifo"), "setting 'policy' is 'lifo'"),
        (("--policy", "unbounded", "--budget-mb", 9), "needs --budget-mb 173"),
        (("--seed", -1), "setting 'seed'"),
        (("--ros", "--compare", "fifo"), "one memory"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(keepsake, tmp_path, arguments, message):
    assert message in keepsake("simulate", "--out", tmp_path / "out", *arguments)
    assert not (tmp_path / "out").exists()
