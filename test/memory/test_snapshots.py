import errno
import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, contents, feed, random_images, random_poses

from keepsake_ros import Conventions, Memory, SnapshotError
from keepsake_ros.memory import byte_budget
from keepsake_ros.policies import POLICIES

FORMAT_1 = ROOT / "test/data/format_1.keepsake"
FORMAT_2 = ROOT / "test/data/format_2.keepsake"
IDS = [1, 10, 11, 13]
IDS_2 = [0, 1, 4, 5]


@pytest.fixture
def saved(tmp_path):
    memory = Memory(budget=5, map_id="lab")
    feed(memory, 1)
    memory.save(tmp_path / "saved")
    return tmp_path / "saved"


def rewritten(path, edit):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    edit(manifest := json.loads(parts["manifest.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (parts | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


def altered(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def of_another_map(path):
    path.unlink()
    Memory(map_id="attic").save(path)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_restored_memory_goes_on_exactly_as_an_uninterrupted_one(tmp_path, device, policy):
    memory = Memory(budget=6, policy=policy, device=device)
    feed(memory, 0, tensors={"latent": torch.ones(7, 2).bfloat16(), "none": np.ones((7, 0))})
    memory.pin(memory.ids[:1])
    for seed in range(1, 6):
        memory.save(tmp_path / "memory", incremental=seed > 1)
        restored = Memory.load(tmp_path / "memory", device=device)
        assert contents(restored) == contents(memory)
        assert restored.instance != memory.instance
        assert feed(restored, seed) == feed(memory, seed)
        ours, theirs = (
            each.retrieve(random_poses(9, spread=0.5), 2) for each in (restored, memory)
        )
        np.testing.assert_array_equal(ours.scores, theirs.scores)


def test_an_empty_memory_keeps_its_id_counter(tmp_path):
    memory = Memory()
    feed(memory, 1)
    memory.reset()
    memory.save(tmp_path / "empty")
    assert Memory.load(tmp_path / "empty").update(random_poses(1)).ids == [7]


def test_format_1_opens_whole():
    memory = Memory.load(FORMAT_1)
    assert (memory.ids, memory.pinned, memory.settings.map_id) == (IDS, [IDS[0]], "lab")
    for keyframe in memory:
        seed, index = keyframe.id // 7 + 1, keyframe.id % 7
        np.testing.assert_array_equal(keyframe.image.cpu(), random_images(7, seed, 16, 16)[index])
        np.testing.assert_allclose(keyframe.pose, random_poses(7, seed, 0.5)[index], atol=1e-12)
        assert keyframe.stamp_ns == 1000 * seed + 100 * index
        assert keyframe.tensors["depth"].shape == (3, 4)
    assert memory.bank.policy_state.demand.whole().views.weights.sum() == 14
    assert feed(memory, 3).ids[0] == 14


def test_format_1_opens_whole_though_it_left_no_room_for_bookkeeping(monkeypatch):
    monkeypatch.setattr(byte_budget, "_FIXED_BOOKKEEPING", 0)
    full_mb = (Memory.load(FORMAT_1).bank.columns.costs().sum() + 1) / 1e6
    assert Memory.load(FORMAT_1, budget_mb=full_mb).ids == IDS


def test_format_1_becomes_format_2_without_loss(tmp_path, keepsake):
    path = shutil.copy(FORMAT_1, tmp_path / "map")
    assert keepsake("inspect", path)["format"] == 1
    old = Memory.load(path)
    old.save(path)
    assert keepsake("inspect", path)["format"] == 2
    new = Memory.load(path)
    assert contents(new) == contents(old)
    assert (new.conventions, new.bank.clock) == (Conventions(), old.bank.clock)
    assert new.bank.clock.latest_ns == max(k.stamp_ns for k in new if k.origin == "observed")
    assert feed(new, 3) == feed(old, 3)


def test_format_1_opens_with_a_tensor_named_depth_that_is_none(tmp_path):
    path = shutil.copy(FORMAT_1, tmp_path / "map")
    rewritten(path, lambda m: m["keyframes"][0]["tensors"]["depth"].update(shape=[2, 2, 3]))
    first, second, *_ = Memory.load(path)
    assert (first.tensors["depth"].shape, first.depth_grid) == ((2, 2, 3), None)
    assert 1 <= second.depth_grid.min() <= second.depth_grid.max() <= 3


def test_format_2_opens_whole():
    """It was fed seeds 1 and 2, each as 9 frames in blocks of 4 with a latent for each block."""
    memory = Memory.load(FORMAT_2)
    assert (memory.ids, memory.pinned, memory.settings.map_id) == (IDS_2, [1], "lab")
    assert memory.conventions == Conventions(axes="opengl")
    assert [keyframe.id for keyframe in memory.recent] == [4, 5]
    for keyframe in memory:
        seed, block = keyframe.id // 3 + 1, keyframe.id % 3
        assert keyframe.tensors["latent"].tolist() == [block, block]
        for frame, index in zip(
            keyframe.block, [[0], range(1, 5), range(5, 9)][block], strict=True
        ):
            np.testing.assert_array_equal(frame.image.cpu(), random_images(9, seed, 16, 16)[index])
            np.testing.assert_allclose(frame.pose, random_poses(9, seed, 0.5)[index], atol=1e-12)
            assert frame.stamp_ns == 1000 * seed + 100 * index
            assert frame.tensors["depth"].tolist() == [[2, 2], [2, 2]]
    assert len(memory.bank.policy_state.demand.whole().points) > 100
    assert feed(memory, 3).ids[0] == 6


def test_any_flipped_or_missing_byte_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), contents(Memory.load(saved))
    refused = 0
    places = np.random.default_rng(0).integers(len(whole), size=200).tolist()
    for place in places:
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 8]) + whole[place + 1 :],
        ):
            saved.write_bytes(damaged)
            try:
                assert contents(Memory.load(saved)) == expected
            except SnapshotError:
                refused += 1
    assert refused > 1.4 * len(places)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "damaged"),
        (lambda path: altered(path, "UPDATE parts SET data = x'00' WHERE id = 1"), "checksum"),
        (lambda path: altered(path, "DELETE FROM parts WHERE name LIKE 'policy/%'"), "not those"),
        (lambda path: altered(path, "CREATE VIEW other AS SELECT 1"), "tables are not"),
        (lambda path: altered(path, "PRAGMA user_version = 3"), "has format 3, and this"),
        (of_another_map, "map 'attic'"),
    ],
)
def test_a_damaged_or_foreign_snapshot_is_refused_and_never_overwritten(saved, damage, message):
    memory = Memory.load(saved)
    memory.save(saved, incremental=True)
    damage(saved)
    before, bank = saved.read_bytes(), memory.bank
    for use in (memory.restore, memory.save, partial(memory.save, incremental=True)):
        with pytest.raises(SnapshotError, match=message):
            use(saved)
    assert (saved.read_bytes(), memory.bank) == (before, bank)


def test_a_full_disk_leaves_the_last_snapshot(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    memory, before = Memory.load(saved), saved.read_bytes()
    feed(memory, 2)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        memory.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_after_a_change_of_encoder_the_images_are_encoded_anew(tmp_path, tiny_encoder):
    from safetensors.torch import load_file, save_file

    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    memory, images = Memory(encoder=folder, precision="float32"), random_images(4)
    memory.update(random_poses(4), images)
    memory.save(tmp_path / "memory")
    assert Memory.load(tmp_path / "memory").encoder is None
    assert Memory.load(tmp_path / "memory", encoder="none").bank.features is None
    weights = {
        name: tensor + 0.01 for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(weights, folder / "model.safetensors")
    for change in ({}, {"encoder_size": 56}, {"policy": "keepsake"}):
        restored, fresh = (
            Memory.load(tmp_path / "memory", **change),
            Memory(memory.settings, **change),
        )
        fresh.update(random_poses(4), images)
        for each in (restored, fresh):
            each.update(random_poses(1), images[:1])
        torch.testing.assert_close(restored.bank.features, fresh.bank.features)


def test_another_policy_or_a_smaller_budget_takes_over(saved):
    for policy in ("kcenter", "keepsake_plus", "fifo"):
        memory = Memory.load(saved, policy=policy, budget=3)
        assert len(memory) == 3
        feed(memory, 2)
        memory.save(saved)


def test_inspect_shows_a_snapshot_and_exports_its_images(keepsake, saved, tmp_path):
    result, memory = keepsake("inspect", saved, "--out", tmp_path), Memory.load(saved)
    assert (result["map_id"], [k["id"] for k in result["retained"]]) == ("lab", memory.ids)
    exported = Image.open(tmp_path / f"keyframes/{memory.ids[0]}.png")
    np.testing.assert_array_equal(exported, memory[memory.ids[0]].image.cpu())
    assert "is damaged or no snapshot" in keepsake("inspect", ROOT / "README.md")


def test_a_memory_that_has_seen_only_darkness_saves_and_goes_on(tmp_path):
    memory = Memory(encoder="none")
    memory.update(random_poses(1), np.zeros((1, 48, 64, 3), np.uint8))
    memory.save(tmp_path / "dark")
    restored = Memory.load(tmp_path / "dark")
    restored.update(random_poses(1, 1), random_images(1))
    assert restored.ids == [0, 1]


def test_a_snapshot_without_a_map_id_is_refused_with_a_cure_that_works(tmp_path):
    unnamed = Memory(budget=5)
    feed(unnamed, 1)
    unnamed.save(tmp_path / "unnamed")
    memory = Memory(budget=5, map_id="lab")
    with pytest.raises(SnapshotError, match=r"no map_id.*Memory.load\(path, map_id='lab'\)"):
        memory.restore(tmp_path / "unnamed")
    Memory.load(tmp_path / "unnamed", map_id="lab").save(tmp_path / "named")
    assert memory.restore(tmp_path / "named").admitted == unnamed.ids
