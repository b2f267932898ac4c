"""The default rule fits the scene's scale, its walls, and what the other picks leave unseen."""

import numpy as np
import pytest
from support import camera, features_along, random_poses

from keepsake_ros import InputError, Memory
from keepsake_ros.geometry.scale import fit_scene_depth


def wall(metres, dtype=np.float32):
    return np.full((12, 16), metres, dtype)


@pytest.mark.parametrize("depth", [0.4, 3, 40])
def test_the_scale_follows_the_scene_from_a_desk_to_a_street(device, depth):
    random = np.random.default_rng(0)
    places = random.uniform((-1, -1, -40), (1, 1, 40), (32, 3))
    poses = np.array([camera(depth * x, depth * y, yaw=yaw) for x, y, yaw in places])
    memory = Memory(device=device)
    memory.update(poses, features=features_along(poses, depth))
    assert depth / 2 < fit_scene_depth(memory.bank.poses, memory.bank.features) < depth * 2
    assert memory.retrieve(camera(y=1.3 * depth)).found.all()
    assert not memory.retrieve(camera(x=-80 * depth)).found.any()


def test_on_poses_alone_sparse_keyframes_mean_a_large_scene():
    memory = Memory()
    memory.update([camera(y=20 * step) for step in range(10)])
    assert memory.retrieve(camera(y=30)).found.all()
    memory.update([camera(y=-20)], tensors={"depth": [wall(0.2)]})
    assert memory.retrieve(camera(y=30)).found.all()


@pytest.mark.parametrize("depths", [(wall(0.3), wall(3)), (wall(300, np.uint16), wall(3))])
def test_a_view_from_behind_a_wall_loses(device, depths):
    poses = [camera(x=-0.5), camera(y=1.5)]
    blind, seeing = Memory(device=device), Memory(device=device)
    blind.update(poses)
    seeing.update(poses, tensors={"depth": depths})
    assert blind.retrieve(camera(), k=2).ids.tolist() == [[0, 1]]
    assert seeing.retrieve(camera(), k=2).ids.tolist() == [[1, -1]]


def test_a_view_from_beyond_the_wall_that_the_target_faces_loses():
    memory = Memory()
    memory.update([camera(x=0.6), camera(x=-1)], tensors={"depth": [wall(4), wall(1.5)]})
    assert memory.retrieve(camera(), k=2).ids.tolist() == [[1, -1]]


@pytest.mark.parametrize("depth", [None, wall(0), wall(np.nan), wall(np.inf)])
def test_missing_depth_hides_nothing(depth):
    memory = Memory()
    memory.update([camera(), camera(yaw=180)], tensors={"depth": [depth, wall(2)]})
    assert memory.retrieve(camera()).scores[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("tensors", [None, {"depth": [wall(3)] * 4}])
def test_several_picks_cover_the_target_together(device, tensors):
    memory = Memory(device=device)
    memory.update([camera(yaw=yaw) for yaw in (30, 31, 32, -45)], tensors=tensors)
    hits = memory.retrieve(camera(), k=4)
    assert hits.ids[0, :2].tolist() == [0, 3]
    assert sorted(hits.ids[0]) == [0, 1, 2, 3]
    assert (np.diff(hits.scores) <= 0).all()


def test_once_the_target_is_covered_another_viewpoint_beats_a_duplicate():
    memory = Memory()
    memory.update([camera(), camera(yaw=0.2), camera(y=0.7)])
    assert memory.retrieve(camera(), k=2).ids.tolist() == [[0, 2]]


def test_a_query_by_features_finds_the_look_alike_or_nothing(device):
    features, memory = np.eye(6), Memory(device=device)
    assert not memory.retrieve_by_image(features=features).found.any()
    memory.update(random_poses(4), features=features[:4])
    hits = memory.retrieve_by_image(features=[[0, 0.6, 0.8, 0, 0, 0], features[5]], k=3)
    assert hits.ids.tolist() == [[2, 1, -1], [-1, -1, -1]]
    assert hits.scores[0] == pytest.approx([0.8, 0.6, 0])
    with pytest.raises(InputError, match="length 2, and the keyframes' length 6"):
        memory.retrieve_by_image(features=np.ones((1, 2)))
    with pytest.raises(InputError, match="needs images and an encoder"):
        Memory(encoder="none").retrieve_by_image(np.zeros((1, 8, 8, 3), np.uint8))
