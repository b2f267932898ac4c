"""keepsake status, save, load and query, each in its own process beside a real node."""

import json
import subprocess

import numpy as np
import pytest
from graph import PATIENCE, chunk_of, tf
from PIL import Image
from support import KEEPSAKE, camera, random_poses
from tf2_msgs.msg import TFMessage

from keepsake_ros import Memory
from keepsake_ros.ros import qos

RED_AND_BLUE = np.broadcast_to(np.uint8([[[[200, 0, 0]]], [[[0, 0, 200]]]]), (2, 24, 32, 3))


def run(graph, *arguments, status=0):
    """The command's standard output, or its message if it is to fail."""
    command = [*KEEPSAKE, *map(str, arguments), *graph.arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert ended.returncode == status, ended.stderr
    return ended.stderr if status else ended.stdout


def test_an_operator_saves_loads_and_reads_the_status(graph, tmp_path):
    graph.start(snapshot_folder=tmp_path, map_id="lab", use_camera=False)
    graph.add(chunk_of(random_poses(3)))
    saved = run(graph, "save", "monday", "--wait", PATIENCE)
    assert saved == f"{graph.namespace}/keepsake: saved {tmp_path}/monday.keepsake\n"
    graph.add(chunk_of(random_poses(2, 1)))
    graph.add(chunk_of([camera()], origin=9))
    loaded = json.loads(run(graph, "load", "monday", "--json", "--wait", PATIENCE))
    assert graph.ids() == [0, 1, 2]
    assert loaded["instance"] == graph.keyframes().instance
    backup = loaded["message"].split()[-1]
    assert Memory.load(tmp_path / backup).ids == [0, 1, 2, 3, 4]

    named = "--node", "keepsake", "--wait", PATIENCE
    status = run(graph, "status", *named)
    for words in (
        f"{graph.namespace}/keepsake is active",
        "Keyframes: 3 of 32, 0 pinned",
        "Frames: 6 received (0/s), 5 considered (0/s)",
        "1 dropped as bad_chunk",
        f"Last backup: {backup}",
        "bad_chunk: origin should be",
    ):
        assert words in status
    assert "not a path" in run(graph, "load", "../x", *named, status=1)


@pytest.mark.slow
def test_without_a_node_a_command_says_so(graph):
    assert "no memory node was found" in run(graph, "status", "--wait", 0.1, status=1)


@pytest.mark.slow
def test_a_query_by_tf_frame_draws_what_the_node_remembers(graph, tmp_path):
    # The tf frame looks along z, as an optical frame with no turn does.
    overhead = np.eye(4)
    overhead[0, 3] = 5
    graph.start().add(chunk_of([camera(), overhead], RED_AND_BLUE))
    graph.publisher(TFMessage, "/tf_static", qos.LATCHED).publish(tf(0, 5, child="eye_optical"))
    out = tmp_path / "answer.png"
    options = "--frame", "eye_optical", "--out", out, "--json", "--wait", PATIENCE
    answer = json.loads(run(graph, "query", *options))
    assert [(each["id"], each["position"]) for each in answer["found"]] == [(1, [5, 0, 0])]
    assert answer["coverage"] == pytest.approx(1, abs=0.05)
    assert Image.open(out).getpixel((128, 120)) == (0, 0, 200)
