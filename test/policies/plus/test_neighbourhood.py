"""In a large bank, an update involves few keyframes, yet slots go where they are needed."""

import numpy as np
import pytest
from policies.plus.test_surfaces import offer, toured
from retrieval import rooms

from keepsake_ros import Memory
from keepsake_ros.measures.holes import holes
from keepsake_ros.policies.plus import neighbourhood, update

# Neighbouring rooms would share their walls, which have no thickness.
ROOMS = [20 * row + 2 * column for row in range(4) for column in range(5)]
FRAMES, BUDGET = 32, 120


@pytest.fixture(scope="module")
def building():
    return toured(ROOMS, FRAMES)


@pytest.fixture(scope="module")
def mapped(building):
    return offer(Memory(budget=BUDGET), building)


def keyframes_per_room(memory):
    return np.bincount(rooms.room_of(np.array([k.pose for k in memory])), minlength=100)[ROOMS]


def test_slots_flow_from_the_first_rooms_to_the_last(mapped):
    counts = keyframes_per_room(mapped)
    assert counts.sum() == BUDGET
    assert 4 <= counts.min() <= counts.max() <= 8


def test_it_is_about_as_good_as_the_search_over_the_whole_bank(building, mapped, monkeypatch):
    for module in (neighbourhood, update):
        monkeypatch.setattr(module, "WHOLE_BANK", BUDGET)
    exact = offer(Memory(budget=BUDGET), building)
    ours, best = (holes(building, building.at(memory.ids)) for memory in (mapped, exact))
    assert ours <= 1.05 * best


def test_the_demand_is_bounded_and_every_part_has_a_stored_owner(building, mapped):
    store = mapped.bank.policy_state.demand
    demand = store.whole()
    assert len(store.active.owners) <= neighbourhood.NEAR + neighbourhood.FAR + 5
    assert set(demand.owners) <= set(mapped.ids)
    assert len(demand.views) <= 512 + update.VIEWS_PER_KEYFRAME * BUDGET
    assert len(demand.points) <= 3072 + update.POINTS_PER_KEYFRAME * BUDGET
    assert demand.views.weights.sum() == 1 + 3 * (len(building.poses) - 1)


def test_a_lower_budget_is_borne_by_all_the_rooms(mapped):
    smaller = mapped.branch(budget=70)
    counts = keyframes_per_room(smaller)
    assert counts.sum() == 70
    assert 2 <= counts.min() <= counts.max() <= 6


def test_the_demand_outlives_keyframes_that_are_forgotten(building, mapped):
    memory = mapped.branch()
    memory.forget(memory.ids[:30])
    offer(memory, building, rows=np.arange(4))
    demand = memory.bank.policy_state.demand.whole()
    assert set(demand.owners) <= set(memory.ids)
    assert demand.views.weights.sum() > 3 * len(building.poses)
