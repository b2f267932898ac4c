"""Blocking service calls that are safe in any callback, because they spin on their own thread."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor

from keepsake_ros.ros import qos


class ServiceCaller:
    def __init__(self, owner: Any, server: str, services: dict[str, Any]) -> None:
        """Names resolve as the owner node's would, with its namespace and remappings."""
        self._owner, self.server = owner, server.rstrip("/")
        self._node = rclpy.create_node(
            f"_{owner.get_name()}_{uuid.uuid4().hex[:8]}",
            context=owner.context,
            namespace=owner.get_namespace(),
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._clients = {
            name: self._node.create_client(
                service,
                owner.resolve_service_name(f"{self.server}/{name}"),
                qos_profile=qos.REQUESTS,
            )
            for name, service in services.items()
        }
        self._executor = SingleThreadedExecutor(context=owner.context)
        self._executor.add_node(self._node)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._spin, name="keepsake-link", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive()

    def subscribe(self, message_type: Any, topic: str, profile: Any, callback: Any) -> None:
        name = self._owner.resolve_topic_name(f"{self.server}/{topic}")
        self._node.create_subscription(message_type, name, callback, profile)

    def is_ready(self, name: str) -> bool:
        return bool(self._clients[name].service_is_ready())

    @contextmanager
    def request(self, name: str, request: Any) -> Iterator["Reply"]:
        client = self._clients[name]
        future = client.call_async(request)
        try:
            yield Reply(future)
        finally:
            client.remove_pending_request(future)

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            # A bare wake would not end spin_once.
            self._executor.create_task(lambda: None)
            self._thread.join()
            self._executor.shutdown()
            self._node.destroy_node()

    def _spin(self) -> None:
        try:
            while not self._closed.is_set() and self._node.context.ok():
                self._executor.spin_once()
        except ExternalShutdownException:
            return
        except Exception:
            # rclpy raises from wherever it was when the context ended.
            if self._node.context.ok():
                raise


class Reply:
    def __init__(self, future: Any) -> None:
        self._future = future
        self._done = done = threading.Event()
        future.add_done_callback(lambda _: done.set())

    def within(self, seconds: float) -> Any:
        """None if it has not come."""
        self._done.wait(seconds)
        return self._future.result() if self._future.done() else None
