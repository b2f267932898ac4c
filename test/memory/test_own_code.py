"""A researcher's own policy or rule, by import path."""

import sys

import pytest
from support import camera, random_poses, write_tum

from keepsake_ros import InputError, Memory, Settings, SnapshotError
from keepsake_ros.settings.own_code import refuse_import_path

LAB = """
import numpy as np
from keepsake_ros import Policy, Ranking, Rule, Selection

class Oldest(Policy):
    def select(self, pool):
        rows = dict.fromkeys([*pool.pinned, *range(len(pool.ids))])
        return Selection(list(rows)[: pool.budget])

class Newest(Rule):
    def rank(self, query):
        scores = np.tile(self.bank.ids + 1.0, (len(query.poses), 1))
        return Ranking.by_score(scores, query.k, query.excluded)

class Unfinished(Policy):
    pass

class Answering(Policy):
    answer = None

    def select(self, pool):
        return self.answer or Selection([0])
"""


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    """The module lies in the working folder."""
    (tmp_path / "my_lab.py").write_text(LAB)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_lab", None)


def test_an_own_policy_and_rule_run_beside_the_built_in_ones():
    memory = Memory(policy="my_lab:Oldest", rule="my_lab:Newest", budget=3, recent_frames=1)
    change = memory.update([camera(yaw=60 * n) for n in range(5)])
    assert memory.ids == [0, 1, 4]
    assert change.why(2) == "the policy did not keep it"
    assert memory.retrieve(camera(), 2).ids.tolist() == [[4, 1]]
    assert memory.retrieve(camera(), rule="frustum").ids.tolist() == [[0]]


def test_a_class_serves_as_its_import_path():
    Memory(policy="my_lab:Oldest")
    lab = sys.modules["my_lab"]
    memory = Memory(policy=lab.Oldest, budget=2)
    memory.update(random_poses(4))
    assert memory.retrieve(camera(), 2, lab.Newest).ids.tolist() == [[1, 0]]


def test_a_command_takes_an_own_policy(keepsake, tmp_path):
    options = ("--policy", "my_lab:Oldest", "--budget", 3, "--encoder", "none")
    result = keepsake("replay", write_tum(tmp_path / "tum"), *options)
    assert [keyframe["id"] for keyframe in result["retained"]] == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fifi", "should be 'keepsake_plus', .* as module:Class"),
        ("my_lab.Oldest", "as module:Class"),
        ("no_lab:Oldest", "cannot load the policy .*No module named"),
        ("my_lab:Missing", "cannot load the policy .*Missing"),
        ("my_lab:Newest", r"subclass of keepsake_ros\.Policy"),
        ("my_lab:Unfinished", "should define: select"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(name, message):
    with pytest.raises(InputError, match=message):
        Memory(policy=name)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"rows": []}, "keep a list of rows"),
        ({"rows": [0.0]}, "keep a list of rows"),
        ({"rows": [0, 0]}, "each row only once"),
        ({"rows": [0, 4]}, "rows from 0 to 3"),
        ({"rows": [0, -1]}, "rows from 0 to 3"),
        ({"rows": [0, 1, 2]}, "at most 2 rows, not 3"),
        ({"rows": [1]}, "every row of pool.pinned"),
        ({"rows": [0, 1], "trust": [1, 0]}, "a trust above 0"),
    ],
)
def test_a_policy_that_breaks_the_rules_changes_nothing(answer, message):
    memory = Memory(policy="my_lab:Answering", budget=2)
    memory.update(camera())
    memory.pin([0])
    lab, bank = sys.modules["my_lab"], memory.bank
    lab.Answering.answer = lab.Selection(**answer)
    with pytest.raises(InputError, match=f"Answering should .*{message}"):
        memory.update(random_poses(3))
    assert memory.bank is bank


@pytest.mark.parametrize("own", [{"policy": "my_lab:Oldest"}, {"rule": "my_lab:Newest"}])
def test_a_snapshot_loads_no_code(own, keepsake):
    memory = Memory(**own)
    memory.update(random_poses(3))
    memory.save("saved")
    del sys.modules["my_lab"]
    with pytest.raises(SnapshotError, match="may not name code"):
        Memory.load("saved")
    assert Memory().restore("saved").admitted == [0, 1, 2]
    assert Memory.load("saved", policy="fifo", rule="frustum").ids == [0, 1, 2]
    assert keepsake("inspect", "saved")["settings"].items() >= own.items()
    assert Settings(**own).values(own) == own
    assert "my_lab" not in sys.modules
    assert Memory.load("saved", **own).settings.values(own) == own


def test_a_request_may_name_only_the_code_that_the_program_started_with():
    refuse_import_path("frustum", "rule")
    refuse_import_path("my_lab:Newest", "rule", allowed="my_lab:Newest")
    with pytest.raises(InputError, match="names code to load"):
        refuse_import_path("my_lab:Other", "rule", allowed="my_lab:Newest")
