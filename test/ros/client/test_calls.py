"""The client's calls give what a Memory's do."""

import numpy as np
import pytest
import torch
from support import camera, random_images, random_poses

from keepsake_ros import Conventions, InputError, Memory
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.client.keyframe_cache import KeyframeCache

TURN = np.array([camera(x=0.02 * step, yaw=9 * step) for step in range(17)])


def assert_same_keyframe(ours, theirs):
    assert (ours.id, len(ours.block)) == (theirs.id, len(theirs.block))
    np.testing.assert_array_equal(ours.depth_grid, theirs.depth_grid)
    for frame, twin in zip(ours.block, theirs.block, strict=True):
        assert (frame.stamp_ns, frame.generation) == (twin.stamp_ns, twin.generation)
        np.testing.assert_allclose(frame.intrinsics, twin.intrinsics)
        np.testing.assert_allclose(frame.pose, twin.pose, atol=1e-9)
        assert torch.equal(frame.image, twin.image)
        assert frame.tensors.keys() == twin.tensors.keys()
        assert all(torch.equal(frame.tensors[name], twin.tensors[name]) for name in twin.tensors)


def assert_same_hits(ours, theirs):
    assert theirs.found.any()
    np.testing.assert_array_equal(ours.ids, theirs.ids)
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-5)
    np.testing.assert_allclose(ours.coverage, theirs.coverage, atol=1e-5)
    for id, keyframe in theirs.keyframes.items():
        assert_same_keyframe(ours.keyframes[id], keyframe)


def assert_same_render(ours, theirs):
    assert theirs.mask.any()
    # Stored poses crossed as quaternions, whose rounding may move a pixel on an edge.
    assert (ours.mask != theirs.mask).float().mean() < 0.002
    assert (ours.images != theirs.images).float().mean() < 0.01
    both = ours.mask & theirs.mask
    torch.testing.assert_close(ours.depth[both], theirs.depth[both], atol=1e-2, rtol=0)


def test_blocks_windows_joint_sets_and_renders_are_a_memorys(graph):
    settings = {"budget": 4, "recent_frames": 2, "encoder": "none"}
    graph.start(use_camera=False, **settings)
    memory = Memory(device="cpu", **settings)
    frames = {
        "images": random_images(17),
        "features": np.random.default_rng(0).normal(size=(5, 6)),
        "stamps": range(1, 18),
        "tensors": {"latent": torch.randn(5, 2, 3), "depth": torch.full((17, 6, 8), 2.0)},
    }
    with MemoryClient(graph.node) as client:
        added = client.update(TURN, **frames)
        change = memory.update(TURN, **frames)
        assert added == (change.ids, change.admitted, change.evicted, change.version)
        assert added.ids == [0, 1, 2, 3, 4]
        # The second time, the images come from the cache.
        for _ in range(2):
            assert [keyframe.id for keyframe in client.recent] == [3, 4]
            for ours, theirs in zip(client.recent, memory.recent, strict=True):
                assert_same_keyframe(ours, theirs)

        lenses = [(20 + step, 20 + step, 16, 12, 32, 24) for step in range(17)]
        for options in ({"joint": True}, {"skip_recent": 2}, {"intrinsics": lenses}):
            for rule in ("frustum", "memcam", "worldmem"):
                hits = client.retrieve(TURN, 2, rule, **options)
                assert_same_hits(hits, memory.retrieve(TURN, 2, rule, **options))
            assert_same_render(client.render(TURN, **options), memory.render(TURN, **options))
        with client.branch() as branch:
            branch.update([camera(yaw=270)], features=np.ones((1, 6)), images=random_images(1))
            assert branch.render(camera(yaw=270)).mask.all()
            assert not client.render(camera(yaw=270)).mask.any()
        with pytest.raises(InputError, match="skip_recent should be"):
            client.retrieve(TURN, skip_recent=-1)


@pytest.mark.slow
def test_conventions_are_stated_once(graph):
    graph.start(use_camera=False)
    conventions = Conventions(
        axes="opengl",
        world_to_camera=True,
        normalised_intrinsics=True,
        channels_first=True,
        image_range=(-1, 1),
    )
    poses = np.linalg.inv(TURN @ np.diag([1, -1, -1, 1]))
    images = torch.from_numpy(random_images(4)).permute(0, 3, 1, 2) / 127.5 - 1
    lens = (0.6, 0.8, 0.5, 0.5)
    memory = Memory(encoder="none", device="cpu", conventions=conventions)
    with MemoryClient(graph.node, conventions=conventions) as client:
        for each in (client, memory):
            each.update(poses[:4], images, intrinsics=lens)
        hits = client.retrieve(poses, intrinsics=lens)
        assert_same_hits(hits, memory.retrieve(poses, intrinsics=lens))
        torch.testing.assert_close(hits.keyframe(0).image, images[0])
        rendered = client.render(poses, lens)
        assert rendered.images.shape == (17, 3, 24, 32)
        assert_same_render(rendered, memory.render(poses, lens))
        np.testing.assert_allclose(client.camera_poses(poses), poses, atol=1e-9)
    with MemoryClient(graph.node) as plain:
        np.testing.assert_allclose(plain.retrieve(TURN[2]).keyframe(0).pose, TURN[2], atol=1e-9)


def test_the_cache_forgets_what_is_gone_and_all_of_another_instance():
    memory = Memory(encoder="none")
    memory.update(random_poses(3))
    cache = KeyframeCache()
    cache.update("first", {keyframe.id: keyframe for keyframe in memory}, [])
    promised = cache.held()
    cache.update("first", {}, [1, 7])
    assert list(cache.held().keyframes) == [0, 2]
    assert list(promised.keyframes) == [0, 1, 2]
    cache.update("second", {}, [])
    assert cache.held() == ("second", {})
