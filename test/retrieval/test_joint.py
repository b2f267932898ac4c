"""One set for a whole chunk, and how much of each view it covers."""

import itertools

import numpy as np
import pytest
from retrieval import rooms
from support import camera

from keepsake_ros import Memory
from keepsake_ros.measures.holes import Views, count_holes, holes
from keepsake_ros.retrieval import RULES


def views_of(poses):
    return Views(poses, np.tile(rooms.INTRINSICS, (len(poses), 1)), rooms.cast(poses, 48, 64)[0])


def memory_of(views, **settings):
    memory = Memory(policy="unbounded", **settings)
    memory.update(views.poses, intrinsics=views.intrinsics, tensors={"depth": views.depths})
    return memory


@pytest.mark.parametrize("rule", RULES)
def test_the_set_spans_the_path_and_repeats_in_every_row(device, rule):
    memory = Memory(device=device)
    memory.update([camera(yaw=yaw) for yaw in (0, 2, 4, 100, 230)])
    path = [camera(yaw=yaw) for yaw in (0, 2, 4, 6, 100)]
    hits = memory.retrieve(path, k=2, rule=rule, joint=True)
    assert (hits.ids == hits.ids[0]).all()
    assert min(hits.ids[0]) in (0, 1, 2)
    assert max(hits.ids[0]) == 3
    assert (hits.coverage > 0.85).all()
    without = memory.retrieve(path, k=2, rule=rule, joint=True, exclude=[3, 4])
    assert set(without.ids[0]) < {0, 1, 2}
    assert without.coverage[-1] == 0


@pytest.mark.parametrize("rule", RULES)
def test_a_path_that_nothing_sees_gets_nothing(rule):
    memory = Memory()
    memory.update(camera(yaw=180))
    hits = memory.retrieve([camera(), camera(yaw=10)], k=2, rule=rule, joint=True)
    assert (hits.ids.tolist(), hits.coverage.tolist()) == ([[-1, -1]] * 2, [0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_the_set_leaves_about_as_few_holes_as_the_best_by_true_depth(seed):
    random = np.random.default_rng(seed)
    stored = views_of(rooms.scattered(np.zeros(10, int), random))
    targets = views_of(rooms.tour([0], 24, random)[:6])
    hits = memory_of(stored).retrieve(targets.poses, k=2, joint=True)
    best = min(holes(targets, stored.at(pair)) for pair in itertools.combinations(range(10), 2))
    assert holes(targets, stored.at(hits.ids[0])) <= best + 0.02


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("joint", [False, True])
def test_coverage_is_near_the_truth(device, rule, joint):
    random = np.random.default_rng(0)
    stored = views_of(rooms.scattered(np.zeros(20, int), random))
    targets = views_of(rooms.tour([0], 24, random)[:16])
    hits = memory_of(stored, device=device).retrieve(targets.poses, k=2, rule=rule, joint=joint)
    truth = [
        1 - count_holes(targets.at([row]), stored.at(ids[ids >= 0])).share
        for row, ids in enumerate(hits.ids)
    ]
    assert np.ptp(truth) > 0.2
    assert np.abs(hits.coverage - truth).mean() < 0.05


def test_gaps_in_a_keyframes_depth_do_not_count_against_its_own_view():
    stored = views_of(camera(2, 2, 1.3)[None])
    stored.depths[:, :20] = np.nan
    assert memory_of(stored).retrieve(stored.poses).coverage.tolist() == [1]


def test_without_depth_a_half_turn_of_the_view_is_half_covered():
    memory = Memory(fov_deg=90)
    memory.update(camera())
    coverage = memory.retrieve([camera(yaw=yaw) for yaw in (0, 45, 120)]).coverage
    assert coverage == pytest.approx([1, 0.47, 0], abs=0.05)
