import itertools
import math
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import camera, random_images, random_poses

from keepsake_ros import InputError, Memory, MemoryFullError
from keepsake_ros.geometry.poses import angle_between
from keepsake_ros.policies import POLICIES, kcenter

BOUNDED = [policy for policy in POLICIES if policy != "unbounded"]


def unit(count, seed):
    features = np.random.default_rng(seed).normal(0.3, 1, (count, 5))
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def pose_distances(poses, first, second):
    metres = {(i, j): math.dist(poses[i, :3, 3], poses[j, :3, 3]) for i in first for j in second}
    scale = statistics.median(value for value in metres.values() if value > 1e-8)
    return {
        (i, j): m / scale + 2 * angle_between(poses[i], poses[j]) / math.pi
        for (i, j), m in metres.items()
    }


@pytest.mark.parametrize("policy", BOUNDED)
@given(
    budget=st.integers(1, 9),
    sizes=st.lists(st.integers(1, 12), min_size=1, max_size=5),
    still=st.booleans(),
)
def test_every_policy_keeps_the_budget_and_its_pins_and_can_say_why(
    device, policy, budget, sizes, still
):
    memory = Memory(policy=policy, budget=budget, device=device)
    pins_first = policy.startswith(("keepsake", "mce")) and policy != "keepsake_plus"
    for seed, size in enumerate(sizes):
        poses, features = random_poses(size, seed), unit(size, seed)
        if still:
            poses[:], features[:] = camera(), 1
        change = memory.update(poses, features=features)
        assert len(memory) == min(budget, change.ids[-1] + 1) or (
            policy == "threshold" and len(memory) <= budget
        )
        assert memory.ids == sorted(set(memory.ids))
        assert 0 in memory or not pins_first
        assert change.ids[-1] in memory or (pins_first and budget == 1)
        assert all(change.why(id) for id in {*change.evicted, *change.ids} - {*change.admitted})


def run(policy, poses, chunk, features=None, **settings):
    memory = Memory(policy=policy, **settings)
    for start in range(0, len(poses), chunk):
        part = slice(start, start + chunk)
        memory.update(poses[part], features=None if features is None else features[part])
    return memory


def test_fifo_and_unbounded():
    assert run("fifo", random_poses(20), 7, budget=3).ids == [17, 18, 19]
    assert run("unbounded", random_poses(50), 7, budget=3).ids == list(range(50))


def test_unbounded_stops_at_its_byte_limit():
    memory = Memory(policy="unbounded", encoder="none", budget_mb=0.01)
    memory.update(random_poses(3), random_images(3))
    with pytest.raises(MemoryFullError, match="full with 3 keyframes"):
        memory.update(random_poses(3), random_images(3))
    assert memory.ids == [0, 1, 2]


@pytest.mark.parametrize("chunk", [1, 8, 76])
def test_uniform_spreads_over_the_whole_run(chunk):
    gaps = np.diff([-1, *run("uniform", random_poses(1000), chunk, budget=20).ids])
    assert gaps.max() <= 2 * 1000 / 20


@pytest.mark.parametrize("chunk", [1, 5])
def test_threshold_takes_what_is_far_or_turned_and_never_a_revisit(chunk):
    out = [camera(x=0.2 * index) for index in range(8)]
    poses = np.array([*out, camera(x=1.2, yaw=25), *out[::-1]])
    assert run("threshold", poses, chunk).ids == [0, 3, 6, 8, 16]


@given(seed=st.integers(0, 1000), with_features=st.booleans())
def test_kcenter_follows_the_method(seed, with_features):
    poses, features, bank = random_poses(45, seed), unit(45, seed), []
    for end in range(9, 46, 9):
        pool, archive = [*bank, *range(end - 9, end)], range(0, end, 4)
        cost = {
            (a, p): 0.5 * (1 - math.exp(-d))
            + with_features * 0.25 * (1 - features[a] @ features[p])
            for (a, p), d in pose_distances(poses, archive, pool).items()
        }
        bank = [pool[-1]]
        while len(bank) < 3:
            _, worst = max((min(cost[a, p] for p in bank), a) for a in archive)
            bank.append(min((cost[worst, p], p) for p in pool if p not in bank)[1])
        bank.sort()
    assert run("kcenter", poses, 9, features if with_features else None, budget=3).ids == bank


def test_kcenters_archive_is_bounded_and_even(monkeypatch):
    monkeypatch.setattr(kcenter, "ARCHIVE_LIMIT", 10)
    memory = run("kcenter", np.array([camera(x=index) for index in range(150)]), 7, budget=4)
    assert memory.bank.policy_state.views.poses[:, 0, 3].tolist() == list(range(0, 150, 16))


@given(seed=st.integers(0, 1000), geometry=st.sampled_from(["worldmem", "memcam"]))
def test_mce_follows_the_method(seed, geometry):
    random, rows = np.random.default_rng(seed), range(16)
    placements = np.c_[
        random.normal(0, 10, (16, 3)), random.uniform(100, 260, 16), random.uniform(-30, 30, 16)
    ]
    poses, features = np.array([camera(*row) for row in placements]), unit(16, seed)
    apart = {
        (i, j): 0 if i == j else 1 - float(sum(features[i] * features[j]))
        for i in rows
        for j in rows
    }
    limit = statistics.median(sorted(apart[i, j] for j in rows)[3] for i in rows)
    groups = [{i} for i in rows]
    for i, j in itertools.combinations(rows, 2):
        if apart[i, j] <= limit:
            touching = [group for group in groups if {i, j} & group]
            groups = [group for group in groups if group not in touching] + [set().union(*touching)]
    medoids = [min((sum(apart[i, j] for j in group), i) for i in group)[1] for group in groups]
    distances = pose_distances(poses, rows, rows)

    def kernel(q, m):
        gap = abs(placements[q] - placements[m])
        shares = 1 - math.hypot(*gap[:3]) / 100, 1 - gap[3] / 90, 1 - gap[4] / 60
        near = (
            math.prod(max(share, 0) for share in shares)
            if geometry == "memcam"
            else math.exp(-distances[q, m])
        )
        return min(0.65 * near + 0.35 * (2 - apart[q, m]) / 2, 1 - 1e-6)

    def uncovered(bank):
        return sum(math.prod(1 - kernel(q, m) for m in bank) for q in medoids)

    bank = list(rows)
    while len(bank) > 6:
        bank.remove(min((uncovered(set(bank) - {m}), m) for m in bank[1:-1])[1])
    assert run("mce", poses, 16, features, budget=6, mce_geometry=geometry).ids == bank


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("pose_only", {"pose_weight": 1}),
        ("appearance_only", {"pose_weight": 0}),
        ("no_redundancy", {"redundancy_weight": 0}),
        ("no_rarity", {"rarity_weight": 0}),
        ("no_uniqueness", {"uniqueness_weight": 0}),
    ],
)
def test_each_ablation_turns_one_part_off(name, setting):
    poses, features = random_poses(200), unit(200, 0)
    # With the defaults, the two terms that count substitutes nearly always agree.
    shared = {"budget": 80, "substitute_threshold": 0.35, "substitute_saturation": 15}
    shared |= {"rarity_weight": 2, "uniqueness_weight": 2}
    ablated = run(f"keepsake_{name}", poses, 50, features, **shared).ids
    assert ablated == run("keepsake", poses, 50, features, **shared | setting).ids
    assert ablated != run("keepsake", poses, 50, features, **shared).ids


def test_appearance_alone_needs_features():
    with pytest.raises(InputError, match="needs images or features"):
        Memory(policy="keepsake_appearance_only").update(camera())


def test_an_eviction_names_the_substitute():
    change = Memory(budget=3, policy="keepsake").update(
        [camera(), camera(x=5, yaw=90), camera(x=5, yaw=91), camera(x=9, yaw=200)]
    )
    assert change.why(1).startswith("1 strong substitutes; the closest was 2")
    with pytest.raises(InputError, match="did not evict or reject"):
        change.why(0)
