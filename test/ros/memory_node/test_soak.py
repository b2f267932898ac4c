"""Long trials of the live node. Run them with: ./run pytest -m soak -n 0 -s"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import resident_mb

from keepsake_ros.demo import room
from keepsake_ros.msg import KeyframeSet
from keepsake_ros.ros import qos
from keepsake_ros.ros.client import MemoryClient

pytestmark = pytest.mark.soak
MINUTES = float(os.environ.get("KEEPSAKE_SOAK_MINUTES", 30))
# The encoder's size does not bear on leaks, and a small one leaves the machine usable.
NODE = {"encoder": None, "encoder_size": 56}
DEAF = """
import rclpy, time
from keepsake_ros.msg import MemoryEvent, Query, Retrieval
from keepsake_ros.ros.tools.bench_peers import query
from keepsake_ros.srv import Retrieve
rclpy.init()
node = rclpy.create_node("deaf")
for kind, topic in ((MemoryEvent, "events"), (Retrieval, "retrievals")):
    node.create_subscription(kind, f"keepsake/{topic}", print, 10)
asks = node.create_publisher(Query, "keepsake/queries", 10)
client = node.create_client(Retrieve, "keepsake/retrieve")
while True:
    asks.publish(query().query)
    client.call_async(query())
    time.sleep(0.1)
"""


def camera(graph, rate):
    program = "import keepsake_ros.msg, keepsake_ros.ros.tools.bench_peers as peers; peers.main()"
    return graph.launch(sys.executable, "-c", program, "camera", 640, 480, rate, 1, 1)


def count(graph, name):
    return int(graph.readings()[name])


def latencies(client, seconds):
    times, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        started = time.perf_counter()
        client.retrieve(room.tour_pose(len(times) / 97))
        times.append(1000 * (time.perf_counter() - started))
        time.sleep(0.1)
    return np.percentile(times, (50, 99))


def assert_all_accounted_for(graph):
    readings = graph.readings()
    drops = {
        key[8:]: int(n) for key, n in readings.items() if key.startswith("dropped.") and n != "0"
    }
    parts = (
        int(readings["frames_considered"]) + int(readings["frames_pending"]) + sum(drops.values())
    )
    print("{frames_received} received, {frames_considered} considered,".format_map(readings), drops)
    assert parts == int(readings["frames_received"])


def test_half_an_hour_with_flat_memory_and_latency(graph, tmp_path, dinov2_small):
    graph.start(snapshot_folder=tmp_path, map_id="room", **NODE)
    camera(graph, 30)
    rows = []
    with MemoryClient(graph.node) as client:
        for _ in range(10):
            rows.append((*latencies(client, 6 * MINUTES), resident_mb(graph.process.pid)))
            print(
                "median {:.1f} ms, 99th percentile {:.1f} ms, {:.0f} MB".format(*rows[-1]),
                flush=True,
            )
    assert_all_accounted_for(graph)
    early, late = np.mean(rows[1:4], axis=0), np.mean(rows[-3:], axis=0)
    assert late[2] < 1.05 * early[2]
    assert late[0] < 2 * early[0]


def test_ten_times_the_rate_with_eight_clients(graph, dinov2_small):
    graph.start(gate=False, budget_mb=800, **NODE)
    camera(graph, 300)
    seen, faults, stop = {}, [], threading.Event()

    def ask():
        with MemoryClient(graph.node) as client:
            while not stop.wait(0.05):
                try:
                    hits = client.retrieve([room.tour_pose(n / 8) for n in range(8)], k=32)
                    seen.setdefault(hits.version, []).append(frozenset(hits.keyframes))
                except Exception as error:
                    faults.append(error)

    sets = graph.listen(KeyframeSet, "keepsake/keyframes", qos.POSES)
    clients = [threading.Thread(target=ask) for _ in range(8)]
    for client in clients:
        client.start()
    graph.wait(lambda: count(graph, "frames_received"))
    started, first, sizes = time.monotonic(), count(graph, "frames_received"), []
    while time.monotonic() < started + 60:
        assert count(graph, "queued_bytes") <= 200e6
        sizes.append(resident_mb(graph.process.pid))
    rate = (count(graph, "frames_received") - first) / (time.monotonic() - started)
    stop.set()
    for client in clients:
        client.join()
    assert_all_accounted_for(graph)
    banks = {each.version: {keyframe.id for keyframe in each.keyframes} for each in sets}
    replies = [(ids, banks[version]) for version in seen.keys() & banks for ids in seen[version]]
    print(
        f"{rate:.0f} frames/s, {len(replies)} replies, {len(seen)} banks, MB:",
        np.round(sizes[::10]),
    )
    assert not faults
    assert len(replies) > 100
    assert all(ids <= bank for ids, bank in replies)
    assert max(sizes[len(sizes) // 2 :]) < 1.2 * max(sizes[: len(sizes) // 2])


def test_every_part_recovers_from_a_kill(graph, tmp_path, dinov2_small):
    options = NODE | {"snapshot_folder": tmp_path, "map_id": "room", "snapshot_period": 1}
    graph.start(**options)
    graph.launch(
        "keepsake_simulator",
        path="wander",
        seconds=900,
        lockstep=True,
        width=96,
        height=56,
        remap=["/tf:=sim_tf", "image:=sim/image"],
    )
    parts = {
        "camera": lambda: camera(graph, 30),
        "generator": lambda: graph.launch(
            "keepsake_generator", simulator="simulator", frames_per_chunk=4
        ),
        "node": lambda: graph.start(**options).process,
    }
    running = {name: graph.process if name == "node" else start() for name, start in parts.items()}

    def all_flows():
        """The camera's frames are the only ones that the gate skips."""
        skipped, chunks = count(graph, "dropped.redundant"), graph.log.count("generated 4")
        graph.wait(lambda: count(graph, "dropped.redundant") > skipped + 30)
        graph.wait(lambda: graph.log.count("generated 4") > chunks + 3)

    all_flows()
    for name, start in parts.items():
        running[name].kill()
        running[name].wait()
        started, running[name] = time.monotonic(), start()
        all_flows()
        print(f"{name}: all flowing again after {time.monotonic() - started:.0f} s")
    assert "resumed 32 keyframes" in graph.log


def test_a_client_that_stops_reading_holds_up_nobody(graph, tmp_path, dinov2_small):
    graph.start(**NODE)
    camera(graph, 30)
    Path(tmp_path, "deaf.py").write_text(DEAF)
    deaf = graph.launch(sys.executable, "deaf.py")
    with MemoryClient(graph.node) as client:
        for state in ("not reading", "frozen"):
            version = client.state()[1]
            median, slowest = latencies(client, 25)
            updates = client.state()[1] - version
            megabytes = resident_mb(graph.process.pid)
            print(
                f"{state}: {median:.1f} and {slowest:.1f} ms, {updates} updates, {megabytes:.0f} MB"
            )
            deaf.send_signal(signal.SIGSTOP if state == "not reading" else signal.SIGKILL)
            assert updates > 20
    assert_all_accounted_for(graph)
