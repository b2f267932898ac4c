"""Look-alike places, darkness, passers-by and real changes."""

import cv2
import numpy as np
import pytest
from support import camera, features_along

from keepsake_ros import Memory

SECOND = 10**9
ROUTE = np.array([camera(x=0.12 * step, yaw=3 * step) for step in range(120)])
LIT = features_along(ROUTE, 2)
OTHER = np.roll(LIT, 300, axis=1)


def picture(seed, brightness=1.0):
    """Patches of colour, with a sensor's noise."""
    patches = np.random.default_rng(seed).uniform(60, 180, (6, 8, 3))
    levels = cv2.resize(patches, (64, 48), interpolation=cv2.INTER_NEAREST) * brightness
    # A lamp's glimmer, so that a dark picture is not merely blank.
    levels[:, 20:24] += 12
    return (
        (levels + np.random.default_rng(seed + 1).normal(0, 2, levels.shape)).clip(0).astype("u1")
    )


class Robot:
    """It sends four frames to an update, ten a second."""

    def __init__(self, **settings):
        self.memory, self.now_ns = Memory(**settings), SECOND

    def see(self, poses, features, images=None, depths=None):
        ids = []
        for start in range(0, len(poses), 4):
            chunk = slice(start, start + 4)
            stamps = self.now_ns + np.arange(len(poses[chunk])) * SECOND // 10
            self.now_ns = stamps[-1] + SECOND // 10
            ids += self.memory.update(
                poses[chunk],
                images and images[chunk],
                features[chunk],
                stamps=stamps,
                tensors=depths and {"depth": depths[chunk]},
            ).ids
        return ids

    def drive(self, features, brightness=1.0):
        return self.see(ROUTE, features, [picture(step, brightness) for step in range(len(ROUTE))])

    def share_of_answers(self, ids, poses=ROUTE):
        return np.isin(self.memory.retrieve(poses).ids[:, 0], ids).mean()


@pytest.mark.parametrize("metres", [20, 1000])
@pytest.mark.parametrize("laps", [2, 6])
def test_two_places_that_look_alike_each_keep_a_share(shared, metres, laps):
    data = np.load(shared / "conformance/keepsake_hololens_000.npz")
    here, features, robot = data["poses"], data["features"].astype(np.float32), Robot()
    there = here.copy()
    there[:, 0, 3] += metres
    first = robot.see(here, features)
    for _ in range(laps):
        robot.see(there, features)
    assert {2: 10, 6: 5}[laps] <= len(set(first) & set(robot.memory.ids)) <= 16


@pytest.mark.parametrize("laps", [1, 4])
@pytest.mark.parametrize("budget", [16, 1000])
def test_the_lit_keyframes_stay_and_answer_when_the_lights_go_off(budget, laps):
    robot = Robot(budget=budget)
    lit = robot.drive(LIT)
    for _ in range(laps):
        robot.drive(OTHER, brightness=0.05)
    assert len(set(lit) & set(robot.memory.ids)) >= min(budget - 1, len(lit))
    assert robot.share_of_answers(lit) == 1


def test_a_robot_that_works_only_by_night_remembers_its_route():
    by_night, by_day = Robot(budget=16), Robot(budget=16)
    by_night.drive(LIT, brightness=0.05)
    by_day.drive(LIT)
    assert np.diff([0, *by_night.memory.ids]).max() <= 2 * len(ROUTE) / 16
    night, day = (robot.memory.retrieve(ROUTE).scores.mean() for robot in (by_night, by_day))
    assert night == pytest.approx(day, rel=0.1)


@pytest.mark.parametrize("first_brightness", [1.0, 0.05])
def test_the_memory_follows_a_route_that_has_changed_or_is_lit_at_last(first_brightness):
    robot = Robot(budget=16)
    robot.drive(LIT, first_brightness)
    changed = robot.see(ROUTE, OTHER, [picture(1000 + step) for step in range(len(ROUTE))])
    assert robot.share_of_answers(changed) == 1


@pytest.mark.parametrize("budget", [16, 1000])
@pytest.mark.parametrize("unlikeness", [0.15, 1.0])
@pytest.mark.parametrize("place", [20, 55, 90])
def test_after_a_passer_by_the_clear_view_is_the_answer(place, unlikeness, budget):
    robot = Robot(budget=budget)
    robot.drive(LIT)
    parked = ROUTE[[place]]
    robot.see(parked, LIT[[place]], [picture(place)])
    robot.now_ns += 20 * SECOND
    person = []
    for step in range(6):
        blocked = picture(place)
        blocked[8:, 8 * step : 8 * step + 20] = (250, 10, 10)
        look = (1 - unlikeness) * LIT[[place]] + unlikeness**0.5 * OTHER[[step]]
        person += robot.see(parked, look, [blocked])
        robot.now_ns += SECOND // 2
    # The gate passes the clear view once, and then nothing until the robot moves.
    robot.see(parked, LIT[[place]], [picture(place)])
    assert robot.share_of_answers(person, parked) == 0
    robot.now_ns += 60 * SECOND
    onwards = range(place + 1, len(ROUTE))
    robot.see(ROUTE[onwards], LIT[onwards], list(map(picture, onwards)))
    assert robot.share_of_answers(person) == 0
    assert robot.memory.retrieve(parked).found.all()


def test_the_surface_of_someone_who_has_left_claims_no_slot():
    robot, poses = Robot(budget=3), np.array([camera(), camera(yaw=120), camera(yaw=240)])
    wall, person = np.full((2, 12, 16), 4.0)
    person[:, 2:14] = 1
    blocked = robot.see(poses[[0] * 20], LIT[[0] * 20], depths=[person] * 20)
    robot.see(poses, LIT[[0, 40, 80]][:], depths=[wall] * 3)
    robot.see(poses[[0]], LIT[[0]], depths=[wall])
    robot.see(poses[[2]], LIT[[80]], depths=[wall])
    assert not set(blocked) & set(robot.memory.ids)


@pytest.mark.parametrize("budget", [16, 1000])
def test_a_keyframe_whose_pose_is_in_doubt_loses_to_a_newer_view_and_only_to_that(budget):
    robot = Robot(budget=budget)
    first = robot.see(ROUTE, LIT)
    robot.memory.doubt(0, robot.now_ns - 1)
    again = robot.see(ROUTE[:60], LIT[:60])
    assert robot.share_of_answers(again, ROUTE[:50]) == 1
    assert robot.share_of_answers(first, ROUTE[80:]) == 1
