"""Tells the operator what is happening, in the log and on /diagnostics."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from keepsake_ros.ros import qos
from keepsake_ros.ros.resources import RosResources

# A fault colours the status for this long, and its kind is logged no more often.
_RECENT_SECONDS = 5.0


class Diagnostics:
    def __init__(self, resources: RosResources, values: Callable[[], Mapping[str, object]]) -> None:
        self._node, self._values = resources.node, values
        self._faults: dict[str, tuple[float, str]] = {}
        self._logged: dict[str, float] = {}
        self._publisher = resources.publisher(DiagnosticArray, "/diagnostics", qos.DIAGNOSTICS)
        resources.every(1.0, self._publish)

    def report(self, kind: str, cause: str) -> None:
        now = time.monotonic()
        self._faults[kind] = now, cause
        if kind not in self._logged or now - self._logged[kind] >= _RECENT_SECONDS:
            self._logged[kind] = now
            self._node.get_logger().warning(f"{kind}: {cause}")

    def _publish(self) -> None:
        faults, now = self._faults.copy(), time.monotonic()
        recent = {kind: cause for kind, (at, cause) in faults.items() if now - at < _RECENT_SECONDS}
        values = {
            **self._values(),
            **{f"last_fault.{k}": cause for k, (_, cause) in faults.items()},
        }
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
    if recent.keys() & {"failed", "snapshot"}:
        return DiagnosticStatus.ERROR
    return DiagnosticStatus.WARN if recent else DiagnosticStatus.OK
