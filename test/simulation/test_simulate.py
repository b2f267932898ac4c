import json

import cv2
import numpy as np
import pytest
from PIL import Image

from keepsake_ros import Policy, Ranking, Rule, Selection
from keepsake_ros.cli.simulate import describe
from keepsake_ros.measures.quality import psnr

SMALL = ("--width", 96, "--height", 56, "--encoder", "none", "--threads", 1)
QUICK = (*SMALL, "--every", 4, "--frames-per-chunk", 19, "--judge", "none")


def frames_in(video):
    return cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT)


def test_on_the_way_back_a_policy_that_remembers_is_far_above_fifo(keepsake, tmp_path):
    result = keepsake("simulate", "--policy", "kcenter", "--seconds", 21, "--out", tmp_path, *QUICK)
    scores = {name: each["revisit_psnr"] for name, each in result["policies"].items()}
    assert list(scores) == ["unbounded", "fifo", "keepsake", "kcenter"]
    assert min(scores["unbounded"], scores["kcenter"]) > scores["fifo"] + 3
    assert result["round_trip"]["psnr"] > result["truth"]["psnr"] + 5
    assert (result["path"], result["frames"], len(result["retained"])) == (
        "walk-and-return",
        153,
        32,
    )
    assert frames_in(tmp_path / "side_by_side.mp4") == 153
    assert Image.open(tmp_path / "revisit.png").size == (3 * 100, 26 + 5 * 60)
    assert json.loads((tmp_path / "results.json").read_text()) == result


class Cheat:
    """Agrees with itself, and pays the camera no heed."""

    def __init__(self, how):
        self.how, self.first = how, None

    def generate(self, prompt):
        truth = prompt.targets.true_images
        if self.first is None:
            self.first = truth
        return {
            "frozen": [prompt.previous] * len(truth),
            "grey": np.full_like(truth, 128),
            "blur": [cv2.GaussianBlur(image, (0, 0), 2) for image in truth],
            "loop": self.first,
        }[self.how]


@pytest.mark.parametrize(
    ("path", "how", "reason"),
    [
        ("round-trip-360", "frozen", "frozen"),
        ("round-trip-360", "grey", "blurred or faded"),
        ("walk-and-return", "blur", "blurred"),
        ("walk-and-return", "loop", "loops"),
    ],
)
@pytest.mark.slow
def test_a_video_that_ignores_the_camera_gets_no_score(keepsake, tmp_path, path, how, reason):
    generator = ("--generator", f"{__name__}:Cheat", "--generator-options", f"how={how}")
    options = ("--path", path, "--policy", "fifo", "--no-video", *QUICK, "--every", 8)
    result = keepsake("simulate", "--out", tmp_path, *generator, *options)
    scores = [result["revisit_psnr"], *result["round_trip"].values(), *result["truth"].values()]
    assert scores == [None] * 7
    assert reason in result["following"]["reason"]
    assert result["following"]["reason"] in describe(result)


@pytest.mark.slow
def test_several_seeds_give_paired_intervals_against_each_baseline(keepsake, tmp_path):
    options = ("--path", "round-trip-90", "--budget", 4, "--no-video", *QUICK)
    policies = ("--policy", "uniform", "--compare", "fifo", "unbounded")
    result = keepsake("simulate", "--seed", 5, "--seeds", 2, "--out", tmp_path, *policies, *options)
    alone = keepsake("simulate", "--seed", 6, "--out", tmp_path / "alone", *policies, *options)
    assert result["runs"][1]["policies"] == alone["policies"]
    leads = [
        run["revisit_psnr"] - run["policies"]["fifo"]["revisit_psnr"] for run in result["runs"]
    ]
    expected = {"mean": np.mean(leads), "low": min(leads), "high": max(leads)}
    assert result["differences"]["fifo"]["revisit_psnr"] == pytest.approx(expected)
    assert result["best_baseline"]["revisit_psnr"] == "fifo"
    assert f"{np.mean(leads):+.2f} ({min(leads):+.2f} to {max(leads):+.2f})*" in describe(result)
    assert json.loads((tmp_path / "seed_6/results.json").read_text()) == result["runs"][1]


class Oldest(Policy):
    def select(self, pool):
        rows = dict.fromkeys([*pool.pinned, *range(len(pool.ids))])
        return Selection(list(rows)[: pool.budget])


class Blind(Rule):
    def rank(self, query):
        scores = np.zeros((len(query.poses), len(self.bank.ids)))
        return Ranking.by_score(scores, query.k, query.excluded)


def test_a_users_own_policy_and_rule_run_by_their_import_paths(keepsake, tmp_path):
    own = ("--policy", f"{__name__}:Oldest", "--rule", f"{__name__}:Blind", "--no-joint")
    options = ("--path", "round-trip-90", "--budget", 4, "--no-video", "--compare", *QUICK)
    result = keepsake("simulate", "--out", tmp_path, *own, *options)
    assert (result["retained"], result["found_share"]) == ([0, 1, 2, 3], 0)


@pytest.mark.slow
def test_the_judge_finds_corruption_only_in_generated_frames(keepsake, tmp_path, tiny_encoder):
    def run(*more):
        options = ("--path", "round-trip-90", *QUICK, "--judge", tiny_encoder, "--compare")
        return keepsake("simulate", "--out", tmp_path, "--no-video", *options, *more)

    only_observed, generated = run("--budget", 1), run("--no-joint")
    assert only_observed["memory_corruption"] < 1e-6 < generated["memory_corruption"]
    assert only_observed["view_mismatch"] > generated["view_mismatch"] > 0


@pytest.mark.slow
def test_clips_pair_generated_and_true_frames(keepsake, tmp_path):
    options = ("--path", "wander", "--seconds", 6, "--clips", *QUICK)
    arguments = ("simulate", "--out", tmp_path, "--policy", "fifo", "--compare", *options)
    result = keepsake(*arguments)
    assert "round_trip" not in result
    true, made = (sorted(tmp_path.glob(f"clips/{s}/frames/*/*.png")) for s in ("true", "fifo"))
    assert len(true) == len(made) == 38
    scores = [
        psnr(*(np.asarray(Image.open(f)) for f in pair)) for pair in zip(true, made, strict=True)
    ]
    assert np.mean(scores) == pytest.approx(result["truth"]["psnr"])
    assert [frames_in(video) for video in tmp_path.glob("clips/*/videos/*.mp4")] == [19] * 4
    assert "exists: remove it" in keepsake(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--path", "nowhere.txt"), "or a trajectory file"),
        (("--compare", "lifo"), "setting 'policy' is 'lifo'"),
        (("--compare", "nowhere:Policy"), "cannot load the policy"),
        (("--policy", "unbounded", "--budget-mb", 9), "needs --budget-mb 344"),
        (("--seed", -1), "setting 'seed'"),
        (("--seeds", 0), "--seeds should be from 1"),
        (("--generator-options", "depth=rough"), "depth should be one of"),
        (("--ros", "--compare", "fifo"), "one memory"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(keepsake, tmp_path, arguments, message):
    assert message in keepsake("simulate", "--out", tmp_path / "out", "--judge", "none", *arguments)
    assert not (tmp_path / "out").exists()
