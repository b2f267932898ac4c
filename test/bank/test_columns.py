"""Paged columns and the spatial index, against plain arrays."""

import weakref

import numpy as np
import pytest
from support import camera, random_images, random_poses

from keepsake_ros import Memory
from keepsake_ros.bank import paged, spatial_index
from keepsake_ros.bank.paged import Paged


@pytest.mark.parametrize("seed", range(5))
def test_every_version_of_a_paged_array_stays_equal_to_a_plain_one(seed, monkeypatch):
    monkeypatch.setattr(paged, "ROWS_PER_PAGE", 8)
    random = np.random.default_rng(seed)
    versions = [(Paged.of(np.empty((0, 2))), np.empty((0, 2)))]
    for _ in range(150):
        ours, plain = versions[-1]
        new = random.random((random.choice([0, 1, 3, 30]), 2))
        ours, plain = ours.joined(Paged.of(new)), np.r_[plain, new]
        share = random.choice([0, 0.02, 0.5, 1], p=[0.2, 0.7, 0.08, 0.02])
        gone = np.flatnonzero(random.random(len(plain)) < share)
        versions.append((ours.without(gone), np.delete(plain, gone, axis=0)))
    for ours, plain in versions:
        np.testing.assert_array_equal(ours.whole(), plain)
        np.testing.assert_array_equal(ours[3::20], plain[3::20])
        assert len(ours.pages) <= len(plain) / 3 + 2
        if len(plain):
            rows = random.integers(len(plain), size=(2, 3))
            np.testing.assert_array_equal(ours[rows], plain[rows])
            np.testing.assert_array_equal([ours[0], ours[-1]], plain[[0, -1]])


def nearest_by_brute_force(bank, target, count, excluded):
    offsets = bank.host_poses[:, :3, 2:] - target[:3, 2:]
    distances = np.where(excluded, np.inf, np.linalg.norm(offsets, axis=(1, 2)))
    return sorted(distances.argsort()[: min(count, (~excluded).sum())])


def test_the_index_is_exact_through_evictions_edits_and_loop_closures(monkeypatch):
    monkeypatch.setattr(spatial_index, "MOST_CHANGES", 40)
    memory, random = Memory(policy="uniform", budget=150), np.random.default_rng(0)
    banks = []
    for step in range(60):
        poses = random_poses(9, step)
        poses[:, :3, 3] += 4e6
        memory.update(poses, stamps=1 + 9 * step + np.arange(9))
        if step % 25 == 24:
            memory.forget(memory.ids[5:-20])
        if step % 20 == 19:
            assert memory.correct([0, 9 * step], poses[:2]).changed
        banks.append((memory.bank, poses[:3]))
    for bank, targets in banks:
        excluded = random.random(len(bank.ids)) < random.choice([0, 0.5, 0.97])
        expected = [nearest_by_brute_force(bank, target, 12, excluded) for target in targets]
        assert bank.columns.near(targets, 12, excluded).tolist() == expected
    trees = {id(bank.columns.spatial_index.tree) for bank, _ in banks}
    assert 5 < len(trees) < len(banks) / 2


def test_views_from_one_spot_are_told_apart_by_their_heading():
    memory = Memory(policy="fifo", budget=720)
    memory.update([camera(yaw=step / 2) for step in range(720)])
    assert memory.bank.columns.near(camera(yaw=100)[None], 3).tolist() == [[199, 200, 201]]


def test_an_update_copies_only_the_pages_that_it_changes_and_frees_what_it_evicts():
    memory = Memory(policy="fifo", budget=1000)
    memory.update(random_poses(1000), random_images(1000, 0, 2, 2), np.ones((1000, 4)))
    branch = memory.branch()
    branch.update(random_poses(2, 1), features=np.ones((2, 4)))
    before, after = (each.bank.columns.features.pages for each in (memory, branch))
    assert [old is new for old, new in zip(before, after, strict=True)] == [0, *[1] * 6, 0]
    assert (memory.ids[0], branch.ids[0]) == (0, 2)
    oldest = weakref.ref(memory[0])
    memory.update(random_poses(1, 2), features=np.ones((1, 4)))
    assert oldest() is None
