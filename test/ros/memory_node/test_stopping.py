import re
import signal

import pytest
from graph import PATIENCE, chunk_of, image, tf
from sensor_msgs.msg import Image
from support import camera, random_poses
from tf2_msgs.msg import TFMessage

from keepsake_ros import Memory
from keepsake_ros.msg import FrameChunk, Status
from keepsake_ros.srv import AddFrames


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_every_frame_that_was_taken(graph, tmp_path, tiny_encoder, number):
    graph.start(
        encoder=tiny_encoder,
        encoder_size=448,
        snapshot_folder=tmp_path,
        map_id="lab",
        policy="fifo",
        chunk=50,
        stall_timeout=600,
        shutdown_timeout=PATIENCE,
    )
    graph.publisher(TFMessage, "/tf").publish(tf(1, 7))
    graph.publisher(Image, "image").publish(image(1))
    graph.readings(frames_pending=1)
    calls = [
        graph.request(AddFrames, "add_frames", chunk=chunk_of(random_poses(8, seed)))
        for seed in range(3)
    ]
    # Refused at once, but only after the node has taken the three before it.
    graph.add(FrameChunk())
    graph.process.send_signal(number)
    # Launch sends SIGTERM to a node that takes long.
    graph.process.terminate()
    graph.wait_for_exit(lambda: all(call.done() for call in calls))
    assert [call.result().status.code for call in calls] == [Status.OK] * 3
    saved = Memory.load(tmp_path / "auto+lab.keepsake")
    assert saved.ids == list(range(25))
    assert saved[24].pose[0, 3] == 7
    assert "stopping with 25 keyframes: 25 frames received, 25 considered\n" in graph.log


@pytest.mark.slow
def test_what_cannot_be_finished_in_time_is_counted(graph, tmp_path, tiny_encoder):
    options = {"snapshot_folder": tmp_path, "map_id": "lab", "shutdown_timeout": 0}
    graph.start(encoder=tiny_encoder, encoder_size=1036, **options).add(chunk_of([camera()]))
    for seed in range(2):
        graph.request(AddFrames, "add_frames", chunk=chunk_of(random_poses(120, seed)))
    graph.readings(frames_pending=240)
    assert graph.stop() == 0
    assert re.search("241 frames received, 1 considered, 240 dropped as inactive\n", graph.log)
    assert "Traceback" not in graph.log
    assert Memory.load(tmp_path / "auto+lab.keepsake").ids == [0]
