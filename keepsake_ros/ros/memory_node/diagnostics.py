"""Tells the operator what is happening, in the log and on /diagnostics."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from keepsake_ros.ros import qos
from keepsake_ros.ros.resources import RosResources

# A fault colours the status for this long, and its kind is logged no more often.
_RECENT_SECONDS = 5.0
# These lose a chunk or put the map at risk. Other faults are warnings.
_ERRORS = {"failed", "snapshot"}


class _Fault(NamedTuple):
    time: float
    cause: str


class Diagnostics:
    def __init__(self, resources: RosResources, values: Callable[[], Mapping[str, object]]) -> None:
        self._node = resources.node
        self._values = values
        self._faults: dict[str, _Fault] = {}
        self._logged_at: dict[str, float] = {}
        self._publisher = resources.publisher(DiagnosticArray, "/diagnostics", qos.DIAGNOSTICS)
        resources.every(1.0, self.publish)

    def report(self, kind: str, cause: str) -> None:
        """Notes a fault. Any thread may call it."""
        now = time.monotonic()
        self._faults[kind] = _Fault(now, cause)
        if kind not in self._logged_at or now - self._logged_at[kind] >= _RECENT_SECONDS:
            self._logged_at[kind] = now
            self._node.get_logger().warning(f"{kind}: {cause}")

    def publish(self) -> None:
        values = dict(self._values())
        recent = {}
        for kind, fault in self._faults.copy().items():
            values[f"last_fault.{kind}"] = fault.cause
            if time.monotonic() - fault.time < _RECENT_SECONDS:
                recent[kind] = fault.cause
        status = DiagnosticStatus(
            level=_level(recent),
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: memory",
            hardware_id=str(values["device"]),
            message="; ".join(f"{kind}: {cause}" for kind, cause in recent.items()) or "ok",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)


def _level(recent: Mapping[str, str]) -> Any:
    if recent.keys() & _ERRORS:
        return DiagnosticStatus.ERROR
    return DiagnosticStatus.WARN if recent else DiagnosticStatus.OK
