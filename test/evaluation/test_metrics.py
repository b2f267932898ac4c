import itertools

import numpy as np
import pytest
import torch
from support import write_tum

from keepsake_ros import Memory
from keepsake_ros.evaluation.judge import AppearanceJudge, offline_choices, revisit_errors
from keepsake_ros.evaluation.summary import bootstrap
from keepsake_ros.rotations import pose_matrix


def unit(count, seed):
    features = np.cumsum(np.random.default_rng(seed).normal(size=(count, 8)), axis=0)
    return (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture
def walk(tmp_path):
    return write_tum(tmp_path / "walk", 43) / "groundtruth.txt"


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
    seen, judged = unit(43, 0), unit(43, 1)
    result = evaluate(
        seen, judged, "--policies", "keepsake,fifo,unbounded", "--rules", "frustum", "memcam"
    )
    poses = np.array([pose_matrix(row[1:4], row[4:]) for row in np.loadtxt(walk)])
    delta = 1 - judged @ judged.T
    assert len(result["runs"]) == 6
    for run in result["runs"]:
        memory, rows = Memory(policy=run["policy"], budget=4), []
        for start in range(0, 43, 5):
            for target in range(start, min(start + 5, 43)) if start else ():
                hits = memory.retrieve(poses[target], rule=run["rule"])
                chosen = hits.ids[0, 0] if hits.found[0, 0] else start - 1
                best = delta[memory.ids, target].min()
                rows.append(
                    (
                        best - delta[:start, target].min(),
                        delta[chosen, target] - best,
                        delta[chosen, target],
                        hits.found[0, 0],
                    )
                )
            memory.update(poses[start : start + 5], features=seen[start : start + 5])
        names = "retention_gap", "selection_gap", "view_mismatch", "found_share"
        assert [run[name] for name in names] == pytest.approx(np.mean(rows, axis=0), abs=1e-5)
        assert (run["retained"], run["stored_items"], run["memory_corruption"]) == (
            memory.ids,
            len(memory),
            0,
        )
        assert run["revisit_error"] == pytest.approx(delta[memory.ids].min(0).mean(), abs=1e-5)
        offline = result["recordings"][0]["offline_revisit_error"]["4"]
        assert run["excess_revisit_error"] == pytest.approx(run["revisit_error"] - offline)
        assert min(run["update_ms"], run["query_ms"], run["stored_bytes"]) > 0


def test_the_judge_does_not_steer_the_policies(evaluate):
    def retained(seen, judged):
        return [run["retained"] for run in evaluate(unit(43, seen), unit(43, judged))["runs"]]

    assert retained(0, 1) == retained(0, 2) != retained(3, 1)


def test_differences_are_paired(evaluate):
    rows = evaluate(unit(43, 0), unit(43, 1), "--policies", "fifo", "keepsake")["summary"]
    fifo, keepsake = (row["revisit_error"] for row in rows)
    assert keepsake["minus_reference"] == {"mean": 0, "low": 0, "high": 0}
    assert fifo["minus_reference"]["mean"] == pytest.approx(fifo["mean"] - keepsake["mean"])
    assert keepsake["low"] < keepsake["mean"] < keepsake["high"]


def test_features_of_the_wrong_length_are_refused(evaluate):
    assert "seen.npy: there are 43 poses but 40 features" in evaluate(unit(40, 0), unit(43, 1))


def test_the_bootstrap_agrees_with_the_normal_interval():
    values = np.random.default_rng(1).normal(3, 1, 200)
    half, interval = 1.96 * values.std() / np.sqrt(200), bootstrap(values)
    assert (interval["low"], interval["high"]) == pytest.approx(
        (values.mean() - half, values.mean() + half), abs=0.01
    )


def test_corruption_is_the_distance_from_the_stored_frame_to_the_true_one():
    true, stored = unit(6, 0), unit(6, 1)
    judge, rows = AppearanceJudge(torch.from_numpy(true), torch.from_numpy(stored)), np.arange(6)
    np.testing.assert_allclose(judge.corruption(rows), 1 - (true * stored).sum(1), atol=1e-6)
    np.testing.assert_allclose(judge.stored_to_true(rows, rows), 1 - stored @ true.T, atol=1e-6)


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
