import itertools

import numpy as np
import pytest
import torch

from keepsake_ros import Memory
from keepsake_ros.evaluation.scores.judge import AppearanceJudge, offline_choices, revisit_errors
from keepsake_ros.rotations import pose_matrix

FRAMES = 43


def unit(count, seed):
    features = np.cumsum(np.random.default_rng(seed).normal(size=(count, 8)), axis=0)
    return (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture
def walk(panorama):
    """Poses alone, 14.5 degrees apart."""
    return panorama.write("walk", 14.5 * np.arange(FRAMES)) / "groundtruth.txt"


@pytest.fixture
def evaluate(keepsake, tmp_path, walk):
    def run(seen, judged, *options):
        np.save(tmp_path / "seen.npy", seen)
        np.save(tmp_path / "judged.npy", judged)
        features = "--features", tmp_path / "seen.npy", "--judge-features", tmp_path / "judged.npy"
        folders = "--out", tmp_path / "out", "--cache", tmp_path / "cache"
        return keepsake(
            "evaluate", walk, "--chunk", 5, "--budgets", 4, *features, *folders, *options
        )

    return run


def test_metrics_follow_their_definitions(evaluate, walk):
    seen, judged = unit(FRAMES, 0), unit(FRAMES, 1)
    result = evaluate(
        seen, judged, "--policies", "keepsake,fifo,unbounded", "--rules", "frustum", "memcam"
    )
    poses = np.array([pose_matrix(row[1:4], row[4:]) for row in np.loadtxt(walk)])
    delta = 1 - judged @ judged.T
    assert len(result["runs"]) == 6
    # Frame 24 is the first to come within 20 degrees of frame 0 again.
    revisits = range(24, FRAMES)
    assert result["recordings"][0]["revisits"] == len(revisits)
    for run in result["runs"]:
        memory, rows = Memory(policy=run["policy"], budget=4), []
        for start in range(0, FRAMES, 5):
            chunk = range(start, min(start + 5, FRAMES))
            # Frames are half a second apart, so the nine before the chunk are recent.
            old = [id for id in memory.ids if id <= start - 10]
            for target in set(chunk) & set(revisits):
                recent = set(memory.ids) - set(old)
                hits = memory.retrieve(poses[target], rule=run["rule"], exclude=list(recent))
                to_old_frames = delta[: start - 9, target]
                by_chance = to_old_frames.mean()
                mismatch = delta[hits.ids[0, 0], target] if hits.found[0, 0] else by_chance
                best = min([by_chance, *delta[old, target]])
                gaps = best - to_old_frames.min(), mismatch - best
                rows.append((*gaps, mismatch, hits.found[0, 0]))
            memory.update(poses[chunk], features=seen[chunk])
        names = "retention_gap", "selection_gap", "view_mismatch", "found_share"
        assert [run[name] for name in names] == pytest.approx(np.mean(rows, axis=0), abs=1e-5)
        assert run["retained"] == memory.ids
        assert (run["stored_items"], run["memory_corruption"]) == (len(memory), 0)
        assert run["revisit_error"] == pytest.approx(delta[memory.ids].min(0).mean(), abs=1e-5)
        offline = result["recordings"][0]["offline_revisit_error"]["4"]
        assert run["excess_revisit_error"] == pytest.approx(run["revisit_error"] - offline)
        assert min(run["update_ms"], run["query_ms"], run["stored_bytes"]) > 0


def test_the_judge_does_not_steer_the_policies(evaluate):
    def retained(seen, judged):
        return [
            run["retained"] for run in evaluate(unit(FRAMES, seen), unit(FRAMES, judged))["runs"]
        ]

    assert retained(0, 1) == retained(0, 2) != retained(3, 1)


def test_differences_are_paired(evaluate):
    rows = evaluate(unit(FRAMES, 0), unit(FRAMES, 1), "--policies", "fifo", "keepsake")["summary"]
    fifo, keepsake = (row["revisit_error"] for row in rows)
    assert keepsake["minus_reference"] == {"mean": 0, "low": 0, "high": 0}
    assert fifo["minus_reference"]["mean"] == pytest.approx(fifo["mean"] - keepsake["mean"])
    assert keepsake["low"] < keepsake["mean"] < keepsake["high"]


def test_features_of_the_wrong_length_are_refused(evaluate):
    assert "seen.npy: there are 43 poses but 40 features" in evaluate(unit(40, 0), unit(FRAMES, 1))


def test_no_single_swap_improves_the_offline_choice():
    judge = AppearanceJudge(torch.from_numpy(unit(30, 2)))
    chosen, _, everything = offline_choices(judge, [4, 9, 40])
    assert (len(set(chosen)), len(everything)) == (4, 30)
    np.testing.assert_array_equal(offline_choices(judge, [4])[0], chosen)
    error = revisit_errors(judge, chosen).mean()
    for leaving, entering in itertools.product(chosen, range(30)):
        assert (
            revisit_errors(judge, np.where(chosen == leaving, entering, chosen)).mean()
            >= error - 1e-6
        )
