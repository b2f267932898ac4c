"""Our own nodes as child processes, on topics that no real robot listens to."""

import json
import subprocess
import sys
import uuid
from collections.abc import Mapping
from contextlib import ExitStack

import rclpy

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.ros.context import ros_context
from keepsake_ros.ros.transport import keep_discovery_local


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

    def start(self, executable: str, parameters: Mapping[str, object]) -> None:
        """`executable` is a function of keepsake_ros.cli.node."""
        program = f"from keepsake_ros.cli.node import {executable} as run; raise SystemExit(run())"
        command = [sys.executable, "-c", program, *self._arguments]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        child = self.enter_context(subprocess.Popen(command, stdout=sys.stderr))
        self.callback(child.terminate)
        self._children.append(child)

    def check(self) -> None:
        if any(child.poll() is not None for child in self._children):
            raise KeepsakeError("a node has stopped: its log is above")
