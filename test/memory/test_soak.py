"""Long trials of the library. Run them with: ./run pytest -m soak -n 0 -s"""

import contextlib
import io
import json
import os
import resource
import signal
import sqlite3
import time
import zipfile
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import ROOT, feed, random_images, random_poses, resident_mb, write_tum

from keepsake_ros import Conventions, KeepsakeError, Memory
from keepsake_ros.bench.library import walk
from keepsake_ros.intake.images import open_compressed, open_raw
from keepsake_ros.memory.parts import CHECKSUM_RANGE, Encoded
from keepsake_ros.sources import SourceOptions
from keepsake_ros.sources.trajectory import read_trajectory

pytestmark = pytest.mark.soak
ODD = [None, -1, 0, 1, 2**31, 2**63, 1e308, float("nan"), "", "x", "arrays/0", [], [0], {}, True]


def test_a_million_frames_with_flat_memory_and_latency():
    poses, features = walk(100 * 76)
    memory, images, random = (
        Memory(),
        random_images(76, height=48, width=64),
        np.random.default_rng(0),
    )
    rows = []
    for tenth in range(10):
        times = []
        for step in range(1316):
            chunk = slice(step % 100 * 76, step % 100 * 76 + 76)
            noisy = features[chunk] + 0.1 * random.standard_normal((76, 384), np.float32)
            started = time.perf_counter()
            memory.update(poses[chunk], images, noisy)
            memory.retrieve(poses[step])
            times.append(1000 * (time.perf_counter() - started))
        rows.append((np.median(times), resident_mb(os.getpid())))
        print("{}: {:.2f} ms, {:.0f} MB".format(tenth, *rows[-1]))
    assert memory.bank.next_id >= 10**6
    assert rows[-1][1] < 1.02 * rows[1][1]
    assert min(row[0] for row in rows[-3:]) < 1.3 * min(row[0] for row in rows[1:4])


def test_200_kills_during_a_save_leave_a_whole_snapshot(tmp_path):
    memory, path, random = Memory(encoder="none"), tmp_path / "memory", np.random.default_rng(0)
    memory.update(random_poses(32), random_images(32, height=240, width=320))
    memory.save(path)
    caught = attempts = 0
    while caught < 200:
        attempts += 1
        if not (child := os.fork()):
            try:
                while True:
                    memory.pin(memory.ids[:1])
                    memory.save(path)
            finally:
                os._exit(1)
        time.sleep(random.uniform(0.01, 0.08))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        # Only a kill in the middle of writing leaves one.
        for partial in tmp_path.glob(".*.partial"):
            partial.unlink()
            caught += 1
        assert Memory.load(path).ids == memory.ids
    print(f"{attempts} kills, {caught} of them while writing")


def test_100_kills_during_an_incremental_save_leave_a_whole_snapshot(tmp_path):
    path, random = tmp_path / "memory", np.random.default_rng(0)
    images = random_images(50, height=240, width=320)
    Memory(policy="fifo", budget=24, encoder="none").save(path)
    caught = attempts = 0
    while caught < 100:
        attempts += 1
        memory = Memory.load(path)
        ids = np.array(memory.ids, int)
        assert (np.diff(ids) == 1).all()
        assert all(np.array_equal(memory[id].image, images[id % 50]) for id in ids)
        if not (child := os.fork()):
            try:
                while True:
                    new = (memory.bank.next_id + np.arange(12)) % 50
                    memory.update(random_poses(12), images[new])
                    memory.save(path, incremental=True)
            finally:
                os._exit(1)
        time.sleep(random.uniform(0.05, 0.2))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        caught += (tmp_path / "memory-journal").exists()
    assert memory.bank.next_id > 50
    print(f"{attempts} kills, {caught} of them while writing")


def mutated(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 6)):
        at = int(random.integers(max(min(len(data), random.choice([64, 10**9])), 1)))
        junk = random.choice(
            [b"", b"\xff\xff\xff\x7f", b"\x00", b"nan", b"-1e999", b"\n", b'"', random.bytes(2)]
        )
        data[at : at + random.choice([0, 1, len(junk), 40])] = junk
    return bytes(data)


def compressed_images(folder, random):
    seeds = []
    for format in ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP"):
        Image.fromarray(random_images(1)[0]).save(file := io.BytesIO(), format)
        seeds.append(file.getvalue())
    return lambda: open_compressed(mutated(seeds[random.integers(6)], random)).decode()


def raw_images(folder, random):
    def read():
        sizes = random.choice([0, 1, 2, 3, 4, 8, 24, 8192, 2**32 - 1], 3).tolist()
        kinds = ["rgb8", "bgra16", "mono16", "yuyv", "bayer_rggb8", "bayer_gbrg16", "32FC1", ""]
        fields = dict(zip(("width", "height", "step"), sizes, strict=True))
        fields |= {"encoding": random.choice(kinds), "is_bigendian": random.integers(2)}
        open_raw(SimpleNamespace(data=bytearray(random.integers(600)), **fields)).decode()

    return read


def trajectories(folder, random):
    tum = (write_tum(folder / "tum", 4) / "groundtruth.txt").read_bytes()
    kitti = "\n".join(" ".join(map(str, pose[:3].ravel())) for pose in random_poses(3)).encode()
    euroc = b"#timestamp,px,py,pz,qw,qx,qy,qz\n" + b"1403636580838555648,1,2,3,1,0,0,0\n" * 3

    def read():
        (folder / "poses.txt").write_bytes(mutated([tum, kitti, euroc][random.integers(3)], random))
        read_trajectory(folder / "poses.txt", SourceOptions())

    return read


def snapshots(folder, random):
    """Beside plain damage, odd values under a valid checksum. What loads must then work."""
    path, samples = folder / "snapshot", sorted((ROOT / "test/data").glob("format_*.keepsake"))

    def oddly(value):
        if not (isinstance(value, dict | list) and value and random.random() < 0.9):
            return ODD[random.integers(len(ODD))]
        key = (
            list(value)[random.integers(len(value))]
            if isinstance(value, dict)
            else random.integers(len(value))
        )
        value[key] = oddly(value[key])
        return value

    def same_length(data):
        return mutated(data, random)[: len(data)].ljust(len(data))

    def with_odd_zip(source):
        with zipfile.ZipFile(source) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        name = random.choice(list(parts))
        changes = [
            {"manifest.json": json.dumps(oddly(json.loads(parts["manifest.json"])))},
            {name: same_length(parts[name])},
        ]
        with zipfile.ZipFile(path, "w") as archive:
            for part, data in (parts | changes[random.integers(2)]).items():
                archive.writestr(part, data)

    def with_odd_database(source):
        path.write_bytes(source.read_bytes())
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            rows = connection.execute("SELECT name, description, data FROM parts")
            parts = {name: Encoded(description, data) for name, description, data in rows}
            manifest = json.loads(parts.pop("manifest").description)
            description, data = parts[name := random.choice(list(parts))]
            parts[name] = [
                Encoded(json.dumps(oddly(json.loads(description))), data),
                Encoded(description, same_length(data)),
            ][random.integers(2)]
            checksums = sum(part.checksum(name) for name, part in parts.items())
            manifest["entry"]["checksum_of_parts"] = checksums % CHECKSUM_RANGE
            manifest = oddly(manifest) if random.random() < 0.2 else manifest
            parts["manifest"] = Encoded(json.dumps(manifest), b"")
            connection.executemany(
                "UPDATE parts SET checksum = ?, description = ?, data = ? WHERE name = ?",
                [(part.checksum(name), *part, name) for name, part in parts.items()],
            )

    def read():
        source = samples[random.integers(len(samples))]
        (with_odd_zip if zipfile.is_zipfile(source) else with_odd_database)(source)
        if random.random() < 0.2:
            path.write_bytes(mutated(source.read_bytes(), random))
        memory = Memory.load(path, conventions=Conventions(), encoder="none", device="cpu")
        feed(memory, 3)
        memory.retrieve(random_poses(2), 2)

    return read


@contextlib.contextmanager
def capped(megabytes):
    def too_slow(*_):
        pytest.fail("an input took over 5 s")

    limits, handler = (
        resource.getrlimit(resource.RLIMIT_DATA),
        signal.signal(signal.SIGALRM, too_slow),
    )
    resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, limits[1]))
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, handler)
        resource.setrlimit(resource.RLIMIT_DATA, limits)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("reader", "count"),
    [(compressed_images, 20_000), (raw_images, 20_000), (trajectories, 20_000), (snapshots, 5_000)],
)
def test_fuzzed_input_gets_only_clear_refusals(tmp_path, reader, count):
    read, outcomes = reader(tmp_path, np.random.default_rng(0)), Counter()
    with capped(2048):
        for _ in range(count):
            signal.alarm(5)
            try:
                read()
                outcomes["read"] += 1
            except KeepsakeError:
                outcomes["refused"] += 1
            except Exception as error:
                outcomes[repr(error)[:100]] += 1
    print(reader.__name__, dict(outcomes))
    assert outcomes.keys() == {"read", "refused"}
