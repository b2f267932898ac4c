"""An operator's edits, and the invariants that hold through any sequence of them."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import contents, feed, random_images, random_poses

from keepsake_ros import InputError, KeepsakeError, Memory, MemoryFullError, NotStoredError
from keepsake_ros.bank.candidates import Candidates
from keepsake_ros.policies import POLICIES

SEEDS = st.integers(0, 9)


class Operator(RuleBasedStateMachine):
    def __init__(self, policy):
        super().__init__()
        self.memory = Memory(policy=policy, budget=5)
        self.next_id, self.pinned, self.held = 0, set(), set()

    def attempt(self, edit):
        before = self.memory.bank, self.memory.settings
        try:
            change = edit()
        except KeepsakeError:
            assert (self.memory.bank, self.memory.settings) == before
            return None
        assert change.version == before[0].version + change.changed
        assert change.changed == (self.memory.bank is not before[0])
        assert change.ids == list(range(self.next_id, self.next_id + len(change.ids)))
        self.next_id += len(change.ids)
        self.held = self.held - set(change.evicted) | set(change.admitted)
        return change

    @rule(seed=SEEDS, count=st.integers(1, 12))
    def update(self, seed, count):
        change = self.attempt(lambda: feed(self.memory, seed, count))
        assert change or self.memory.settings.budget_mb < 1

    @rule()
    def bad_update(self):
        assert not self.attempt(lambda: feed(self.memory, 0, 2, features=[[1] * 6, [np.nan] * 6]))

    @precondition(lambda self: self.held)
    @rule(place=SEEDS, edit=st.sampled_from(["pin", "pin", "unpin", "forget"]))
    def edit_one(self, place, edit):
        id = sorted(self.held)[place % len(self.held)]
        assert self.attempt(lambda: getattr(self.memory, edit)([id]))
        self.pinned = self.pinned | {id} if edit == "pin" else self.pinned - {id}
        assert (id in self.memory) == (edit != "forget")

    @rule(start=SEEDS)
    def forget_between(self, start):
        period = range(1000 * start, 1000 * start + 1501)
        gone = {keyframe.id for keyframe in self.memory if keyframe.stamp_ns in period}
        assert (
            set(self.attempt(lambda: self.memory.forget_between(period[0], period[-1])).evicted)
            == gone
        )
        self.pinned -= gone

    @rule()
    def reset(self):
        self.attempt(self.memory.reset)
        assert not self.held
        self.pinned = set()

    @rule(budget=st.integers(1, 8), budget_mb=st.sampled_from([0.003, 0.006, 100]))
    def set_budget(self, budget, budget_mb):
        self.attempt(lambda: self.memory.set_budget(budget, budget_mb))

    @rule(seed=SEEDS)
    def correct(self, seed):
        assert self.attempt(lambda: self.memory.correct([0, 4000, 9000], random_poses(3, seed)))

    @rule()
    def restart(self):
        with tempfile.TemporaryDirectory() as folder:
            self.memory.save(Path(folder, "memory"))
            restored = Memory.load(Path(folder, "memory"))
        assert contents(restored) == contents(self.memory)
        self.memory = restored

    @invariant()
    def budgets_and_pins_hold(self):
        memory, limits = self.memory, self.memory.settings
        assert len(memory) <= limits.budget or limits.policy == "unbounded"
        assert memory.bank.nbytes <= limits.budget_mb * 1e6
        assert memory.ids == sorted(self.held)
        assert set(memory.pinned) == self.pinned <= self.held
        assert set(memory.retrieve(random_poses(2), 2).ids.ravel()) <= self.held | {-1}


@pytest.mark.parametrize("policy", POLICIES)
def test_invariants_hold_through_any_operation(policy):
    run_state_machine_as_test(
        lambda: Operator(policy), settings=settings(max_examples=15, stateful_step_count=25)
    )


def test_large_frames_meet_the_byte_budget_before_the_frame_budget(device):
    memory = Memory(budget_mb=0.1, encoder="none", device=device)
    memory.update(random_poses(20), random_images(20, height=100, width=100))
    assert len(memory) == 3
    with pytest.raises(MemoryFullError, match=r"raise budget_mb from 0\.1"):
        memory.update(random_poses(1), random_images(1, height=200, width=200))


def test_edits_that_cannot_be_made_say_why():
    memory = Memory(budget=4)
    feed(memory, 0)
    memory.pin(memory.ids[:3])
    with pytest.raises(InputError, match="3 pinned keyframes do not fit a budget of 2"):
        memory.set_budget(2)
    with pytest.raises(NotStoredError, match="keyframe 99"):
        memory.forget([memory.ids[0], 99])
    assert len(memory) == 4


def test_running_out_of_device_memory_leaves_the_last_bank(monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    memory, twin = Memory(budget=4), Memory(budget=4)
    assert feed(memory, 0) == feed(twin, 0)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):  # noqa: PT012
        patch.setattr(Candidates, "keyframes", exhausted)
        feed(memory, 1)
    assert feed(memory, 2) == feed(twin, 2)
