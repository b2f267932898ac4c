import numpy as np
import pytest
import torch
from retrieval import rooms
from support import camera, features_along

from keepsake_ros.geometry.scale import fit_scene_depth


def fitted(poses, features_of, kept):
    ids = np.linspace(0, len(poses) - 1, kept).astype(np.int64)
    features = None
    if features_of:
        features = torch.nn.functional.normalize(torch.tensor(features_of(poses[ids])).float())
    return fit_scene_depth(torch.tensor(poses[ids]), features, ids)


@pytest.mark.parametrize("kept", [16, 32, 128, 1024])
@pytest.mark.parametrize("features_of", [None, rooms.features_of])
def test_rooms_stay_room_sized_however_few_keyframes_are_left(features_of, kept):
    tour = rooms.tour(range(100), 20, np.random.default_rng(0))
    assert 1 < fitted(tour, features_of, kept) < 4


@pytest.mark.parametrize("kept", [16, 32, 128])
def test_a_slow_drive_along_a_corridor_does_not_become_a_street(kept):
    corridor = np.array([camera(x=0.05 * step) for step in range(4000)])
    assert fitted(corridor, None, kept) == pytest.approx(2)


@pytest.mark.parametrize("kept", [16, 32, 1024])
def test_a_street_keeps_its_size(kept):
    street = np.array([camera(x=step / 2, yaw=10 * np.sin(step / 90)) for step in range(2000)])
    assert 10 < fitted(street, lambda poses: features_along(poses, 20), kept) < 40


def test_a_drone_that_circles_is_not_taken_for_a_room():
    flight = rooms.tour([0, 1], 150, np.random.default_rng(0))
    flight[:, :3, 3] *= 30
    assert fitted(flight, None, 32) > 15
