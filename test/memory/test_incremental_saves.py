import resource
import signal
import weakref

import numpy as np
import pytest
import torch
from support import contents, feed, random_images, random_poses

from keepsake_ros import Memory
from keepsake_ros.bench.building import Building
from keepsake_ros.bench.scale import bytes_written
from keepsake_ros.memory.policy_arrays import policy_arrays


def everything(memory):
    bank = memory.bank
    state = policy_arrays(memory._updater.policy, bank)
    return (
        contents(memory),
        (bank.version, bank.next_id, bank.doubted & set(memory.ids)),
        np.broadcast_to(bank.trust, len(memory)).tolist(),
        None if bank.features is None else bank.features.tolist(),
        {name: sorted(array.flatten().tolist()) for name, array in state.items()},
    )


def test_the_file_follows_every_kind_of_change(tmp_path, device):
    memory, path = Memory(budget=6, device=device), tmp_path / "memory"
    other = Memory(budget=6)
    feed(other, 9)
    other.save(tmp_path / "other")
    for step in (
        lambda: feed(memory, 1),
        lambda: memory.pin(memory.ids[:1]),
        lambda: feed(memory, 2, count=8, block_size=4, origin="observed"),
        lambda: memory.doubt(0, 1500),
        lambda: memory.correct([0, 9000], random_poses(2)),
        # It has other keyframes under the same ids.
        lambda: memory.restore(tmp_path / "other"),
        lambda: memory.forget(memory.ids[-1:]),
        lambda: memory.set_budget(3),
        lambda: other.save(path, incremental=True),
        memory.reset,
        lambda: feed(memory, 3),
    ):
        step()
        memory.save(path, incremental=True)
        assert everything(Memory.load(path)) == everything(memory)
    assert {each.name for each in tmp_path.iterdir()} == {"memory", "other"}


def test_a_large_state_is_saved_in_parts_and_goes_on_the_same(tmp_path):
    building, memory = Building(3), Memory(budget=100)
    for room in range(9):
        building.loop(room, 24).offer(memory)
        memory.save(tmp_path / "memory", incremental=True)
    restored = Memory.load(tmp_path / "memory")
    assert everything(restored) == everything(memory)
    walk = building.loop(0, 24)
    assert walk.offer(restored) == walk.offer(memory)


@pytest.mark.parametrize("restarted", [False, True])
def test_it_writes_less_than_twice_the_new_images(tmp_path, restarted):
    path, images = tmp_path / "memory", random_images(32, height=240, width=320)
    features = np.random.default_rng(0).normal(size=(300, 768))
    memory = Memory()
    memory.update(random_poses(300), features=features)
    memory.update(random_poses(32, 1), images, features[:32])
    for step in range(4):
        memory.save(path, incremental=True)
        memory = Memory.load(path) if restarted else memory
        change = memory.update(random_poses(2, 2 + step), images[:2], features[:2])
        before = bytes_written()
        memory.save(path, incremental=True)
        new = len(change.admitted) * images[0].nbytes
        assert new < bytes_written() - before < 2 * new


def test_what_was_forgotten_is_not_left_in_the_file(tmp_path):
    path, images = tmp_path / "memory", random_images(3, height=64, width=64)
    memory = Memory(encoder="none")
    memory.update(random_poses(3), images)
    memory.save(path, incremental=True)
    pieces = [row.tobytes() for row in images[1]]
    assert any(piece in path.read_bytes() for piece in pieces)
    memory.forget([1])
    memory.save(path, incremental=True)
    assert not any(piece in path.read_bytes() for piece in pieces)


def test_the_file_stays_near_the_size_of_the_memory_and_holds_no_keyframe_alive(tmp_path):
    path, memory = tmp_path / "memory", Memory(policy="fifo", budget=20, encoder="none")
    for step in range(12):
        memory.update(random_poses(5, step), random_images(5, step, 100, 100))
        memory.save(path, incremental=True)
    assert path.stat().st_size < 1.5 * memory.bank.nbytes
    oldest = weakref.ref(memory[memory.ids[0]].image)
    memory.set_budget(1)
    assert oldest() is None
    for _ in range(2):
        memory.save(path, incremental=True)
    assert path.stat().st_size < 2 * memory.bank.nbytes


def test_a_disk_that_fills_during_a_save_leaves_the_last_one(tmp_path):
    path, memory = tmp_path / "memory", Memory(policy="fifo", budget=4, encoder="none")
    images = random_images(8, height=200, width=200)
    memory.update(random_poses(4), images[:4])
    memory.save(path, incremental=True)
    memory.update(random_poses(4), images[4:])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 200_000, limits[1]))
    try:
        with pytest.raises(OSError, match="disk"):
            memory.save(path, incremental=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    for ids in ([0, 1, 2, 3], [4, 5, 6, 7]):
        restored = Memory.load(path, device="cpu")
        assert restored.ids == ids
        np.testing.assert_array_equal(torch.stack([each.image for each in restored]), images[ids])
        memory.save(path, incremental=True)
