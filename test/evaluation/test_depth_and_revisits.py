import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from keepsake_ros.evaluation.report.advice import advice_text

TWO_TURNS = range(0, 720, 15)


@pytest.fixture
def evaluate(keepsake, panorama, tmp_path):
    def run(folder, *options):
        folders = "--out", tmp_path / "out", "--cache", tmp_path / "cache"
        by_pose = "--encoder", "none", "--judge", "none"
        camera = "--intrinsics", *panorama.intrinsics
        return keepsake("evaluate", folder, *folders, *by_pose, *camera, *options)

    return run


def share_not_in_view(keyframe_yaws, yaws):
    """Of the wall's pixels, by plain trigonometry, on the 48x64 grid that the measure uses."""
    across, down = np.meshgrid((np.arange(64) + 0.5) / 32 - 1, (np.arange(48) + 0.5) / 36 - 2 / 3)
    bearings = np.radians(yaws)[:, None, None] - np.arctan(across)
    heights = down / np.hypot(1, across)
    seen = False
    for yaw in np.radians(keyframe_yaws):
        ahead = np.cos(bearings - yaw)
        seen = seen | (ahead > np.sqrt(0.5)) & (np.abs(heights) < 2 / 3 * ahead)
    return 1 - seen.mean()


def test_holes_are_the_wall_that_no_keyframe_faces(evaluate, panorama, tmp_path):
    folder = panorama.write("turns", TWO_TURNS)
    result = evaluate(folder, "--policies", "fifo", "uniform", "--budgets", 2, 3, 8, 16)
    yaws = np.array(TWO_TURNS)
    for run in result["runs"]:
        assert run["holes"] == pytest.approx(
            share_not_in_view(yaws[run["retained"]], yaws), abs=2e-3
        )
        assert run["context_holes"] >= run["holes"]
        # The image as bytes, its depth as float32, and the pose.
        assert run["stored_bytes"] == run["stored_items"] * (96 * 64 * 7 + 16 * 8)
        if run["budget"] <= 3:
            assert run["context_holes"] == pytest.approx(run["holes"], abs=0.02)
            assert run["render_share"] == pytest.approx(1 - run["holes"], abs=0.07)

    advice = result["advice"]
    enough = [run for run in result["runs"] if run["holes"] <= 0.1]
    best = min(enough, key=lambda run: (run["budget"], run["holes"]))
    assert (advice["by"], advice["policy"], advice["budget"]) == (
        "holes",
        "uniform",
        best["budget"],
    )
    assert f"leaves {best['holes']:.1%} of the pixels as holes, against 0.0%" in advice_text(result)


def test_the_pictures_show_the_holes_where_they_are(evaluate, panorama, tmp_path):
    evaluate(panorama.write("turn", range(0, 360, 15)), "--policies", "fifo", "--budgets", 1)
    page = (tmp_path / "out/report.html").read_text()
    plan, *masks = (
        np.array(Image.open(io.BytesIO(base64.b64decode(data))))
        for data in re.findall(r'image/png;base64,([^"]*)', page)
    )
    # The one keyframe looks along x, 15 degrees to the right. On the map, that is right and down.
    rows, columns = np.nonzero(plan[..., 3])
    bearings = np.degrees(np.arctan2(len(plan) / 2 - rows, columns - len(plan) / 2))
    is_hole = plan[rows, columns, 1] < 100
    assert not is_hole[np.abs(bearings + 15) < 40].any()
    assert is_hole[np.abs(bearings + 15) > 50].all()
    # The first frame looks further left than the keyframe, the fourth away, and the last is it.
    first, fourth, last = (masks[index][24, :, 3] > 0 for index in (0, 3, -1))
    assert first.tolist() == [True] * 14 + [False] * 50
    assert fourth.all()
    assert not last.any()


def test_rendering_is_scored_against_the_real_frames(evaluate, panorama, device):
    yaws = range(0, 360, 15)
    options = "--policies", "uniform", "unbounded", "--budgets", 8, "--device", device
    true, everything = evaluate(panorama.write("true", yaws), *options)["runs"]
    mirrored = [panorama.view(-yaw) for yaw in yaws]
    wrong, _ = evaluate(panorama.write("wrong", yaws, mirrored), *options)["runs"]
    assert true["render_psnr"] > 28
    assert wrong["render_psnr"] < 15
    assert true["render_share"] > 0.9
    # It stored every frame, so there is none to score it on.
    assert everything["render_psnr"] is everything["render_share"] is None


@pytest.mark.parametrize("depth", [(), ("--no-depth",)])
def test_on_revisits_fifo_is_far_behind_unbounded(evaluate, panorama, tmp_path, depth):
    folder = panorama.write("turns", TWO_TURNS)
    result = evaluate(folder, "--policies", "unbounded", "fifo", "--budgets", 8, *depth)
    unbounded, fifo = result["summary"]
    assert (unbounded["found_share"]["mean"], fifo["found_share"]["mean"]) == (1, 0)
    assert unbounded["view_mismatch"]["mean"] < 0.05
    assert fifo["view_mismatch"]["minus_reference"]["low"] > 0.3
    assert (unbounded["holes"] is None) == bool(depth)
    page = (tmp_path / "out/report.html").read_text()
    pictured = re.findall(r"query at ([\d.]+) s(?:(?!query).)*?from ([\d.]+) s", page, re.DOTALL)
    assert len(pictured) == 8
    assert all(float(query) - float(answer) > 5 for query, answer in pictured)


@pytest.mark.parametrize("yaws", [range(0, 250, 10), [0, 5] * 15], ids=["onwards", "staying"])
def test_a_recording_without_revisits_says_so(evaluate, panorama, yaws):
    result = evaluate(panorama.write("turn", yaws), "--policies", "fifo", "--budgets", 3)
    (run,) = result["runs"]
    assert run["found_share"] is run["view_mismatch"] is None
    assert any("never comes back to a place after 5 s" in caveat for caveat in result["caveats"])
