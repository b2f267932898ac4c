import threading

import numpy as np
import pytest
import torch
from std_srvs.srv import Trigger
from support import camera, random_images, random_poses

from keepsake_ros import InputError, Memory, MemoryFullError
from keepsake_ros.errors import UnreachableError
from keepsake_ros.msg import FrameChunk, Status
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.srv import AddFrames, EditKeyframes


@pytest.fixture
def client(graph):
    with MemoryClient(graph.node) as client:
        yield client


def test_it_answers_as_a_memory_does_and_holds_only_what_is_retained(graph, client):
    graph.start(budget=6, use_camera=False)
    memory = Memory(budget=6)
    for seed in range(3):
        poses, random = random_poses(8, seed, spread=0.3), np.random.default_rng(seed)
        frames = {
            "images": random_images(8, seed),
            "features": random.normal(size=(8, 5)),
            "origin": ["observed", "generated"] * 4,
            "generations": range(8),
            "stamps": range(1, 9),
            "tensors": {"latent": torch.randn(8, 2, 3).bfloat16()},
        }
        added, change = client.update(poses, **frames), memory.update(poses, **frames)
        assert added == (change.ids, change.admitted, change.evicted, change.version)
        assert set(client.cached_ids) <= set(memory.ids)
        for origin in (None, "observed"):
            ours, theirs = (each.retrieve(poses, 2, origin=origin) for each in (client, memory))
            np.testing.assert_array_equal(ours.ids, theirs.ids)
    for id, keyframe in ours.keyframes.items():
        assert torch.equal(keyframe.image, memory[id].image)
        assert torch.equal(keyframe.tensors["latent"], memory[id].tensors["latent"])
        assert keyframe.intrinsics == memory[id].intrinsics
    again = client.retrieve(poses, 2, origin="observed")
    assert all(again.keyframes[id].image is each.image for id, each in ours.keyframes.items())

    with MemoryClient(graph.node) as other:
        other.update(random_poses(30, 9), features=random.normal(size=(30, 5)))
    kept = set(client.ids)
    assert not kept >= set(ours.keyframes)
    graph.wait(lambda: set(client.cached_ids) <= kept)
    with pytest.raises(InputError, match="rule should be one of"):
        client.retrieve(camera(), rule="nearest")


@pytest.mark.slow
def test_it_works_inside_a_callback_and_across_a_kill_of_the_node(graph, client):
    graph.start(use_camera=False)
    old, new = random_images(2)
    client.update([camera()], [old])
    answers = []
    timer = graph.node.create_timer(0.01, lambda: answers.append(client.retrieve(camera())))
    graph.wait(lambda: answers)
    timer.cancel()
    np.testing.assert_array_equal(answers[0].keyframe(0).image, old)

    first_instance = client.instance
    graph.process.kill()
    graph.process.wait()
    adding = threading.Thread(target=client.update, args=([camera()], [new]))
    adding.start()
    graph.start(use_camera=False)
    graph.wait(lambda: not adding.is_alive())
    assert client.ids == [0]
    np.testing.assert_array_equal(client.retrieve(camera()).keyframe(0).image, new)
    assert client.instance != first_instance
    late = graph.call(AddFrames, "add_frames", chunk=FrameChunk(), instance=first_instance)
    assert late.status.code == Status.STALE


@pytest.mark.slow
def test_branches_are_bounded_and_leave_the_memory_untouched(graph, client):
    graph.start(budget=4, max_branches=1, use_camera=False)
    client.update([camera()], random_images(1))
    with client.branch(budget=3) as branch:
        branch.update(
            [camera(yaw=180 + yaw) for yaw in range(9)], random_images(9), origin="generated"
        )
        assert len(branch.ids) == 3
        assert branch.retrieve([camera(), camera(yaw=180)]).found.all()
        assert not client.retrieve(camera(yaw=180)).found.any()
        with pytest.raises(MemoryFullError, match="max_branches is 1"), client.branch(name="more"):
            pass
        with MemoryClient(graph.node) as restarted, restarted.branch() as replacement:
            assert replacement.ids == [0]
            with pytest.raises(InputError, match="is not open"):
                branch.retrieve(camera())
    assert graph.drops_after(10) == {}
    graph.readings(branches=0, version=1, keyframes=1)


@pytest.mark.slow
def test_a_robot_without_a_pose_asks_by_image(graph, client, tiny_encoder):
    graph.start(encoder=tiny_encoder, use_camera=False)
    images = random_images(5) // 4 + np.uint8([[[[45 * n, 0, 180 - 45 * n]]] for n in range(5)])
    client.update(random_poses(5), images)
    hits = client.retrieve_by_image(images[[3, 1]], k=2)
    assert hits.ids[:, 0].tolist() == [3, 1]
    np.testing.assert_allclose(hits.keyframe(0).pose, random_poses(5)[3], atol=1e-9)
    assert 3 not in client.retrieve_by_image(images[3:4], exclude=[3]).ids
    assert graph.drops_after(5) == {}


@pytest.mark.slow
def test_it_frees_the_newest_keyframes_too_and_refuses_stamps_that_ros_cannot_carry(graph, client):
    graph.start(use_camera=False)
    client.update(random_poses(4), random_images(4))
    client.retrieve(random_poses(4))
    assert client.cached_ids == [0, 1, 2, 3]
    graph.call(EditKeyframes, "forget", ids=[0, 3])
    graph.wait(lambda: client.cached_ids == [1, 2])
    with pytest.raises(InputError, match="stamps should be"):
        client.update([camera()], stamps=[2**62])


@pytest.mark.slow
def test_a_call_that_a_paused_node_never_takes_says_so(graph):
    assert graph.start(use_camera=False).call(Trigger, "pause").success
    paused = pytest.raises(UnreachableError, match="last said: the node is paused")
    with MemoryClient(graph.node, timeout=5) as client, paused:
        client.update(camera())


def test_an_absent_node_is_named(graph):
    absent = pytest.raises(UnreachableError, match="'nobody' did not answer")
    with MemoryClient(graph.node, "nobody", timeout=0.3) as client, absent:
        client.retrieve(camera())
