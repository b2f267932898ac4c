"""What an operator's step discards can be loaded again."""

import pytest
from graph import chunk_of, set_parameter
from std_srvs.srv import Trigger
from support import random_poses

from keepsake_ros import Memory
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.msg import Status
from keepsake_ros.ros.convert import time_message
from keepsake_ros.srv import EditKeyframes, ForgetBetween, UseSnapshot

MAP = list(range(3, 35))


def start_with_a_map(graph, folder, **parameters):
    """Of 32 keyframes that no automatic save has written yet, beside a snapshot of three."""
    graph.start(snapshot_folder=folder, snapshot_period=1e6, policy="fifo", **parameters)
    graph.add(chunk_of(random_poses(3)))
    graph.call(UseSnapshot, "save", name="small")
    graph.add(chunk_of(random_poses(32, 1), stamp=time_message(SECOND)))
    assert graph.ids() == MAP


def test_every_step_that_discards_keyframes_can_be_undone(graph, tmp_path):
    start_with_a_map(graph, tmp_path, map_id="lab 1")

    def resize(name, low, high):
        set_parameter(graph, name, low)
        set_parameter(graph, name, high)
        graph.call(Trigger, "resume")
        return graph.readings()["last_backup"]

    steps = [
        lambda: graph.call(UseSnapshot, "load", name="small").status.message,
        lambda: graph.call(Trigger, "reset").message,
        lambda: graph.call(EditKeyframes, "forget", ids=[5, 6]).status.message,
        lambda: (
            graph.call(ForgetBetween, "forget_between", end=time_message(SECOND)).status.message
        ),
        lambda: resize("budget", 3, 32),
        lambda: resize("budget_mb", 0.02, 4000.0),
    ]
    for step in steps:
        backup = step().split()[-1]
        assert len(graph.ids()) < len(MAP)
        assert graph.call(UseSnapshot, "load", name=backup).status.code == Status.OK
        assert graph.ids() == MAP


@pytest.mark.slow
def test_many_small_steps_leave_the_map_on_disk_and_few_files(graph, tmp_path):
    start_with_a_map(graph, tmp_path)
    for budget in range(31, 2, -1):
        set_parameter(graph, "budget", budget)
    for seed in range(12):
        graph.call(Trigger, "reset")
        graph.add(chunk_of(random_poses(2, seed)))
    backups = sorted(tmp_path.glob("backup+*"))
    assert len(backups) == 10
    assert MAP in [Memory.load(path).ids for path in backups]
    assert Memory.load(tmp_path / "small.keepsake").ids == [0, 1, 2]


@pytest.mark.slow
def test_a_load_in_query_only_mode_does_not_cost_the_map_afterwards(graph, tmp_path):
    start_with_a_map(graph, tmp_path, map_id="lab")
    set_parameter(graph, "query_only", True)
    graph.call(UseSnapshot, "load", name="small")
    set_parameter(graph, "query_only", False)
    graph.call(Trigger, "resume")
    assert graph.stop() == 0
    assert Memory.load(tmp_path / "auto+lab.keepsake").ids == MAP
    assert Memory.load(tmp_path / "auto+lab+2.keepsake").ids == [0, 1, 2]
