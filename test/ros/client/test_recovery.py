"""Lost replies, a deleted shared-memory port, and closing."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import rclpy
from graph import PATIENCE, chunk_of
from support import camera

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.msg import Status
from keepsake_ros.ros.client import MemoryClient, retrying_caller
from keepsake_ros.ros.memory_node.generator_input import Receipts
from keepsake_ros.srv import AddFrames

on_fast_dds = pytest.mark.skipif(
    "fastrtps" not in rclpy.get_rmw_implementation_identifier(), reason="it is Fast DDS's fault"
)


def next_result(process):
    """Fast DDS also logs to standard output."""
    line = next((line for line in process.stdout if line.startswith("{")), None)
    assert line, process.stderr.read()
    return json.loads(line)


@on_fast_dds
def test_a_client_whose_port_was_deleted_connects_anew(graph):
    command = [sys.executable, Path(__file__).with_name("deaf_client.py"), *graph.arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as deaf:
        try:
            assert next_result(deaf)["deleted"] >= 1
            graph.start(use_camera=False).readings()
            deaf.stdin.write("\n")
            deaf.stdin.flush()
            result = next_result(deaf)
        finally:
            # Its own exit is a plain rclpy program's, which Fast DDS sometimes never ends.
            deaf.kill()
        log = deaf.stderr.read()
    assert "connecting anew" in log
    assert not result["plain"]
    assert result["added"] == result["ids"][-1:]


@pytest.mark.slow
def test_a_chunk_that_is_sent_again_is_added_once(graph, monkeypatch):
    graph.start(use_camera=False)
    monkeypatch.setattr(retrying_caller, "_WAITS_UNTIL_DEAF", 1)
    added = []
    with MemoryClient(graph.node) as client:
        assert client.update(camera()).ids == [0]
        services = client._caller._services
        before = services.reconnections
        # The request reaches a node that is frozen, and its reply a connection that is gone.
        graph.process.send_signal(signal.SIGSTOP)
        try:
            adding = threading.Thread(target=lambda: added.append(client.update(camera(x=1))))
            adding.start()
            graph.wait(lambda: services.reconnections > before)
        finally:
            graph.process.send_signal(signal.SIGCONT)
        adding.join(PATIENCE)
        assert added == [([1], [1], [], 2)]
        assert client.ids == [0, 1]

    request = {"chunk": chunk_of([camera(x=2)]), "request_id": "mine"}
    tries = [graph.request(AddFrames, "add_frames", **request) for _ in range(2)]
    graph.wait(lambda: all(each.done() for each in tries))
    replies = [each.result() for each in tries] + [graph.call(AddFrames, "add_frames", **request)]
    assert [(reply.status.code, list(reply.ids)) for reply in replies] == [(Status.OK, [2])] * 3
    assert graph.drops_after(3) == {}

    # A refusal is not final.
    refused = graph.call(AddFrames, "add_frames", request_id="again")
    assert refused.status.code == Status.INVALID
    assert list(graph.call(AddFrames, "add_frames", **request | {"request_id": "again"}).ids) == [3]


@pytest.mark.slow
def test_a_node_that_was_frozen_for_long_answers_again(graph, monkeypatch):
    """Each request whose client has gone would block it for seconds, and so cause more of them."""
    graph.start(use_camera=False)
    with MemoryClient(graph.node) as client, ThreadPoolExecutor(1) as pool:
        assert client.update(camera()).ids == [0]
        services = client._caller._services
        before = services.reconnections
        monkeypatch.setattr(retrying_caller, "_PROBE_SECONDS", 0.1)
        graph.process.send_signal(signal.SIGSTOP)
        try:
            adding = pool.submit(client.update, camera(x=1))
            graph.wait(lambda: services.reconnections > before)
        finally:
            graph.process.send_signal(signal.SIGCONT)
        assert adding.result(PATIENCE).ids == [1]
        assert client.ids == [0, 1]
        graph.wait(lambda: graph.node.count_subscribers("keepsake/changes") == 1)
    assert "failed to send response" not in graph.log


def test_a_repeat_from_before_the_oldest_receipt_is_refused():
    receipts = Receipts(most=2)
    first = receipts.open("first")
    assert receipts.find("first", 60) is first
    assert receipts.find("lost on its way", 60) is None
    receipts.open("second")
    receipts.open("third")
    with pytest.raises(KeepsakeError, match="may have been added"):
        receipts.find("first", 60)
    assert receipts.find("new", 0) is None


@on_fast_dds
@pytest.mark.usefixtures("_ros")
def test_closing_never_deletes_the_participant():
    """That is where Fast DDS can hang. A participant that lives has its port's lock open."""

    def port_locks():
        opened = {link.resolve() for link in Path("/proc/self/fd").iterdir()}
        return {file for file in opened if file.match("/dev/shm/fast*_port*_el")}

    context = rclpy.Context()
    context.init(args=[], initialize_logging=False)
    before = port_locks()
    node = rclpy.create_node("owner", context=context)
    its_locks = port_locks() - before
    client = MemoryClient(node)
    node.destroy_node()
    client.close()
    assert its_locks
    assert its_locks <= port_locks()
    with pytest.raises(KeepsakeError, match="the client is closed"):
        client.state()
    context.shutdown()
