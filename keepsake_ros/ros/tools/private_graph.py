"""Our own nodes as child processes, on topics that no real robot listens to."""

import json
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack

import rclpy

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.ros.context import ros_context
from keepsake_ros.ros.transport import keep_discovery_local

NODE, SIMULATOR = "keepsake_ros.cli.node:main", "keepsake_ros.cli.node:simulator"
# Long enough to download the encoder on a slow line.
_PATIENCE = 900.0


class PrivateGraph(ExitStack):
    def __init__(self, node_name: str) -> None:
        super().__init__()
        keep_discovery_local()
        namespace = f"/keepsake_{uuid.uuid4().hex[:8]}"
        self._arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
        for topic in ("/tf", "/tf_static", "/clock", "/diagnostics"):
            self._arguments += ["-r", f"{topic}:={namespace}{topic}"]
        self.enter_context(ros_context(self._arguments, receives_camera=False))
        self.node = rclpy.create_node(node_name)
        self._children: list[subprocess.Popen[bytes]] = []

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

    def wait(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise KeepsakeError("a node did not answer: its log is above")
            rclpy.spin_once(self.node, timeout_sec=0.05)

    def check(self) -> None:
        if any(child.poll() is not None for child in self._children):
            raise KeepsakeError("a node has stopped: its log is above")
