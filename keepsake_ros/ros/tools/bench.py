"""The live node beside processes that only receive, or only reply."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor

from keepsake_ros.bench.encoding import model_folder
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.ros import qos
from keepsake_ros.ros.tools.bench_peers import query
from keepsake_ros.ros.tools.private_graph import NODE, PrivateGraph
from keepsake_ros.srv import Retrieve

_PEER = "keepsake_ros.ros.tools.bench_peers:main"
# Width, height, rate, whether it moves, and tf links.
_CAMERAS = {
    "480p_30hz": (640, 480, 30, 1, 1),
    "parked": (640, 480, 30, 0, 1),
    "parked_50_links": (640, 480, 30, 0, 50),
    "480p_60hz": (640, 480, 60, 1, 1),
    "1080p_30hz": (1920, 1080, 30, 1, 1),
}


def live_node(bench: Bench) -> Iterator[Figure]:
    encoder, _ = model_folder(bench.settings.encoder, bench.scratch)
    imports = partial(
        subprocess.run, [sys.executable, "-c", "import torch, rclpy.node"], check=True
    )
    bare_start, seconds = bench.once(imports), 1 if bench.quick else 12
    with PrivateGraph("bench") as graph:
        trial = _Trial(graph)
        started = time.perf_counter()
        node = graph.start(NODE, bench.settings.given | {"encoder": encoder})
        graph.wait(trial.real.service_is_ready)
        yield Figure(
            "node_start",
            1000 * (time.perf_counter() - started),
            "importing torch and rclpy",
            bare_start,
        )
        for name, camera in list(_CAMERAS.items())[: 1 if bench.quick else None]:
            with trial.peer("camera", *camera):
                trial.receive(60)
                with trial.peer("receiver") as receiver:
                    trial.receive(0 if bench.quick else 5 * camera[2])
                    yield trial.load(f"node_{name}", node, receiver, seconds)
                    if name == "480p_30hz":
                        sizes = map(_peak_megabytes, (node, receiver))
                        yield Figure(
                            "node_memory", next(sizes), "bare reception", next(sizes), "MB"
                        )
                if name == "480p_30hz":
                    with trial.peer("empty_service"):
                        yield from trial.latencies(seconds)


class _Trial:
    def __init__(self, graph: PrivateGraph) -> None:
        self._graph, node = graph, graph.node
        # With rclpy's global executor, each call took longer than the last.
        asker, self._executor = rclpy.create_node("asker"), SingleThreadedExecutor()
        self._executor.add_node(asker)
        self.real, self._empty = (
            asker.create_client(Retrieve, f"{n}/retrieve") for n in ("keepsake", "empty")
        )
        self._readings: list[dict[str, str]] = []
        node.create_subscription(DiagnosticArray, "/diagnostics", self._note, qos.LATEST)

    @contextmanager
    def peer(self, *arguments: object) -> Iterator["subprocess.Popen[bytes]"]:
        process = self._graph.start(_PEER, {}, arguments)
        yield process
        self._graph.stop(process)

    def receive(self, frames: int) -> None:
        goal = self._count("frames_received") + frames
        self._graph.wait(lambda: int(self._readings[-1]["frames_received"]) >= goal)

    def load(self, name: str, node: Any, receiver: Any, seconds: int) -> Figure:
        def sample() -> Any:
            counts = [self._count("frames_received"), int(self._readings[-1]["dropped.overload"])]
            counts += [
                int(self._readings[-1][key]) for key in ("frames_considered", "frames_pending")
            ]
            return np.array(
                [time.perf_counter(), _cpu_seconds(node), _cpu_seconds(receiver), *counts]
            )

        before = sample()
        time.sleep(seconds)
        after = sample()
        elapsed, ours, bare, received, overload, encoded, _ = after - before
        note = (
            f"{received / elapsed:.1f} frames/s, {encoded / elapsed:.1f} encoded, "
            f"{overload:.0f} dropped for overload, {after[-1]:.0f} waiting"
        )
        return Figure(name, ours / elapsed, "bare reception", bare / elapsed, "cores", note)

    def latencies(self, seconds: int) -> Iterator[Figure]:
        self._graph.wait(self._empty.service_is_ready)
        for name in ("node_query_image", "node_query_held"):
            times: list[list[float]] = [[], []]
            deadline, answer = time.perf_counter() + seconds, self._call(self.real, query())
            while time.perf_counter() < deadline:
                request = query(answer if name.endswith("held") else None)
                for client, its_times in zip((self._empty, self.real), times, strict=True):
                    time.sleep(0.01)
                    started = time.perf_counter()
                    answer = self._call(client, request)
                    its_times.append(1000 * (time.perf_counter() - started))
                    if name.endswith("image") and not any(k.image.width for k in answer.keyframes):
                        raise KeepsakeError("a reply lacks its image, so the times do not compare")
            (empty, ours), slowest = np.median(times, axis=1), np.percentile(times, 99, axis=1)
            note = f"99th percentiles {slowest[1]:.1f} and {slowest[0]:.1f} ms"
            yield Figure(name, ours, "an empty service with the same reply", empty, note=note)

    def _call(self, client: Any, request: Any) -> Any:
        while True:
            reply, deadline = client.call_async(request), time.monotonic() + 2
            while time.monotonic() < deadline:
                self._executor.spin_once(timeout_sec=0.5)
                if reply.done():
                    return reply.result().retrieval
            self._graph.check()

    def _note(self, message: Any) -> None:
        self._readings.append({pair.key: pair.value for pair in message.status[0].values})

    def _count(self, key: str) -> int:
        """From a fresh reading. The first to come may have been waiting."""
        self._readings.clear()
        self._graph.wait(lambda: len(self._readings) >= 2)
        return int(self._readings[-1][key])


def _cpu_seconds(process: Any) -> float:
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def _peak_megabytes(process: Any) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
