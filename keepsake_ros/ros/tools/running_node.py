"""A memory node that someone else started, as the shell's commands see it."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from keepsake_ros.errors import InputError, UnreachableError
from keepsake_ros.ros import qos
from keepsake_ros.ros.context import ros_context
from keepsake_ros.ros.status import raise_for
from keepsake_ros.srv import UseSnapshot

if TYPE_CHECKING:
    from keepsake_ros.ros.client import MemoryClient

# Discovery finds nodes one by one, so the first need not be the only one.
_DISCOVERY_SECONDS = 1.5
_POLL_SECONDS = 0.05
_LEVELS = {DiagnosticStatus.OK: "ok", DiagnosticStatus.WARN: "warning"}


class Reading(NamedTuple):
    """One of the node's diagnostics."""

    # On the monotonic clock.
    received_at: float
    level: str
    values: dict[str, str]


@contextmanager
def running_node(name: str, wait: float, ros_arguments: list[str]) -> Iterator["RunningNode"]:
    """An empty name stands for the only memory in our namespace or below it.

    Raises UnreachableError if none appears in `wait` seconds, and InputError if several do.
    """
    with ros_context(["--ros-args", *ros_arguments], receives_camera=False):
        own = rclpy.create_node(f"_keepsake_{uuid.uuid4().hex[:8]}", start_parameter_services=False)
        try:
            yield RunningNode(own, name, wait)
        finally:
            own.destroy_node()


class RunningNode:
    def __init__(self, own_node: Any, name: str, wait: float) -> None:
        self._own = own_node
        self._wait = wait
        self.name = self._named(name) if name else self._only_memory()

    def readings(self) -> Iterator[Reading]:
        """One a second. Raises UnreachableError when they stop."""
        arrived: deque[Reading] = deque()

        def on_diagnostics(message: Any) -> None:
            for status in message.status:
                if status.name == f"{self.name.lstrip('/')}: memory":
                    values = {each.key: each.value for each in status.values}
                    level = _LEVELS.get(status.level, "error")
                    arrived.append(Reading(time.monotonic(), level, values))

        self._own.create_subscription(
            DiagnosticArray, "/diagnostics", on_diagnostics, qos.DIAGNOSTICS
        )
        while self._waited_for(lambda: arrived):
            yield arrived.popleft()
        raise UnreachableError(
            f"{self.name} sends nothing on /diagnostics. If it is remapped there, do the same here "
            "with --ros-args -r /diagnostics:=NAME"
        )

    def use_snapshot(self, action: str, name: str) -> dict[str, Any]:
        """Calls ~/save or ~/load, and waits for as long as the node runs: a large map is slow."""
        service = f"{self.name}/{action}"
        client = self._own.create_client(UseSnapshot, service, qos_profile=qos.REQUESTS)
        if not self._waited_for(client.service_is_ready):
            raise UnreachableError(f"{service} is not there")
        call = client.call_async(UseSnapshot.Request(name=name))
        while not self._waited_for(call.done):
            if not client.service_is_ready():
                raise UnreachableError(f"{self.name} stopped before it answered")
        reply = call.result()
        raise_for(reply.status)
        return {"node": self.name, "instance": reply.instance, "message": reply.status.message}

    def client(self) -> "MemoryClient":
        # It brings torch, which the other commands start much sooner without.
        from keepsake_ros.ros.client import MemoryClient

        return MemoryClient(self._own, self.name, timeout=self._wait)

    def _named(self, name: str) -> str:
        wanted = name if name.startswith("/") else f"{self._prefix()}{name}"
        if not self._waited_for(lambda: wanted in self._memories()):
            others = ", ".join(self._memories()) or "none"
            raise UnreachableError(f"no configured memory node is named {wanted}. Found: {others}")
        return wanted

    def _only_memory(self) -> str:
        def ours() -> list[str]:
            return [name for name in self._memories() if name.startswith(self._prefix())]

        time.sleep(_DISCOVERY_SECONDS)
        if not self._waited_for(ours):
            raise UnreachableError(
                "no memory node was found. Is it running and configured, with the same "
                "ROS_DOMAIN_ID?"
            )
        first, *others = ours()
        if others:
            choices = ", ".join(f"--node {name}" for name in (first, *others))
            raise InputError(f"several memory nodes are running. Choose one: {choices}")
        return first

    def _prefix(self) -> str:
        return f"{self._own.get_namespace().rstrip('/')}/"

    def _memories(self) -> list[str]:
        """Known by a service that only they have."""
        return sorted(
            name.removesuffix("/load")
            for name, types in self._own.get_service_names_and_types()
            if name.endswith("/load") and "keepsake_ros/srv/UseSnapshot" in types
        )

    def _waited_for(self, condition: Callable[[], object]) -> bool:
        deadline = time.monotonic() + self._wait
        while not condition():
            if time.monotonic() > deadline:
                return False
            rclpy.spin_once(self._own, timeout_sec=_POLL_SECONDS)
        return True
