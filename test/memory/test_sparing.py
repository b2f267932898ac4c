"""Updates from images leave out the encoding of frames whose look their neighbours tell."""

import cv2
import numpy as np
import pytest
import torch
from support import camera, features_along

from keepsake_ros import Memory

SECOND = 10**9
BUDGET = 8
ROUTE = np.array([camera(x=0.06 * step, yaw=2 * step) for step in range(80)])
LOOKS = features_along(ROUTE, 2)
OTHER_LOOKS = np.roll(LOOKS, 300, axis=1)


class Robot:
    """It stands in for the encoder too: an image's first pixel says which features it has."""

    identity = "a table"

    def __init__(self, **settings):
        self.memory = Memory(budget=BUDGET, device="cpu", **settings)
        self.memory.encoder = self
        # By id.
        self.looks, self.encoded = [], []

    def __call__(self, images):
        ids = [256 * int(image[0, 0, 0]) + int(image[0, 0, 1]) for image in images]
        self.encoded += ids
        return torch.tensor(np.array([self.looks[id] for id in ids]))

    def see(self, poses, looks, seeds, **options):
        """Four frames to an update, ten a second. Gives their ids."""
        ids = range(len(self.looks), len(self.looks) + len(poses))
        self.looks += list(looks)
        images = [picture(seed, id) for seed, id in zip(seeds, ids, strict=True)]
        stamps = SECOND + np.array(ids) * SECOND // 10
        for start in range(0, len(poses), 4):
            chunk = slice(start, start + 4)
            self.memory.update(poses[chunk], images[chunk], stamps=stamps[chunk], **options)
        return ids

    def drive(self, looks=LOOKS, first_seed=0, **options):
        return self.see(ROUTE, looks, range(first_seed, first_seed + len(ROUTE)), **options)

    def share_encoded(self, ids):
        return np.isin(ids, self.encoded).mean()

    def share_of_answers(self, ids, poses=ROUTE):
        return np.isin(self.memory.retrieve(poses).ids[:, 0], ids).mean()

    def revisit_error(self):
        looks = LOOKS / np.linalg.norm(LOOKS, axis=1, keepdims=True)
        return (1 - looks @ self.memory.bank.features.numpy().T).min(1).mean()


def picture(seed, id):
    """The route's pictures, with seeds from 0, are all alike. Those from 1000 differ from them."""
    patches = np.random.default_rng(seed // 1000).integers(60, 180, (3, 4, 3), np.uint8)
    image = cv2.resize(patches, (64, 48), interpolation=cv2.INTER_NEAREST)
    image[0, 0, :2] = divmod(id, 256)
    return image


def test_a_second_lap_encodes_few_frames_and_remembers_as_well():
    robot, thorough = Robot(), Robot(guess_features=False)
    for each in (robot, thorough):
        each.drive()
        second_lap = each.drive()
    assert 0.25 <= robot.share_encoded(second_lap) <= 0.6
    assert len(set(robot.encoded)) == len(robot.encoded)
    assert thorough.share_encoded(second_lap) == 1
    assert robot.revisit_error() <= 1.1 * thorough.revisit_error()


@pytest.mark.parametrize("recent_frames", [0, 3])
def test_every_keyframe_has_the_features_of_its_own_image(recent_frames):
    robot = Robot(recent_frames=recent_frames)
    for start in range(0, len(ROUTE), 4):
        steps = range(start, start + 4)
        robot.see(ROUTE[steps], LOOKS[steps], steps)
        own = LOOKS[robot.memory.ids]
        own = own / np.linalg.norm(own, axis=1, keepdims=True)
        np.testing.assert_allclose(robot.memory.bank.features, own, atol=1e-6)
    assert len(robot.encoded) < len(ROUTE)


@pytest.mark.parametrize("first_seed", [0, 1000], ids=["same thumbnails", "other thumbnails"])
def test_a_route_that_has_changed_is_followed(first_seed):
    robot = Robot()
    robot.drive()
    changed = robot.drive(OTHER_LOOKS, first_seed)
    assert robot.share_of_answers(changed) == 1


def test_a_passer_by_at_a_keyframe_is_encoded_and_does_not_become_the_answer():
    robot = Robot()
    robot.drive()
    place = robot.memory.ids[3]
    parked = ROUTE[[place] * 4]
    looks = [*OTHER_LOOKS[:3], LOOKS[place]]
    person = robot.see(parked, looks, [1000, 1001, 1002, place])[:3]
    assert robot.share_encoded(person) == 1
    assert robot.share_of_answers(person, parked) == 0


def test_frames_that_lie_far_apart_in_a_new_place_are_all_encoded():
    robot = Robot()
    robot.drive()
    elsewhere = np.array([camera(x=-50 * step) for step in range(1, 5)])
    assert robot.share_encoded(robot.see(elsewhere, OTHER_LOOKS[::20], range(4))) == 1


@pytest.mark.parametrize(
    ("settings", "options"), [({"policy": "keepsake"}, {}), ({}, {"origin": "generated"})]
)
def test_other_policies_and_generated_frames_are_never_guessed(settings, options):
    robot = Robot(**settings)
    robot.drive()
    assert robot.share_encoded(robot.drive(**options)) == 1
