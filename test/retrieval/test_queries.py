"""What every rule promises."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import camera, random_poses

from keepsake_ros import InputError, Memory, NotStoredError
from keepsake_ros.retrieval import RULES
from keepsake_ros.retrieval.rule import Ranking, Rule

each_rule = pytest.mark.parametrize("rule", RULES)


@pytest.fixture
def compass(device):
    memory = Memory(device=device)
    memory.update([camera(yaw=yaw) for yaw in (0, 90, 180, 270)])
    return memory


@each_rule
def test_each_target_gets_the_view_that_faces_its_way(compass, rule):
    hits = compass.retrieve([camera(yaw=yaw) for yaw in (265, 10, 185, 80)], rule=rule)
    assert hits.ids.tolist() == [[3], [0], [2], [1]]
    assert hits.found.all()
    assert hits.keyframe(2) is compass[2]


@each_rule
def test_a_batch_equals_its_targets_one_by_one_and_repeats(device, rule):
    memory, targets = Memory(device=device), random_poses(40, seed=1)
    memory.update(random_poses(50))
    together = memory.retrieve(targets, k=3, rule=rule)
    alone = [memory.retrieve(target, k=3, rule=rule) for target in targets]
    np.testing.assert_array_equal(together.ids, [hits.ids[0] for hits in alone])
    np.testing.assert_allclose(together.scores, [hits.scores[0] for hits in alone], atol=1e-5)
    np.testing.assert_array_equal(memory.retrieve(targets, k=3, rule=rule).scores, together.scores)


@each_rule
def test_excluded_ids_are_never_returned(compass, rule):
    assert compass.retrieve(camera(yaw=30), rule=rule, exclude={0, 99}).ids.tolist() == [[1]]
    assert not compass.retrieve(camera(yaw=30), k=2, rule=rule, exclude=range(4)).found.any()
    assert compass.retrieve(camera(yaw=30), rule=rule, exclude=[]).ids.tolist() == [[0]]


@each_rule
@pytest.mark.parametrize("stored", [[], [camera(yaw=180)], [camera(x=-900, y=900, yaw=135)]])
def test_nothing_sees_this_is_an_explicit_answer(device, rule, stored):
    memory = Memory(device=device)
    for pose in stored:
        memory.update(pose)
    hits = memory.retrieve(camera(), k=2, rule=rule)
    assert (hits.ids.tolist(), hits.scores.tolist()) == ([[-1, -1]], [[0, 0]])
    assert hits.found.tolist() == [[False, False]]
    with pytest.raises(NotStoredError, match="nothing stored sees target 0"):
        hits.keyframe(0)


@each_rule
def test_k_beyond_the_bank_is_padded_without_repeats(rule):
    memory = Memory()
    memory.update([camera(), camera(yaw=40)])
    assert memory.retrieve(camera(), k=4, rule=rule).ids.tolist() == [[0, 1, -1, -1]]


@each_rule
def test_utm_coordinates_give_the_same_answer(device, rule):
    shift = np.eye(4)
    shift[:3, 3] = (500_000, 5_400_000, 300)
    answers = []
    for world in (np.eye(4), shift):
        memory = Memory(device=device)
        memory.update(world @ random_poses(20, spread=0.3))
        answers.append(memory.retrieve(world @ random_poses(10, 1, spread=0.3), rule=rule))
    np.testing.assert_array_equal(answers[0].ids, answers[1].ids)
    np.testing.assert_allclose(answers[0].scores, answers[1].scores, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k should be"),
        ({"k": 1.5}, "k should be"),
        ({"k": 10**9}, "k should be"),
        ({"rule": "nearest"}, "frustum, memcam, worldmem"),
        ({"poses": np.zeros((1, 4, 4))}, "pose 0"),
        ({"exclude": ["a"]}, "exclude should be"),
        ({"exclude": 3}, "exclude should be"),
        ({"intrinsics": [1, 2, 3]}, "intrinsics should be"),
    ],
)
def test_a_malformed_query_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Memory().retrieve(**{"poses": camera()} | arguments)


@each_rule
def test_the_callers_autocast_and_defaults_change_nothing(device, rule):
    def answer():
        memory = Memory(device=device)
        depth = {"depth": np.full((90, 4, 4), 3.0)}
        memory.update(random_poses(90), features=random_poses(90, 2)[:, :3, 3], tensors=depth)
        return memory.retrieve(random_poses(30, 1), k=4, rule=rule)

    plain = answer()
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.autocast(device, torch.bfloat16), torch.device("meta"):
            cast = answer()
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(cast.ids, plain.ids)
    np.testing.assert_array_equal(cast.scores, plain.scores)


def test_a_long_query_on_a_large_bank_is_answered_in_blocks():
    memory, poses = Memory(budget=600), random_poses(600)
    memory.update(poses, intrinsics=(300, 300, 320, 240))
    assert memory.retrieve(poses, intrinsics=(300, 300, 320, 240)).ids[:, 0].tolist() == memory.ids


def test_work_past_the_limit_is_refused_and_a_small_query_is_not():
    memory = Memory(policy="unbounded")
    memory.update(random_poses(600))
    targets = np.tile(camera(), (4096, 1, 1))
    with pytest.raises(InputError, match=r"work of 78,643,200 .* limit is 67,108,864"):
        memory.retrieve(targets, k=8, rule="worldmem")
    assert memory.retrieve(targets[:2], k=8, rule="worldmem").found.all()


class Nearest(Rule):
    def rank(self, query):
        offsets = query.poses[:, None, :3, 3] - self.bank.host_poses[:, :3, 3]
        return Ranking.by_score(1 / (1 + np.linalg.norm(offsets, axis=2)), query.k, query.excluded)


class Broken(Rule):
    answer = None

    def rank(self, query):
        return self.answer


@pytest.fixture
def own_rules(monkeypatch):
    monkeypatch.setitem(sys.modules, "own_rules", SimpleNamespace(Nearest=Nearest, Broken=Broken))
    memory = Memory()
    memory.update([camera(y=y) for y in (0, 0.1, 5)])
    return memory


def test_a_users_rule_gets_joint_queries_and_coverage_for_free(own_rules):
    targets = [camera(y=-0.1), camera(y=5, yaw=180)]
    hits = own_rules.retrieve(targets, k=2, rule="own_rules:Nearest")
    assert hits.ids.tolist() == [[0, 1], [2, 1]]
    assert hits.coverage == pytest.approx([0.97, 0], abs=0.03)
    hits = own_rules.retrieve(targets, k=2, rule="own_rules:Nearest", joint=True)
    assert [sorted(row) for row in hits.ids.tolist()] == [[0, 2]] * 2


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([0], "should return a Ranking"),
        (Ranking([0], [1.0], [True]), r"shape \(1, 1\)"),
        (Ranking([[3]], [[1.0]], [[True]]), "rows from 0 to 2"),
        (Ranking([[1]], [[1.0]], [[True]]), "rules out"),
    ],
)
def test_a_users_rule_that_breaks_its_contract_is_told_so(own_rules, monkeypatch, answer, message):
    monkeypatch.setattr(Broken, "answer", answer)
    with pytest.raises(InputError, match=message):
        own_rules.retrieve(camera(), rule="own_rules:Broken", exclude=[1])
