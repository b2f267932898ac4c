import array
import subprocess
import sys

import numpy as np
import pytest
import torch
from graph import chunk_of, image
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from support import ROOT, camera, random_images, random_poses

from keepsake_ros import Memory
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import Transform
from keepsake_ros.msg import Frame, FrameChunk, Intrinsics, Query, Retrieval, Status, Tensor
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import pose_message, poses_from, tensor_from, tensor_message
from keepsake_ros.ros.player import Player
from keepsake_ros.srv import AddFrames, Retrieve


def test_an_acknowledged_chunk_is_seen_by_the_next_query(graph, tiny_encoder):
    graph.start(budget=6, encoder=tiny_encoder, precision="float32")
    twin = Memory(budget=6, encoder=tiny_encoder, precision="float32")
    for seed in range(3):
        poses, images = random_poses(9, seed), random_images(9, seed)
        reply = graph.add(chunk_of(poses, images))
        change = twin.update(poses, images, origin="generated")
        assert (reply.status.code, reply.version) == (Status.OK, seed + 1)
        assert (list(reply.ids), list(reply.retained)) == (change.ids, change.admitted)
        assert list(reply.evicted) == change.evicted

        answer = graph.retrieve(poses[-1], request_id="mine")
        assert (answer.request_id, answer.instance) == ("mine", reply.instance)
        assert (answer.version, list(answer.ids)) == (reply.version, change.ids[-1:])
        np.testing.assert_array_equal(open_raw(answer.keyframes[0].image).decode(), images[-1])
        np.testing.assert_allclose(poses_from([answer.keyframes[0].pose])[0], poses[-1], atol=1e-12)
    for rule in ("frustum", "memcam", "worldmem"):
        answer = graph.retrieve(*poses, k=2, rule=rule, exclude_ids=[26])
        hits = twin.retrieve(poses, k=2, rule=rule, exclude=[26])
        assert (list(answer.ids), list(answer.found)) == (
            hits.ids.ravel().tolist(),
            hits.found.ravel().tolist(),
        )
        np.testing.assert_allclose(answer.scores, hits.scores.ravel(), atol=1e-5)


@pytest.mark.slow
def test_replies_leave_out_only_the_images_held_from_this_instance(graph):
    instance = graph.start().add(chunk_of([camera(), camera(yaw=20)])).instance

    def widths(**fields):
        return [k.image.width for k in graph.retrieve(camera(), camera(), k=2, **fields).keyframes]

    assert widths() == [32, 32]
    assert widths(held_ids=[0], held_instance=instance) == [0, 32]
    assert widths(held_ids=[0], held_instance="an earlier run") == [32, 32]
    assert widths(omit_images=True) == [0, 0]
    nothing = graph.retrieve(camera(yaw=190))
    assert (nothing.status.code, list(nothing.found), list(nothing.keyframes)) == (
        Status.OK,
        [False],
        [],
    )


@pytest.mark.slow
def test_topics_carry_full_size_chunks_and_queries(graph):
    graph.start()
    replies = graph.listen(Retrieval, "keepsake/retrievals", qos.REPLIES)
    frames = graph.publisher(FrameChunk, "keepsake/frames")
    queries = graph.publisher(Query, "keepsake/queries")
    poses = random_poses(76)
    frames.publish(chunk_of(poses, random_images(76, height=352, width=640)))
    assert graph.drops_after(76) == {}
    queries.publish(Query(request_id="q7", poses=[pose_message(poses[75])]))
    reply = graph.wait(lambda: replies)[0]
    assert (reply.request_id, list(reply.ids), reply.keyframes[0].image.height) == ("q7", [75], 352)


def test_features_tensors_intrinsics_stamps_and_origin_come_back(graph):
    latent, depth = torch.randn(4, 3, 2).bfloat16(), torch.rand(24, 32)
    tensors = [tensor_message("latent", latent), tensor_message("depth", depth)]
    lens = Intrinsics(fx=40.0, fy=41.0, cx=15.0, cy=11.0)
    chunk = chunk_of([camera(), camera(x=1)], features=[1.0, 2.0], tensors=tensors, intrinsics=lens)
    chunk.header.stamp.sec, chunk.frames[1].stamp.sec = 5, 9
    chunk.frames[1].origin = Frame.OBSERVED
    graph.start().add(chunk)

    first, second = graph.keyframes().keyframes
    assert [(k.stamp.sec, k.origin) for k in (first, second)] == [
        (5, Frame.GENERATED),
        (9, Frame.OBSERVED),
    ]
    assert second.intrinsics == Intrinsics(fx=40.0, fy=41.0, cx=15.0, cy=11.0, width=32, height=24)
    assert torch.equal(tensor_from(second.tensors[0]), latent)
    assert torch.equal(tensor_from(second.tensors[1]), depth)
    some = graph.keyframes(ids=[1, 44])
    assert ([k.id for k in some.keyframes], list(some.missing)) == ([1], [44])
    assert "started anew" in graph.keyframes(ids=[1], instance="earlier").status.message


@pytest.mark.slow
def test_poses_in_another_frame_go_through_tf(graph):
    player = Player(graph.start().node)
    player.publish(
        Transform(0, "map", "dream", (10.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), static=True)
    )
    graph.wait(lambda: not graph.retrieve(camera(), header=Header(frame_id="dream")).status.code)
    chunk = chunk_of([camera(x=1)])
    chunk.header.frame_id = "/dream"
    graph.add(chunk)
    answer = graph.retrieve(camera(x=1), header=Header(frame_id="dream"))
    assert (answer.header.frame_id, answer.keyframes[0].pose.position.x) == ("map", 11)
    assert list(answer.scores) == [1]
    refused = graph.retrieve(camera(), header=Header(frame_id="moon")).status
    assert refused.code == Status.NO_TRANSFORM
    assert "dream, map" in refused.message


def broken(field, value):
    chunk = chunk_of(random_poses(2))
    *path, name = field.split(".")
    target = chunk.frames[1]
    for step in path:
        target = getattr(target, step)
    setattr(target, name, value)
    return chunk


@pytest.mark.slow
def test_malformed_requests_get_a_cause_and_leave_the_memory_as_it_was(graph):
    graph.start().add(chunk_of([camera()]))
    before = graph.keyframes()
    chunks = {
        "1 to 8192 frames": FrameChunk(),
        "pose 1: the position": broken("pose.position.x", float("nan")),
        "pose 1: the quaternion": broken("pose.orientation.w", 7.0),
        "frame 1: a 32x24 rgb8 image needs 2304 bytes": broken("image.data", array.array("B", [1])),
        "frame 1: 16UC1 is a depth image": broken("image.encoding", "16UC1"),
        "frame 0 lacks features": broken("features", [1.0]),
        "one memory takes one kind": chunk_of([camera()], features=[1.0]),
        "focal lengths": broken("intrinsics.fx", -5.0),
        "GENERATED or OBSERVED": broken("origin", 9),
        "needs 16 bytes": broken("tensors", [Tensor(name="z", dtype="float32", shape=[4])]),
        "the dtype 'object'": broken("tensors", [Tensor(name="z", dtype="object")]),
    }
    statuses = {cause: graph.add(chunk).status for cause, chunk in chunks.items()}
    statuses["k should be"] = graph.retrieve(camera(), k=0).status
    statuses["rule should be"] = graph.retrieve(camera(), rule="best").status
    statuses["1 to 16384 poses"] = graph.retrieve().status
    for cause, status in statuses.items():
        assert status.code == Status.INVALID
        assert cause in status.message
    after = graph.keyframes()
    assert (after.version, after.keyframes) == (before.version, before.keyframes)
    assert graph.drops_after(20) == {"bad_chunk": 19}
    assert list(graph.add(chunk_of([camera()])).ids) == [1]


@pytest.mark.slow
def test_while_it_encodes_queries_are_answered_and_a_full_queue_says_busy(graph, dinov2_small):
    graph.start(encoder=dinov2_small, queue_frames=80, device="cpu")
    assert graph.add(chunk_of([camera()])).version == 1
    graph.call(Retrieve, "retrieve")
    slow = graph.request(AddFrames, "add_frames", chunk=chunk_of(random_poses(76)))
    refused = graph.add(chunk_of(random_poses(10)))
    assert (refused.status.code, list(refused.ids)) == (Status.BUSY, [])
    assert graph.retrieve(camera()).version == 1
    graph.wait(slow.done)
    assert slow.result().version == 2
    assert graph.drops_after(87) == {"overload": 10}


@pytest.mark.slow
def test_the_example_generator_runs(graph):
    graph.start(use_camera=False).readings()
    command = [sys.executable, ROOT / "examples/generator.py", *graph.arguments]
    lines = subprocess.check_output(command, text=True, timeout=90).splitlines()
    assert lines[0].startswith("0 of 19 poses had been seen")
    assert lines[-1].startswith("19 of 19 poses had been seen")


@pytest.mark.slow
def test_a_burst_of_chunks_and_queries_is_taken_whole(graph):
    frames = graph.start().publisher(FrameChunk, "keepsake/frames", qos.REQUESTS)
    graph.retrieve(camera())
    graph.add(chunk_of([camera()]))
    chunks = [chunk_of(random_poses(1, seed)) for seed in range(76)]
    for chunk in chunks:
        frames.publish(chunk)
    calls = [graph.request(AddFrames, "add_frames", chunk=chunk) for chunk in chunks[:40]]
    calls += [graph.request(Retrieve, "retrieve") for _ in range(40)]
    graph.wait(lambda: all(call.done() for call in calls))
    assert graph.drops_after(1 + 76 + 40) == {}


@pytest.mark.slow
def test_a_chunk_cannot_shut_the_camera_out(graph, tiny_encoder):
    images = graph.start(encoder=tiny_encoder).publisher(Image, "image")
    graph.wait(lambda: images.publish(image(1)) or graph.readings()["frames_received"] != "0")
    for chunk in (FrameChunk(frames=[Frame()]), chunk_of([camera()], features=[1.0, 2.0])):
        assert "must have images, or features of length 64" in graph.add(chunk).status.message
    assert graph.add(chunk_of([camera()])).status.code == Status.OK


@pytest.mark.slow
def test_the_unbounded_policy_stops_at_its_limit(graph):
    graph.start(policy="unbounded", budget=2, budget_mb=0.1)
    codes = [graph.add(chunk_of(random_poses(5))).status.code for _ in range(7)]
    assert codes == [Status.OK] * 6 + [Status.FULL]
    assert graph.drops_after(35) == {"full": 5}
    assert [keyframe.id for keyframe in graph.keyframes().keyframes] == list(range(30))
