import json
import subprocess
import sys

import pytest
from support import random_poses

from keepsake_ros import Memory
from keepsake_ros.bench import reference

# The memory, the encoder and their benchmarks need none of these.
NOT_NEEDED = "av cv2 PIL jinja2 rosbags mcap kmedoids zstandard mujoco rclpy pydantic"


def bench(*arguments, without=""):
    """In a new process, where the packages that are named cannot be imported."""
    program = f"import sys; sys.modules.update(dict.fromkeys({without.split()}))\n"
    program += "import keepsake_ros.__main__"
    command = [sys.executable, "-c", program, "bench", "--quick", "--json", *arguments]
    return json.loads(subprocess.check_output(command, timeout=400))


@pytest.mark.slow
def test_the_memorys_cases_need_few_packages(tiny_encoder):
    result = bench("--encoder", tiny_encoder, without=NOT_NEEDED)
    assert {"keepsake_32+76", "keepsake_1024+76", "frustum_76", "encoder_1"} <= set(result["cases"])
    assert {"recordings", "commands", "simulation", "ros"} <= set(result["skipped"])
    for case in result["cases"].values():
        assert case["ratio"] == pytest.approx(case["baseline_value"] / case["value"])


def test_it_runs_on_a_gpu(fake_gpu, keepsake, tiny_encoder):
    options = "--quick", "--device", "cuda", "--encoder", tiny_encoder, "--encoder-size", 28
    result = keepsake("bench", *options, "--only", "encoder", "snapshots")
    assert result["hardware"] == "emulated GPU"
    assert set(result["cases"]) == {"encoder_1", "encoder_76", "save", "load"}
    assert result["cases"]["encoder_76"]["note"].startswith("torch.float16, cosine 1.000")


@pytest.mark.slow
def test_only_the_baselines_need_transformers_and_the_message_names_the_extra(tiny_encoder):
    pytest.importorskip("rclpy")
    groups = "encoder", "commands", "ros"
    result = bench("--encoder", tiny_encoder, "--only", *groups, without="transformers")
    assert result["skipped"] == {
        "encoder": "it needs transformers: install keepsake_ros with its [bench] extra"
    }
    assert {"help", "replay_room", "node_start", "node_query_held"} <= set(result["cases"])
    assert all(case["value"] > 0 for case in result["cases"].values())


@pytest.mark.parametrize(
    ("plain", "count"), [(reference.retained, 108), (reference.retained_vectorised, 400)]
)
def test_the_update_baselines_do_the_same_work(plain, count):
    memory, poses = Memory(policy="keepsake"), random_poses(count)
    memory.update(poses, features=poses[:, :3, 2])
    assert plain(poses, poses[:, :3, 2], memory.settings) == memory.ids
