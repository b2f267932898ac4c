"""No query costs camera frames or holds up small queries."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from graph import chunk_of, image, tf
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from sensor_msgs.msg import Image
from support import camera, random_images, random_poses
from tf2_msgs.msg import TFMessage

from keepsake_ros import InputError, Memory
from keepsake_ros.intake.images import open_raw
from keepsake_ros.msg import Intrinsics, Query, Status
from keepsake_ros.ros.convert import fill, keyframe_messages, pose_message, tensor_from
from keepsake_ros.ros.memory_node.queries import replies
from keepsake_ros.srv import GetKeyframes, Render, Retrieve


def query_of(count, **fields):
    query = Query(**fields)
    fill(query.pose_matrices, np.tile(camera(), (count, 1, 1)))
    return query


def test_frames_and_small_queries_pass_long_ones_whose_queue_is_bounded(graph, tmp_path):
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    graph.start(env=os.environ | {"PYTHONPATH": path}, rule="held_rule:Held", gate=False)
    images = graph.publisher(Image, "image")
    tree = graph.publisher(TFMessage, "/tf")
    graph.add(chunk_of([camera()]))
    long_ones = [graph.request(Retrieve, "retrieve", query=query_of(300)) for _ in range(8)]
    graph.wait((tmp_path / "held").exists)

    busy = graph.call(Retrieve, "retrieve", query=query_of(300)).retrieval.status
    assert (busy.code, busy.message[:14]) == (Status.BUSY, "8 long queries")
    for second in range(1, 6):
        tree.publish(tf(second, 9))
        images.publish(image(second))
    assert graph.drops_after(6) == {}
    assert list(graph.retrieve(camera(), rule="frustum").ids) == [0]
    assert list(graph.retrieve(*[camera()] * 76).ids) == [0] * 76
    assert len(graph.call(Render, "render", query=query_of(1)).images) == 1
    assert not any(call.done() for call in long_ones)

    (tmp_path / "released").touch()
    graph.wait(lambda: all(call.done() for call in long_ones))
    assert all(list(call.result().retrieval.ids) == [0] * 300 for call in long_ones)

    # Cleaning up answers a query that is running, and does not wait for it.
    for name in ("held", "released"):
        (tmp_path / name).unlink()
    running = graph.request(Retrieve, "retrieve", query=query_of(300))
    graph.wait((tmp_path / "held").exists)
    for id in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_CLEANUP):
        assert graph.call(ChangeState, "change_state", transition=Transition(id=id)).success
    graph.wait(running.done)
    assert running.result().retrieval.status.code == Status.INACTIVE
    (tmp_path / "released").touch()


@pytest.mark.slow
def test_requests_past_a_limit_or_naming_code_are_refused(graph, tmp_path):
    graph.start(budget=128, use_camera=False).add(chunk_of(random_poses(128)))
    (tmp_path / "planted.py").write_text("open('imported', 'w')")
    wide = Intrinsics(fx=900.0, fy=900.0, cx=960.0, cy=540.0)
    both = query_of(1, poses=[pose_message(camera())])
    refusals = {
        "the limit is 67,108,864": (Retrieve, query_of(4096, k=100, rule="worldmem")),
        "the limit for one reply": (Retrieve, query_of(520, k=1024)),
        "the limit is 256 MB": (Render, query_of(20, intrinsics=wide)),
        "at most 262,144 ids": (Retrieve, query_of(1, exclude_ids=range(300_000))),
        "1 to 16384 poses": (Render, query_of(16385)),
        "16 numbers for each pose": (Retrieve, Query(pose_matrices=[1.0])),
        "not both": (Retrieve, both),
        "2 poses but 1 pose_intrinsics": (Retrieve, query_of(2, pose_intrinsics=[wide])),
        "a render uses the node's rule": (Render, query_of(1, rule="memcam")),
        "'planted:Rule' names code": (Retrieve, query_of(1, rule="planted:Rule")),
        "'planted:Other' names code": (Render, query_of(1, rule="planted:Other")),
    }
    for cause, (service, query) in refusals.items():
        reply = graph.call(service, service.__name__.lower(), query=query)
        status = getattr(reply, "retrieval", reply).status
        assert status.code == Status.INVALID
        assert cause in status.message
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_a_large_reply_is_built_whole_and_names_what_is_gone(graph):
    pixels = random_images(3, height=1500, width=1500)
    instance = graph.start(use_camera=False).add(chunk_of(random_poses(3), pixels)).instance
    for keyframe, expected in zip(graph.keyframes().keyframes, pixels, strict=True):
        np.testing.assert_array_equal(open_raw(keyframe.image).decode(), expected)
    reply = graph.keyframes(ids=[0], held_ids=[0, 1, 9], held_instance=instance)
    assert (reply.keyframes[0].image.width, list(reply.gone_ids)) == (0, [9])


def test_only_the_pixels_that_are_sent_count_towards_a_replys_limit(monkeypatch):
    memory = Memory(encoder="none")
    memory.update(random_poses(3), random_images(3))
    bank = memory.bank
    monkeypatch.setattr(replies, "MAX_REPLY_BYTES", 2 * bank.keyframes[0].nbytes)
    with pytest.raises(InputError, match="fewer keyframes at a time"):
        replies.Shipment.of(bank.keyframes, bank.instance, GetKeyframes.Request(), bank)
    holding = GetKeyframes.Request(held_ids=[1], held_instance=bank.instance)
    assert replies.Shipment.of(bank.keyframes, bank.instance, holding, bank).held == {1}


def test_a_replys_pixels_leave_a_gpu_in_one_crossing_on_the_query_stream(fake_gpu):
    memory = Memory(encoder="none", device="cuda")
    images = random_images(8)
    latents = torch.randn(2, 3).bfloat16()
    memory.update([camera(yaw=yaw) for yaw in range(8)], images, tensors={"latent": latents})
    rendered = memory.render([camera(), camera(yaw=5)])
    with fake_gpu.crossings() as found:
        messages = keyframe_messages(list(memory))
        replies.rendered_messages(rendered)
    assert [(each.kind, each.on_query_stream) for each in found] == [("download", True)] * 2
    frames = [frame for message in messages for frame in (*message.earlier_frames, message)]
    np.testing.assert_array_equal([open_raw(frame.image).decode() for frame in frames], images)
    assert torch.equal(tensor_from(messages[1].tensors[0]), latents[1])
