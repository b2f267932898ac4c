"""Loop closures, and the clock that says which frames they apply to."""

import numpy as np
import pytest
import torch
from support import camera, feed

from keepsake_ros import InputError, Memory, Policy, Selection

SECOND = 10**9


def walk(memory, seconds):
    """One update for each time, in which x is the time."""
    for time in seconds:
        memory.update([camera(x=time)], stamps=[time * SECOND])


def moved_by_a_closure(memory, start, end):
    """The ids that follow a trajectory 1 m to the side."""
    memory.correct([start * SECOND, end * SECOND], [camera(start, 1), camera(end, 1)])
    return [keyframe.id for keyframe in memory if keyframe.pose[1, 3] == pytest.approx(1)]


@pytest.mark.parametrize("policy", ["keepsake_plus", "kcenter"])
def test_each_keyframe_moves_by_the_correction_at_its_stamp(device, policy):
    memory, mount = Memory(policy=policy, device=device), camera(0.3, 0, 1, yaw=20)
    drifted = np.array([camera(x, yaw=0) for x in range(5)])
    true = np.array([camera(x, 0.5 * x, yaw=10 * x) for x in range(5)])
    origins = ["observed"] * 2 + ["generated"] + ["observed"] * 2
    memory.update(drifted @ mount, stamps=[0, 10, 11, 30, 99], origin=origins, mounts=[mount] * 5)
    for _ in range(2):
        memory.correct([0, 20, 40], true[::2])
    followed = true[1] @ np.linalg.inv(drifted[1]) @ drifted[2]
    expected = np.array([true[0], true[1], followed, true[3], drifted[4]]) @ mount
    np.testing.assert_allclose([keyframe.pose for keyframe in memory], expected, atol=1e-9)
    assert memory.retrieve(expected[3]).scores[0, 0] == pytest.approx(1)
    with pytest.raises(InputError, match="must rise"):
        memory.correct([0, 0], true[:2])


@pytest.mark.parametrize("place", [0, 1, 15, 20])
@pytest.mark.parametrize("stamps", [None, [0]])
def test_an_update_without_a_stamp_is_no_clock_jump(place, stamps):
    memory = Memory()
    walk(memory, range(100, 100 + place))
    memory.update([camera(x=-5)], stamps=stamps)
    walk(memory, range(100 + place, 120))
    assert moved_by_a_closure(memory, 1, 120) == [id for id in range(21) if id != place]


def test_a_frame_without_a_stamp_is_not_taken_for_time_zero():
    memory = Memory()
    memory.update([camera(x=-5)])
    walk(memory, [0, 1, 2])
    memory.update([camera(x=-7)])
    assert moved_by_a_closure(memory, 0, 2) == [1, 2, 3]


@pytest.mark.parametrize("stray", [3, 10**6])
def test_one_stray_stamp_is_no_clock_jump(stray):
    memory = Memory()
    walk(memory, [100, 101, stray, 102, 103])
    assert moved_by_a_closure(memory, 100, 103) == [0, 1, 3, 4]


@pytest.mark.parametrize("between", ["nothing", "unstamped", "forget", "restart"])
def test_keyframes_from_before_the_clock_went_back_are_not_corrected(between, tmp_path):
    memory = Memory()
    walk(memory, [1, 5, 9])
    if between == "unstamped":
        memory.update([camera(x=-5)])
    if between == "forget":
        memory.forget([2])
    if between == "restart":
        memory.save(tmp_path / "saved")
        memory = Memory.load(tmp_path / "saved")
    walk(memory, [1, 2, 9])
    assert moved_by_a_closure(memory, 1, 9) == memory.ids[-3:]


def test_the_clock_may_go_back_within_an_update():
    memory = Memory()
    walk(memory, [8])
    times = [9, 10, 0, 1]
    memory.update([camera(x) for x in times], stamps=np.multiply(times, SECOND))
    assert moved_by_a_closure(memory, 0, 10) == [3, 4]


@pytest.mark.parametrize("origin", [(0, 0), (500_000, 5_400_000)])
def test_a_path_that_differs_only_by_rounding_changes_nothing(origin):
    memory = Memory()
    path = np.array([camera(origin[0] + n / 3, origin[1], yaw=7 * n) for n in range(6)])
    memory.update(path, stamps=range(1, 7))
    bank = memory.bank
    for same in (path, path.round(4)):
        assert not memory.would_correct(range(1, 7), same)
        change = memory.correct(range(1, 7), same)
        assert (change.changed, change.version, memory.bank) == (False, 1, bank)
    path[3, 2, 3] += 0.002
    assert memory.would_correct(range(1, 7), path)
    assert memory.bank is bank
    change = memory.correct(range(1, 7), path)
    assert (change.changed, change.version) == (True, 2)


def test_no_edit_that_changes_nothing_raises_the_version():
    memory = Memory(budget=8)
    assert not memory.reset().changed
    feed(memory, 1)
    memory.pin([0])
    bank = memory.bank
    changes = [
        memory.pin([0]),
        memory.unpin([1]),
        memory.forget([]),
        memory.forget_between(5000, 6000),
        memory.set_budget(7),
        memory.set_budget(budget_mb=50),
        memory.correct([5000, 6000], [camera(), camera()]),
    ]
    assert {(change.changed, change.version) for change in changes} == {(False, 2)}
    assert memory.bank is bank


class PointsAhead(Policy):
    """Keeps everything, and remembers the point 1 m ahead of each frame."""

    def select(self, pool):
        points = {
            "points.positions": torch.from_numpy(pool.host_poses[:, :3] @ [0, 0, 1, 1]),
            "points.stamps": torch.from_numpy(pool.stamps),
        }
        return Selection(list(range(len(pool.ids))), state=points)

    def arrays_of(self, state):
        return state

    def state_from(self, arrays, device):
        return dict(arrays)


def test_a_policys_points_follow_closures_and_forgetting_and_are_saved(tmp_path):
    memory = Memory(policy=f"{__name__}:PointsAhead")
    memory.update([camera(50), camera(51)], stamps=[SECOND, 20 * SECOND])
    walk(memory, [1, 2, 3, 4])
    memory.correct([SECOND, 3 * SECOND], [camera(1, yaw=90), camera(3, yaw=90)])
    memory.forget_between(2 * SECOND, 2 * SECOND)
    memory.save(tmp_path / "saved")
    state = Memory.load(tmp_path / "saved", policy=memory.settings.policy).bank.policy_state
    expected = [[51, 0, 0], [52, 0, 0], [1, 1, 0], [3, 1, 0], [5, 0, 0]]
    np.testing.assert_allclose(state["points.positions"], expected, atol=1e-9)
