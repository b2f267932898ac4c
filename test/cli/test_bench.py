import json
import subprocess
import sys

import pytest
from support import KEEPSAKE, random_poses

from keepsake_ros import Memory
from keepsake_ros.bench import reference

# What transformers does not bring with it.
ABSENT = "cv2 transforms3d PIL jinja2 rosbags mcap kmedoids zstandard mujoco rclpy pydantic"


def bench(command, *arguments):
    command = [*command, "bench", "--quick", "--json", *arguments]
    return json.loads(subprocess.check_output(command, timeout=400))


def test_it_runs_with_only_torch_numpy_and_transformers(device, tiny_encoder):
    program = f"import sys; sys.modules.update(dict.fromkeys({ABSENT.split()}))\n"
    program += "import keepsake_ros.__main__"
    result = bench([sys.executable, "-c", program], "--device", device, "--encoder", tiny_encoder)
    assert {"keepsake_32+76", "keepsake_1024+76", "frustum_76", "encoder_1"} <= set(result["cases"])
    assert set(result["skipped"]) == {"recordings", "commands", "simulation", "ros"}
    for case in result["cases"].values():
        assert case["ratio"] == pytest.approx(case["baseline_value"] / case["value"])


def test_it_times_the_commands_and_the_node(tiny_encoder):
    pytest.importorskip("rclpy")
    result = bench(KEEPSAKE, "--encoder", tiny_encoder, "--only", "commands", "ros")
    assert {"help", "replay_room", "node_start", "node_query_held"} <= set(result["cases"])
    assert all(case["value"] > 0 for case in result["cases"].values())


@pytest.mark.parametrize(
    ("plain", "count"), [(reference.retained, 108), (reference.retained_vectorised, 400)]
)
def test_the_update_baselines_do_the_same_work(plain, count):
    memory, poses = Memory(policy="keepsake"), random_poses(count)
    memory.update(poses, features=poses[:, :3, 2])
    assert plain(poses, poses[:, :3, 2], memory.settings) == memory.ids
