import itertools

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import camera, features_along, random_images, random_poses

from keepsake_ros import Memory
from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.policies.plus.medoids import Medoids

PLACES = [camera(x=3 * place, yaw=50 * place) for place in range(40)]
LOOKS = np.eye(64)


def visit(memory, places, looks=None, **more):
    features = LOOKS[places if looks is None else looks]
    return memory.update([PLACES[place] for place in places], features=features, **more)


def places_in(memory):
    return sorted({round(keyframe.pose[0, 3] / 3) for keyframe in memory})


def revisit_error(policy, poses, features, chunk, device="cpu"):
    memory = Memory(policy=policy, device=device)
    for start in range(0, len(poses), chunk):
        memory.update(poses[start : start + chunk], features=features[start : start + chunk])
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    return (1 - unit @ unit[memory.ids].T).min(1).mean()


def test_it_is_the_default():
    assert Memory().settings.policy == "keepsake_plus"


@pytest.mark.parametrize("recording", ["tum_fr1_rpy", "hololens_000"])
@pytest.mark.parametrize("chunk", [1, 8, 76, 1000])
def test_it_beats_keepsake_and_kcenter_on_real_features(shared, device, recording, chunk):
    data = np.load(shared / f"conformance/keepsake_{recording}.npz")
    run = data["poses"], data["features"].astype(np.float32), chunk
    others = min(revisit_error(policy, *run) for policy in ("keepsake", "kcenter"))
    assert revisit_error("keepsake_plus", *run, device) < 0.93 * others


def test_on_a_path_that_never_returns_the_state_is_bounded_and_the_start_remembered(device):
    poses = np.array([camera(x=0.05 * step) for step in range(3040)])
    features, memory = features_along(poses, 10), Memory(device=device)
    for chunk in np.split(np.arange(3040), 40):
        memory.update(poses[chunk], features=features[chunk])
        views = memory.bank.policy_state.demand.whole().views
        assert len(views) <= 512
        assert len(memory.bank.policy_state.records) == 32
    assert views.weights.sum() == 3040
    assert np.diff([0, *memory.ids]).max() < 2 * 3040 / 32


@given(seed=st.integers(0, 1000), count=st.integers(1, 5), fixed=st.integers(0, 1))
def test_swaps_lower_the_cost_and_keep_the_fixed_rows(seed, count, fixed):
    costs = np.random.default_rng(seed).random((9, 30), np.float32)
    medoids = Medoids(costs, np.zeros(9, np.float32), range(3), [8] * fixed)
    medoids.resize(count)
    before = costs[medoids.rows].min(0).sum()
    medoids.swap()
    assert len(set(medoids.rows)) == count
    assert medoids.rows[:fixed] == [8] * fixed
    choices = (rows for rows in itertools.combinations(range(9), count) if 8 in rows or not fixed)
    least = min(costs[list(rows)].min(0).sum() for rows in choices)
    assert costs[medoids.rows].min(0).sum() <= min(before, 1.2 * least)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize(
    "pair",
    [
        {"origin": ["observed", "generated"]},
        {"origin": ["generated"] * 2, "generations": [2, 3]},
        {"sharpness": [0.4, 0.27]},
    ],
)
def test_of_two_interchangeable_frames_the_trustworthy_one_stays(pair, order):
    memory = Memory(budget=2, observed_share=0)
    for which in order:
        visit(memory, [0], **{name: [values[which]] for name, values in pair.items()})
    visit(memory, [1])
    assert memory.ids == [order.index(0), 2]


def test_blurred_and_blank_images_lose_to_sharp_ones(device):
    sharp = cv2.resize(random_images(1)[0], (128, 96), interpolation=cv2.INTER_NEAREST_EXACT)
    sharp = cv2.add(sharp // 2, random_images(1, 1, 96, 128)[0] // 4)
    images = [cv2.GaussianBlur(sharp, (0, 0), 3), sharp, np.full_like(sharp, 9), sharp]
    measured = sharpness_of([torch.from_numpy(image).to(device) for image in images])
    assert measured[1] > measured[0] > measured[2] == 0
    memory = Memory(budget=2, device=device)
    change = visit(memory, [0, 0, 0, 1], looks=[0, 0, 9, 1], images=images)
    assert memory.ids == [1, 3]
    assert "blank" in change.why(2)


@pytest.mark.parametrize("budget", [6, 32, 300])
def test_a_newer_observation_replaces_an_older_one_of_a_changed_place(budget):
    memory = Memory(budget=budget)
    visit(memory, [0, 1, 2, 3] * 20)
    stale = {id for id in memory.ids if id % 4 == 2}
    new = [visit(memory, [2], looks=[50]).ids[0] for _ in range(3)]
    visit(memory, [0, 1, 3] * 10)
    assert memory.retrieve(PLACES[2]).ids[0, 0] in new
    assert budget == 300 or not stale & set(memory.ids)


def test_someone_passing_by_costs_no_keyframe():
    memory = Memory(budget=6)
    visit(memory, [0, 1, 2, 3] * 5)
    for _ in range(3):
        visit(memory, [2, 2], looks=[50, 50])
        visit(memory, [2, 0])
    hits = memory.retrieve(PLACES[2])
    assert hits.scores[0, 0] == pytest.approx(1)
    assert memory.bank.features[memory.ids.index(hits.ids[0, 0])].argmax() == 2
    assert set(memory.ids) & set(range(2, 20, 4))


def test_a_noisy_covered_lens_is_blank_and_a_poster_on_a_plain_wall_is_not():
    covered = np.random.default_rng(0).normal(10, 3, (480, 640, 3)).clip(0).astype(np.uint8)
    wall = np.full_like(covered, 200)
    wall[200:280, 260:380] = 40
    measured = sharpness_of([torch.from_numpy(covered), torch.from_numpy(wall)])
    assert measured[0] == 0 < measured[1]


@pytest.mark.parametrize("doubt", [{"origin": "generated"}, {"sharpness": [0] * 3}])
def test_neither_an_imagined_nor_a_blank_frame_outdates_a_place(doubt):
    memory = Memory(budget=6, observed_share=0)
    visit(memory, [0, 1, 2, 3] * 5)
    visit(memory, [2] * 3, looks=[50] * 3, **doubt)
    visit(memory, [0, 1, 3])
    assert memory.retrieve(PLACES[2]).ids[0, 0] in range(2, 20, 4)


def test_a_much_visited_room_does_not_starve_places_seen_once():
    random, memory = np.random.default_rng(0), Memory(budget=16)
    visit(memory, [10, 20, 30])
    room = random_poses(60, spread=0.3)
    looks = LOOKS[0] + 0.03 * random.normal(size=(60, 64))
    for _ in range(150):
        memory.update(room, features=looks)
    assert places_in(memory) == [0, 10, 20, 30]


@pytest.mark.parametrize("period_ns", [0, 10**8])
def test_a_place_stays_as_it_was_first_generated(period_ns):
    outward = np.array([camera(x=0.04 * step) for step in range(400)])
    # The way back is a little to one side, so its frames are not simply duplicates.
    back = outward[::-1] @ np.linalg.inv(camera()) @ camera(y=0.2)
    poses, memory = np.concatenate([outward, back]), Memory(budget=12)
    for chunk in np.split(np.arange(800), 20):
        memory.update(poses[chunk], stamps=chunk * period_ns, origin="generated")
    assert max(memory.ids[:-1]) < 400 + 90
    assert np.diff([0, *memory.ids[:-1]]).max() < 100
