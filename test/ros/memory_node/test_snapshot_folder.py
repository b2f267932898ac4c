import shutil

import numpy as np
import pytest
from support import feed

from keepsake_ros import InputError, Memory
from keepsake_ros.ros.memory_node.retention import MOST_FILES, surplus
from keepsake_ros.ros.memory_node.snapshot_folder import SnapshotFolder


def boot(folder, map_id, reports=None, seed=1, budget=5):
    """One run of a node. Gives the ids that it resumed, and those that it saved."""
    memory = Memory(budget=budget, map_id=map_id, policy="fifo")
    reports = [] if reports is None else reports
    snapshots = SnapshotFolder(folder, memory, lambda *report: reports.append(report))
    resumed = memory.ids
    feed(memory, seed)
    snapshots.save_if_changed(memory)
    snapshots.close()
    return resumed, memory.ids


def test_it_resumes_only_the_same_map(tmp_path):
    _, kept = boot(tmp_path, "../lab 1")
    assert [boot(tmp_path, other)[0] for other in ("", "", "attic")] == [[], [], []]
    assert boot(tmp_path, "../lab 1")[0] == kept
    assert len(list(tmp_path.glob("*.keepsake"))) == 4


def test_it_saves_beside_a_damaged_snapshot(tmp_path):
    boot(tmp_path, "lab")
    (damaged,) = tmp_path.glob("*.keepsake")
    damaged.write_bytes(b"oops")
    resumed, kept = boot(tmp_path, "lab", reports := [])
    assert resumed == []
    assert "damaged" in reports[0][1]
    assert boot(tmp_path, "lab")[0] == kept
    assert damaged.read_bytes() == b"oops"
    damaged.unlink()
    assert boot(tmp_path, "lab")[0]


def test_it_keeps_what_a_smaller_budget_cannot_hold_in_a_bounded_number_of_files(tmp_path):
    _, kept = boot(tmp_path, "lab", budget=7)
    for seed in range(2, 16):
        boot(tmp_path, "lab", seed=seed, budget=1)
        _, newest = boot(tmp_path, "lab", seed=seed, budget=2)
    assert len(list(tmp_path.glob("*.keepsake"))) == MOST_FILES
    snapshots = SnapshotFolder(tmp_path, memory := Memory(map_id="lab"), print, writes=False)
    assert memory.ids == newest
    assert Memory.load(snapshots.path_to_load("auto+lab")).ids == kept


def test_runs_without_a_map_id_are_bounded_and_spare_every_other_file(tmp_path):
    running = SnapshotFolder(tmp_path, memory := Memory(), print)
    feed(memory, 0, count=1)
    running.save_if_changed(memory)
    others = [running.automatic, tmp_path / "monday.keepsake", tmp_path / "auto++mine.keepsake"]
    for path in others[1:]:
        memory.save(path)
    others.append(tmp_path / "auto++20200101-000000-abcdef.keepsake")
    others[-1].write_bytes(b"damaged")
    for seed in range(1, 15):
        boot(tmp_path, "", seed=seed)
    assert all(path.exists() for path in others)
    runs = set(tmp_path.glob("*.keepsake")) - set(others)
    first_stamps = {Memory.load(running.path_to_load(path.name)).bank.stamps[0] for path in runs}
    assert {stamp // 1000 for stamp in first_stamps} == set(range(5, 15))
    running.close()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["", "..", "../x", "/tmp/x", "a/b", "a\n", ".x", "auto+../x"])
def test_a_name_is_never_a_path(tmp_path, name):
    snapshots = SnapshotFolder(tmp_path, Memory(), print)
    for path_of in (snapshots.path_to_save, snapshots.path_to_load):
        with pytest.raises(InputError, match="not a path"):
            path_of(name)


@pytest.mark.parametrize("name", ["auto+lab", "backup+lab+1+reset+20270101-000000-abcdef"])
def test_a_user_cannot_save_under_a_name_that_the_node_may_delete(tmp_path, name):
    with pytest.raises(InputError, match="letters, digits"):
        SnapshotFolder(tmp_path, Memory(), print).path_to_save(name)


def test_a_missing_snapshot_gets_the_names_that_are_there(tmp_path):
    boot(tmp_path, "lab")
    with pytest.raises(InputError, match=r"does not exist.*include: auto\+lab$"):
        SnapshotFolder(tmp_path, Memory(), print).path_to_load("monday")


def test_it_admits_one_writer_even_after_the_folder_was_deleted(tmp_path):
    memory = Memory(map_id="lab")
    snapshots = SnapshotFolder(tmp_path / "maps", memory, print)
    with pytest.raises(InputError, match="another node saves"):
        boot(tmp_path / "maps", "lab")
    shutil.rmtree(tmp_path / "maps")
    feed(memory, 1)
    snapshots.save_if_changed(memory)
    with pytest.raises(InputError, match="another node saves"):
        boot(tmp_path / "maps", "lab")
    snapshots.close()


@pytest.mark.parametrize("seed", range(10))
def test_no_run_of_small_steps_pushes_out_a_map(seed):
    """Even when the folder is already full of larger and older maps."""
    random = np.random.default_rng(seed)
    series = {("old", n): {("old", n, id) for id in range(500)} for n in range(MOST_FILES)}
    good = series["good"] = {("good", id) for id in range(32)}
    # Half of the runs go on from the map, and half from a full memory of something else.
    held = set(good) if seed % 2 else {("other", id) for id in range(32)}
    for step in range(200):
        held = set(sorted(held)[random.integers(1, 3) :])
        if random.random() < 0.3:
            held.add(("trivial", step))
        series[step] = held
        for file in surplus(series):
            del series[file]
        assert len(series) == MOST_FILES
        assert step in series
        assert "good" in series
