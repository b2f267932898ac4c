"""Our own nodes as child processes, on topics that no real robot listens to."""

import json
import subprocess
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.ros import qos
from keepsake_ros.ros.context import ros_context
from keepsake_ros.ros.tools.isolation import founding_a_local_graph

NODE = "keepsake_ros.cli.node:main"
SIMULATOR = "keepsake_ros.cli.node:simulator"
# Long enough to download the encoder on a slow line.
_PATIENCE_SECONDS = 900.0
_POLL_SECONDS = 0.05
# The first diagnostics to be taken may have been waiting for long, so the second count.
_FRESH_AFTER = 2


class PrivateGraph(ExitStack):
    """Starts rclpy and a node of our own. Closing it ends the children too."""

    def __init__(self, node_name: str) -> None:
        super().__init__()
        namespace = f"/keepsake_{uuid.uuid4().hex[:8]}"
        self._arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
        for topic in ("/tf", "/tf_static", "/clock", "/diagnostics"):
            self._arguments += ["-r", f"{topic}:={namespace}{topic}"]
        with founding_a_local_graph():
            self.enter_context(ros_context(self._arguments, receives_camera=False))
        self.node = rclpy.create_node(node_name)
        self._children: list[subprocess.Popen[bytes]] = []
        self._diagnostics: deque[Any] = deque(maxlen=_FRESH_AFTER)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._note, qos.LATEST)

    def start(
        self, function: str, parameters: Mapping[str, object], arguments: Iterable[object] = ()
    ) -> "subprocess.Popen[bytes]":
        """`function` is an executable's entry point, as module:name."""
        module, name = function.split(":")
        program = (
            f"import keepsake_ros.msg; from {module} import {name}; raise SystemExit({name}())"
        )
        command = [sys.executable, "-c", program, *map(str, arguments), *self._arguments]
        for parameter, value in parameters.items():
            command += ["-p", f"{parameter}:={json.dumps(value, ensure_ascii=False)}"]
        child = self.enter_context(subprocess.Popen(command, stdout=sys.stderr))
        self.callback(child.terminate)
        self._children.append(child)
        return child

    def stop(self, child: "subprocess.Popen[bytes]") -> None:
        self._children.remove(child)
        child.terminate()
        child.wait()

    def readings(self) -> dict[str, str]:
        """The memory node's diagnostics, from after this call."""
        self._diagnostics.clear()
        self.wait(lambda: len(self._diagnostics) == _FRESH_AFTER)
        return {pair.key: pair.value for pair in self._diagnostics[-1].status[0].values}

    def wait(self, condition: Callable[[], object]) -> None:
        """Spins until the condition holds. Raises if a child stops or it takes too long."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise KeepsakeError("a node did not answer: its log is above")
            rclpy.spin_once(self.node, timeout_sec=_POLL_SECONDS)

    def check(self) -> None:
        if any(child.poll() is not None for child in self._children):
            raise KeepsakeError("a node has stopped: its log is above")

    def _note(self, diagnostics: Any) -> None:
        self._diagnostics.append(diagnostics)
