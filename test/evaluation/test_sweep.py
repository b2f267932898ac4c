import csv
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from bags import Messages, robot
from PIL import Image
from support import KEEPSAKE, ROOT, random_images, write_tum

from keepsake_ros.cli.main import main
from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.evaluation import sweep, track
from keepsake_ros.evaluation.report.advice import advice_text

OWN_CODE = """
import numpy as np
from keepsake_ros import Policy, Ranking, Rule, Selection
from lab_numbers import KEEP

class Oldest(Policy):
    def select(self, pool):
        return Selection(list(range(min(KEEP, len(pool.ids)))))

class Never(Rule):
    def rank(self, query):
        return Ranking.by_score(np.zeros((len(query.poses), len(self.bank.ids))), query.k)
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A working folder with a policy and a rule in lab.py, which imports a module beside it."""
    folder = tmp_path / "lab"
    folder.mkdir()
    (folder / "lab.py").write_text(OWN_CODE)
    (folder / "lab_numbers.py").write_text("KEEP = 2")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    unload_lab()


def unload_lab():
    for name in ("lab", "lab_numbers"):
        sys.modules.pop(name, None)


@pytest.fixture
def options(tmp_path, tiny_encoder):
    encoders = "--encoder", tiny_encoder, "--encoder-size", 28, "--judge", tiny_encoder
    return [*encoders, "--budgets", 3, 6, "--out", tmp_path / "out", "--cache", tmp_path / "cache"]


@pytest.fixture
def evaluate(keepsake, options):
    return lambda *arguments: keepsake("evaluate", *arguments[:1], *options, *arguments[1:])


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that any encoder is given."""
    sizes, encode = [], Encoder.__call__

    def counting(self, images):
        sizes.append(len(images))
        return encode(self, images)

    monkeypatch.setattr(Encoder, "__call__", counting)
    return sizes


def without_times(result):
    def strip(rows):
        return [
            {key: value for key, value in row.items() if not key.endswith("_ms")} for row in rows
        ]

    return strip(result["runs"]), strip(result["summary"]), result["advice"], result["recordings"]


@pytest.mark.slow
def test_it_keeps_what_replay_keeps_and_writes_three_files(
    evaluate, keepsake, tmp_path, tiny_encoder
):
    folder = write_tum(tmp_path / "walk", 24)
    gate = "--gate-max-rate", 4, "--precision", "float32"
    result = evaluate(folder, "--ablations", *gate)
    assert len(result["runs"]) == 13 * 2
    assert (
        result["recordings"][0]["frames_judged"],
        result["recordings"][0]["frames_offered"],
    ) == (24, 12)
    for run in result["runs"][:16:2]:
        policy = (
            "--policy",
            run["policy"],
            "--budget",
            3,
            "--encoder",
            tiny_encoder,
            "--encoder-size",
            28,
        )
        replayed = keepsake("replay", folder, *gate, *policy)
        assert run["retained"] == [keyframe["id"] for keyframe in replayed["retained"]]
        assert result["recordings"][0]["dropped"] == replayed["dropped"]
    assert result["runs"][0]["stored_bytes"] == 3 * (24 * 32 * 3 + 64 * 4 + 16 * 8)

    at_budget = [
        r
        for r in result["runs"]
        if r["budget"] == result["advice"]["budget"] and r["policy"] != "unbounded"
    ]
    assert result["advice"]["revisit_error"] == pytest.approx(
        min(r["revisit_error"] for r in at_budget)
    )
    assert json.loads((tmp_path / "out/results.json").read_text())["runs"] == result["runs"]
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["revisit_error"]) for row in csv.DictReader(file)] == [
            r["revisit_error"] for r in result["runs"]
        ]


def test_it_keeps_what_replay_keeps_with_patchy_depth_and_darkness(
    evaluate, keepsake, panorama, tiny_encoder
):
    folder = panorama.write("turns", range(0, 700, 14))
    for frame in range(10, 15):
        (folder / f"depth/{frame}.png").unlink()
    for frame in range(30, 40):
        path = folder / f"rgb/{frame}.png"
        Image.open(path).point(lambda level: level // 12).save(path)
    same = "--precision", "float32", "--budget", 6, "--encoder", tiny_encoder, "--encoder-size", 28
    result = evaluate(folder, *same, "--policies", "keepsake_plus")
    replayed = keepsake("replay", folder, *same, "--no-guess-features")
    assert result["runs"][-1]["retained"] == [keyframe["id"] for keyframe in replayed["retained"]]
    assert "turns: only 45 of its 50 frames have depth" in result["caveats"]


def test_frames_are_encoded_once_until_the_input_model_or_preprocessing_changes(
    evaluate, tmp_path, tiny_encoder, encoded
):
    folder, model = write_tum(tmp_path / "walk"), shutil.copytree(tiny_encoder, tmp_path / "model")

    def frames_encoded(*options):
        encoded.clear()
        assert "runs" in evaluate(folder, "--encoder", model, "--policies", "kcenter", *options)
        return sum(encoded)

    assert frames_encoded() == 2 * 12
    assert frames_encoded("--policies", "fifo", "--rules", "memcam", "--gate-max-rate", 3) == 0
    assert frames_encoded("--preprocess", "crop") == 12
    (model / "model.safetensors").touch()
    assert frames_encoded() == 12
    Image.fromarray(random_images(1, seed=9)[0]).save(folder / "rgb/4.png")
    assert frames_encoded() == 2 * 12
    for block in (tmp_path / "cache/features").glob("*/*.npy"):
        block.write_bytes(block.read_bytes()[:200])
    assert frames_encoded() == 2 * 12


def test_an_upgrade_reruns_the_trials_but_encodes_nothing(evaluate, tmp_path, monkeypatch, encoded):
    arguments = write_tum(tmp_path / "walk"), "--policies", "fifo"
    trials = interrupt(monkeypatch, sweep, "run_trial", after=100)
    evaluate(*arguments)
    encoded.clear()
    evaluate(*arguments)
    assert len(trials) == 2
    monkeypatch.setattr(sweep, "code_key", lambda *patterns: "other code")
    evaluate(*arguments)
    assert (len(trials), encoded) == (4, [])


def test_an_own_policy_and_rule_run_beside_ours_and_follow_every_edit(evaluate, lab, panorama):
    folder = panorama.write("turns", range(0, 720, 20))
    choices = "--policies", "lab:Oldest", "fifo", "--rules", "lab:Never", "frustum"

    def runs():
        result = evaluate(folder, *choices, "--budgets", 3, "--judge", "none")
        return {(run["policy"], run["rule"]): run for run in result["runs"] if run["budget"] == 3}

    before = runs()
    assert before["lab:Oldest", "frustum"]["retained"] == [0, 1]
    assert before["fifo", "frustum"]["retained"] == [33, 34, 35]
    assert before["lab:Oldest", "lab:Never"]["found_share"] == 0
    assert before["lab:Oldest", "lab:Never"]["context_holes"] == 1
    assert before["lab:Oldest", "frustum"]["found_share"] > 0
    (lab / "lab_numbers.py").write_text("KEEP = 1 + 2")
    unload_lab()
    assert runs()["lab:Oldest", "frustum"]["retained"] == [0, 1, 2]


def interrupt(monkeypatch, owner, name, after):
    calls, original = [], getattr(owner, name)

    def stopping(*arguments):
        calls.append(name)
        if len(calls) == after + 1:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, stopping)
    return calls


@pytest.mark.slow
def test_an_interrupted_sweep_resumes(evaluate, tmp_path, monkeypatch, encoded):
    folder = write_tum(tmp_path / "walk", 40)
    quick = "--judge", "none", "--policies", "fifo,uniform,kcenter,unbounded"
    whole = evaluate(folder, *quick, "--cache", tmp_path / "another")
    interrupt(monkeypatch, track._Builder, "add_frame", after=35)
    trials = interrupt(monkeypatch, sweep, "run_trial", after=5)
    assert evaluate(folder, *quick) == "keepsake: interrupted\n"
    encoded.clear()
    assert evaluate(folder, *quick) == "keepsake: interrupted\n"
    assert without_times(evaluate(folder, *quick)) == without_times(whole)
    assert sum(encoded) == 40 - 32
    # Three policies at two budgets, unbounded once, and the one that was cut off.
    assert len(trials) == 3 * 2 + 1 + 1


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_the_page_needs_nothing_else(evaluate, tmp_path):
    topic, name = "/</script><marquee>{{ 7*7 }}", '=HYPERLINK("x"),<blink>.mcap'
    bag = Messages().images(topic).poses("/pose").write_mcap(tmp_path / name)
    result = evaluate(bag, "--policies", "keepsake", "fifo")
    page = Page((tmp_path / "out/report.html").read_text())
    assert topic in page.text
    assert name in page.text
    assert not {"marquee", "blink"} & set(page.tags)
    assert (page.tags.count("script"), page.tags.count("section")) == (1, len(result["runs"]))
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "strong substitutes; the closest was" in page.text
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig") as file:
        assert {row["recording"] for row in csv.DictReader(file)} == {f"'{name}"}


def test_the_report_carries_everything_that_the_terminal_warns_of(options, tmp_path, capfd):
    sources = write_tum(tmp_path / "walk"), write_tum(tmp_path / "other")
    (sources[0] / "rgb/3.png").unlink()
    unlike_the_node = "--budget-mb", 0.001, "--on-clock-jump", "reset", "--policies", "fifo"
    assert main(["evaluate", *map(str, [*sources, *options, *unlike_the_node])]) == 0
    warnings = [line.removeprefix("keepsake: ") for line in capfd.readouterr().err.splitlines()]
    for expected in (
        "flatters those that use it",
        "intervals over only 2 recordings",
        "walk: the camera never comes back",
        "other: it has no depth",
        "3.png",
        "budget_mb is not applied",
        "not reset",
    ):
        assert any(expected in warning for warning in warnings), expected
    page = Page((tmp_path / "out/report.html").read_text())
    for warning in warnings:
        assert warning.removeprefix("walk: ").removeprefix("other: ") in page.text


def test_a_run_of_one_frame_has_no_queries(evaluate, tmp_path):
    result = evaluate(write_tum(tmp_path / "walk", 1) / "groundtruth.txt", "--ablations")
    assert result["judge"] == "poses alone"
    assert {(run["stored_items"], run["selection_gap"]) for run in result["runs"]} == {(1, None)}


def test_mistakes_are_found_before_any_work(keepsake, evaluate, options, tmp_path, encoded):
    folder = write_tum(tmp_path / "walk")
    assert "should be 'keepsake_plus', 'keepsake'" in evaluate(folder, "--policies", "lru")
    assert "an integer from 1 to 65536" in evaluate(folder, "--budgets", 0)
    assert "does not exist" in keepsake("evaluate", folder, tmp_path / "nothing", *options)
    assert "evaluate them apart" in keepsake(
        "evaluate", folder, folder / "groundtruth.txt", *options
    )
    assert "cannot load the policy 'no_lab:P'" in evaluate(folder, "--policies", "no_lab:P")
    assert "subclass of keepsake_ros.Rule" in evaluate(folder, "--rules", "json:JSONDecoder")
    assert "--revisit-gap should be" in evaluate(folder, "--revisit-gap", "nan")
    assert "--context-size should be" in evaluate(folder, "--context-size", 0)
    assert "give either a SOURCE" in keepsake("evaluate", *options)
    assert encoded == []


ON_TWO_WORKERS = """
import os, socket, subprocess, sys
from ray.cluster_utils import Cluster

# Ray reports even that its statistics are off, so it gets a closed port of our own for that.
nowhere = socket.socket()
nowhere.bind(("127.0.0.1", 0))
os.environ["RAY_USAGE_STATS_REPORT_URL"] = "http://%s:%d" % nowhere.getsockname()
cluster = Cluster()
small = {"object_store_memory": 10**8, "node_ip_address": "127.0.0.1", "num_gpus": 0}
try:
    for cpus in (0, 1, 1):
        cluster.add_node(num_cpus=cpus, include_dashboard=False, **small)
    subprocess.run([*sys.argv[2:], "--ray", cluster.address], cwd=sys.argv[1], check=True)
finally:
    cluster.shutdown()
"""


@pytest.mark.slow
def test_a_ray_cluster_gives_identical_results(keepsake, options, tmp_path, lab, panorama):
    pytest.importorskip("ray")
    options += ["--policies", "keepsake_plus", "lab:Oldest"]
    options += ["--rules", "frustum", "lab:Never"]
    sources = (
        panorama.write("turns", range(0, 720, 20)),
        robot().write(tmp_path / "robot"),
        write_tum(tmp_path / "short"),
    )
    alone = keepsake("evaluate", *sources, *options)
    assert alone["intervals_over"] == "recordings"

    # Without this file, Ray probes cloud metadata addresses, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = os.environ | {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"}
    # Despite its name, this keeps Ray on loopback on Linux too.
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    arguments = [
        *KEEPSAKE,
        "evaluate",
        *sources,
        *options,
        "--cache",
        tmp_path / "on_ray",
        "--json",
    ]
    command = [sys.executable, "-c", ON_TWO_WORKERS, str(lab), *map(str, arguments)]
    # The workers start in another folder than the one with the user's code.
    on_ray = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment, timeout=300))
    assert without_times(on_ray) == without_times(alone)
    assert len(list((tmp_path / "on_ray/tracks").iterdir())) == 3


def test_advice_admits_unfilled_budgets_and_unusable_frames(evaluate, tmp_path):
    folder = write_tum(tmp_path / "walk")
    (folder / "rgb/3.png").unlink()

    def advice(policy, *options):
        return advice_text(evaluate(folder, "--policies", policy, *options))

    assert "1 of 12 frames could not be used" in advice("fifo")
    assert "cannot be compared. At most 2 frames" in advice("fifo", "--gate-max-rate", 1)
    assert advice("unbounded") == "No bounded policy was compared."
    shutil.rmtree(folder / "rgb")
    assert f"{folder}: none of the 12 frames" in evaluate(folder)


def test_a_clock_jump_closes_a_chunk_as_it_does_in_replay(evaluate, keepsake, tmp_path):
    rows = list(robot().serialised())
    looped = rows + [(stamp + 10**10, *rest) for stamp, *rest in rows]
    bag = robot().write_mcap(tmp_path / "looped.mcap", rows=looped)
    replayed = keepsake("replay", bag, "--chunk", 9, "--encoder", "none")
    assert (
        evaluate(bag, "--chunk", 9, "--policies", "fifo")["recordings"][0]["updates"]
        == replayed["updates"]
        == 4
    )
