"""The live node beside processes that only receive, or only reply."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor

from keepsake_ros.bench.encoding import model_folder
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.ros.status import raise_for
from keepsake_ros.ros.tools.bench_peers import query
from keepsake_ros.ros.tools.private_graph import NODE, PrivateGraph
from keepsake_ros.srv import Retrieve


class _Camera(NamedTuple):
    width: int
    height: int
    rate: int
    moving: int = 1
    tf_links: int = 1
    has_depth: int = 0


class _Sample(NamedTuple):
    seconds: float
    node_cpu_seconds: float
    receiver_cpu_seconds: float
    received: int
    considered: int
    overload: int


_PEER = "keepsake_ros.ros.tools.bench_peers:main"
# Memory and queries are measured with this camera only.
_USUAL_CAMERA = "480p_30hz"
_CAMERAS = {
    _USUAL_CAMERA: _Camera(640, 480, 30),
    "480p_30hz_depth": _Camera(640, 480, 30, has_depth=1),
    "parked": _Camera(640, 480, 30, moving=0),
    "parked_50_links": _Camera(640, 480, 30, moving=0, tf_links=50),
    "480p_60hz": _Camera(640, 480, 60),
    "1080p_30hz": _Camera(1920, 1080, 30),
}
_SECONDS_A_CASE = 12
_FIRST_FRAMES = 60
_WARM_UP_SECONDS = 5
_SECONDS_BETWEEN_QUERIES = 0.01
# A request that is sent before discovery has finished is lost.
_RESEND_SECONDS = 2
_LONG_QUERY_TARGETS = 4096


def live_node(bench: Bench) -> Iterator[Figure]:
    encoder, _ = model_folder(bench.settings.encoder, bench.scratch)
    seconds = 1 if bench.quick else _SECONDS_A_CASE
    imports = [sys.executable, "-c", "import torch, rclpy.node"]
    bare_start = bench.once(partial(subprocess.run, imports, check=True))
    with PrivateGraph("bench") as graph:
        trial = _Trial(graph)
        started = time.perf_counter()
        node = graph.start(NODE, bench.settings.given | {"encoder": encoder})
        graph.wait(trial.real.service_is_ready)
        start_ms = 1000 * (time.perf_counter() - started)
        yield Figure("node_start", start_ms, "importing torch and rclpy", bare_start)

        for name in [_USUAL_CAMERA] if bench.quick else _CAMERAS:
            camera = _CAMERAS[name]
            with trial.peer("camera", *camera):
                trial.receive(_FIRST_FRAMES)
                with trial.peer("receiver") as receiver:
                    trial.receive(0 if bench.quick else _WARM_UP_SECONDS * camera.rate)
                    yield trial.load(f"node_{name}", node, receiver, seconds)
                    peaks = _peak_megabytes(node), _peak_megabytes(receiver)
                if name == _USUAL_CAMERA:
                    yield Figure("node_memory", peaks[0], "bare reception", peaks[1], "MB")
                    with trial.peer("empty_service"):
                        yield trial.latency("node_query_image", seconds, holds_image=False)
                        yield trial.latency("node_query_held", seconds, holds_image=True)
                    yield trial.latency_beside_long_queries(seconds)


class _Trial:
    def __init__(self, graph: PrivateGraph) -> None:
        self._graph = graph
        asker = rclpy.create_node("asker")
        # With rclpy's global executor, each call took longer than the last.
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(asker)
        self.real = asker.create_client(Retrieve, "keepsake/retrieve")
        self._empty = asker.create_client(Retrieve, "empty/retrieve")

    @contextmanager
    def peer(self, *arguments: object) -> Iterator["subprocess.Popen[bytes]"]:
        process = self._graph.start(_PEER, {}, arguments)
        yield process
        self._graph.stop(process)

    def receive(self, frames: int) -> None:
        """Waits until the node has received so many more."""
        goal = self._frames_received() + frames
        while frames and self._frames_received() < goal:
            pass

    def load(self, name: str, node: Any, receiver: Any, seconds: int) -> Figure:
        """The cores that the node uses, and those that bare reception does."""

        def sample(readings: dict[str, str]) -> _Sample:
            return _Sample(
                time.perf_counter(),
                _cpu_seconds(node),
                _cpu_seconds(receiver),
                int(readings["frames_received"]),
                int(readings["frames_considered"]),
                int(readings["dropped.overload"]),
            )

        before = sample(self._graph.readings())
        time.sleep(seconds)
        readings = self._graph.readings()
        used = _Sample(*np.subtract(sample(readings), before))
        note = (
            f"{used.received / used.seconds:.1f} frames/s, "
            f"{used.considered / used.seconds:.1f} considered, "
            f"{used.overload:.0f} dropped for overload, {readings['frames_pending']} waiting"
        )
        ours = used.node_cpu_seconds / used.seconds
        bare = used.receiver_cpu_seconds / used.seconds
        return Figure(name, ours, "bare reception", bare, "cores", note)

    def latency(self, name: str, seconds: int, *, holds_image: bool) -> Figure:
        """One pose's round trip to the node and to the empty service, in turns."""
        self._graph.wait(self._empty.service_is_ready)
        times: dict[Any, list[float]] = {self._empty: [], self.real: []}
        deadline = time.perf_counter() + seconds
        _, answer = self._timed_call(self.real, query())
        while time.perf_counter() < deadline or not times[self.real]:
            request = query(answer if holds_image else None)
            for client, its_times in times.items():
                milliseconds, answer = self._timed_call(client, request)
                its_times.append(milliseconds)
                if not holds_image and not any(each.image.width for each in answer.keyframes):
                    raise KeepsakeError("a reply lacks its image, so the times do not compare")
        baseline = "an empty service with the same reply"
        return _latency_figure(name, times[self.real], baseline, times[self._empty])

    def latency_beside_long_queries(self, seconds: int) -> Figure:
        """One pose's round trip while a long worldmem query always runs, and while none does."""
        long_request = query()
        long_request.query.poses *= _LONG_QUERY_TARGETS
        long_request.query.rule = "worldmem"
        long_request.query.omit_images = True
        alone: list[float] = []
        beside: list[float] = []
        before = self._graph.readings()
        started = time.perf_counter()
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline or not beside:
            running = self.real.call_async(long_request)
            while not running.done():
                beside.append(self._timed_call(self.real, query())[0])
            raise_for(running.result().retrieval.status)
            while len(alone) < len(beside):
                alone.append(self._timed_call(self.real, query())[0])
        after = self._graph.readings()

        def more(key: str) -> int:
            return int(after[key]) - int(before[key])

        rate = more("frames_received") / (time.perf_counter() - started)
        lost = more("dropped.overload") + more("dropped.no_pose")
        figure = _latency_figure("node_query_beside_long", beside, "no long query", alone)
        return figure._replace(note=f"{figure.note}; {rate:.1f} frames/s, {lost} dropped as late")

    def _timed_call(self, client: Any, request: Any) -> tuple[float, Any]:
        """The milliseconds that it took, and the Retrieval."""
        time.sleep(_SECONDS_BETWEEN_QUERIES)
        started = time.perf_counter()
        while True:
            reply = client.call_async(request)
            resend_at = time.perf_counter() + _RESEND_SECONDS
            while time.perf_counter() < resend_at:
                self._executor.spin_once(timeout_sec=_RESEND_SECONDS)
                if reply.done():
                    return 1000 * (time.perf_counter() - started), reply.result().retrieval
            self._graph.check()

    def _frames_received(self) -> int:
        return int(self._graph.readings()["frames_received"])


def _latency_figure(name: str, ours: list[float], baseline: str, its: list[float]) -> Figure:
    note = f"99th percentiles {np.percentile(ours, 99):.1f} and {np.percentile(its, 99):.1f} ms"
    return Figure(name, float(np.median(ours)), baseline, float(np.median(its)), note=note)


def _cpu_seconds(process: Any) -> float:
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def _peak_megabytes(process: Any) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
