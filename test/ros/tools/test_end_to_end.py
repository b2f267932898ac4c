import json
import subprocess
import threading

import numpy as np
import pytest
from PIL import Image
from support import KEEPSAKE, camera

from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.msg import Status
from keepsake_ros.ros.player import Player
from keepsake_ros.sources import SourceOptions, open_recording


def keepsake(*arguments, cwd=None):
    return json.loads(
        subprocess.check_output([*KEEPSAKE, *arguments, "--json"], cwd=cwd, timeout=300)
    )


@pytest.mark.slow
def test_a_real_camera_at_30_hz_gives_the_bank_that_replay_gives(graph, shared, dinov2_small):
    folder = shared / "data/tum_fr1_rpy"
    player = Player(graph.start(encoder=None).node)
    graph.connect(lambda: player.is_heard)
    playing = threading.Thread(
        target=player.play, args=[open_recording(folder, SourceOptions()).messages()]
    )
    playing.start()
    versions = set()
    while playing.is_alive():
        answer = graph.retrieve(camera(1.3, 0.7, 1.6, yaw=135, pitch=-30))
        assert answer.status.code == Status.OK
        versions.add(answer.version)
        playing.join(0.1)
    drops = graph.drops_after(723)
    assert drops.keys() <= {"redundant", "rate_limited"}
    assert len(versions) > 10

    live, replayed = graph.keyframes().keyframes, keepsake("replay", folder)
    assert len(live) == 32
    assert drops == replayed["dropped"]
    assert [(k.id, nanoseconds(k.stamp), k.pose.position.x) for k in live] == [
        (k["id"], k["stamp_ns"], k["position"][0]) for k in replayed["retained"]
    ]


def test_the_demo_runs_the_node_and_draws_the_result(tmp_path, dinov2_small):
    result = keepsake("demo", cwd=tmp_path)
    assert (result["frames_received"], len(result["retained"])) == (result["frames_sent"], 32)
    # The camera tours a room, and what stays is spread over the whole tour.
    retained = sorted(result["retained"])
    assert np.diff([0, *retained]).max() < retained[-1] / 4
    *seen, far_away = result["retrievals"]
    assert all(hit["id"] in result["retained"] and hit["score"] > 0.1 for hit in seen)
    assert far_away is None
    assert np.asarray(Image.open(tmp_path / "keepsake_demo.png")).std() > 30
