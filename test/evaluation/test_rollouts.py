import csv

import cv2
import numpy as np
import pytest
import torch

from keepsake_ros.measures import lpips

ROUND_TRIP = [*range(0, 120, 5), 120, *range(115, -1, -5)]


@pytest.fixture
def rollout(panorama):
    """The options for a folder of frames along a path."""

    def write(name, images, yaws=ROUND_TRIP):
        folder = panorama.write(name, yaws, images)
        return "--rollout", (folder / "rgb").rename(folder / name), folder / "groundtruth.txt"

    return write


@pytest.fixture
def evaluate(keepsake, panorama, tmp_path):
    def run(*options):
        camera = "--intrinsics", *panorama.intrinsics
        return keepsake("evaluate", *options, *camera, "--out", tmp_path / "out")

    return run


def drifting(panorama, yaws, levels):
    """Its second half is darker by that many levels."""
    views = [panorama.view(yaw) // 2 + 64 for yaw in yaws]
    return [view - levels * (2 * frame > len(views)) for frame, view in enumerate(views)]


def as_video(path, images):
    size = images[0].shape[1::-1]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"FFV1"), 30, size)
    for image in images:
        video.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    video.release()
    return path


def test_several_videos_get_their_scores(evaluate, rollout, panorama, tmp_path, tiny_encoder):
    frames = [drifting(panorama, ROUND_TRIP, np.uint8(levels)) for levels in (0, 5, 40)]
    truth = as_video(tmp_path / "truth.avi", frames[0])
    result = evaluate(
        *(*rollout("perfect", frames[0]), truth),
        *rollout("good", frames[1]),
        *(*rollout("poor", frames[2]), truth),
        *("--judge", tiny_encoder, "--samples", 4),
    )
    perfect, good, poor = rows = result["rollouts"]
    expected = [58.9, 20 * np.log10(255 / 5), 20 * np.log10(255 / 40)]
    assert [row["revisit_psnr"] for row in rows] == pytest.approx(expected, abs=0.05)
    assert [(row["revisits"], row["reason"]) for row in rows] == [(24, None)] * 3
    assert perfect["revisit_ssim"] == pytest.approx(1)
    assert perfect["revisit_ssim"] > good["revisit_ssim"] > poor["revisit_ssim"]
    assert perfect["corruption"] < 1e-5 < poor["corruption"]
    assert good["corruption"] is good["revisit_lpips"] is None
    assert result["summary"]["revisit_psnr"]["mean"] == pytest.approx(np.mean(expected), abs=0.05)
    assert result["summary"]["corruption"]["rollouts"] == 2
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["perfect", "good", "poor"]


def test_a_revisit_at_another_angle_is_aligned_first(evaluate, rollout, panorama):
    yaws = range(0, 500, 7)
    (row,) = evaluate(*rollout("loop", drifting(panorama, yaws, np.uint8(0)), yaws))["rollouts"]
    assert (row["is_round_trip"], row["revisits"]) == (False, len(range(343, 500, 7)))
    assert row["revisit_psnr"] > 35
    assert row["revisit_ssim"] > 0.97


@pytest.mark.slow
def test_a_video_that_ignores_the_camera_gets_a_reason(evaluate, rollout, panorama, tmp_path):
    result = evaluate(
        *rollout("honest", drifting(panorama, ROUND_TRIP, np.uint8(40))),
        *rollout("frozen", [panorama.view(0)] * len(ROUND_TRIP)),
        *rollout("backwards", [panorama.view(-yaw) for yaw in ROUND_TRIP]),
    )
    honest, *cheats = result["rollouts"]
    page = (tmp_path / "out/report.html").read_text()
    for row in cheats:
        assert row["revisit_psnr"] is row["revisit_ssim"] is None
        assert f"{row['name']}: no score, since {row['reason']}" in page
    assert "frozen" in cheats[0]["reason"]
    assert result["summary"]["revisit_psnr"]["mean"] == honest["revisit_psnr"]
    assert "only the 1 of 3 videos that got a score" in page


@pytest.mark.slow
def test_lpips_is_measured_on_request(evaluate, rollout, panorama, monkeypatch):
    """A narrow, seeded VGG16 spares the download. Only each stage's last layer has a set width."""
    torch.manual_seed(0)
    weights, channels = {}, 3
    for layers, last_width in zip(lpips.STAGES, (64, 128, 256, 512, 512), strict=True):
        for layer in layers:
            width = last_width if layer == layers[-1] else 8
            weights[f"features.{layer}.weight"] = torch.randn(width, channels, 3, 3) / channels**0.5
            weights[f"features.{layer}.bias"] = torch.zeros(width)
            channels = width
    monkeypatch.setattr(lpips, "hf_hub_download", lambda *names: "seeded")
    monkeypatch.setattr(lpips, "load_file", lambda path: weights)
    videos = [rollout(f"by{n}", drifting(panorama, ROUND_TRIP, np.uint8(n))) for n in (0, 5, 40)]
    result = evaluate(*videos[0], *videos[1], *videos[2], "--lpips", "--samples", 2)
    perfect, good, poor = (row["revisit_lpips"] for row in result["rollouts"])
    assert perfect == pytest.approx(0, abs=1e-6)
    assert perfect < good < poor


def test_files_that_do_not_fit_together_are_refused(evaluate, rollout, panorama, tmp_path):
    frames = drifting(panorama, ROUND_TRIP, np.uint8(0))
    option, video, poses = rollout("video", frames)
    short = as_video(tmp_path / "short.avi", frames[:-1])
    assert "short.avi has 48 frames, but" in evaluate(option, short, poses)
    assert "short.avi has 48 frames, but" in evaluate(option, video, poses, short)
    assert "VIDEO POSES [TRUE_VIDEO]" in evaluate(option, video)
    assert "VIDEO POSES [TRUE_VIDEO]" in evaluate(option, poses, poses)
    assert "given twice" in evaluate(option, video, poses, option, video, poses)
    assert "give either a SOURCE" in evaluate(video, option, video, poses)
    assert not (tmp_path / "out").exists()
