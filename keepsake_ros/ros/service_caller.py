"""Blocking service calls that are safe in any callback, because they spin on their own thread."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.exceptions import InvalidHandle
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor

from keepsake_ros.ros import qos

# A caller that hears nothing tries its owner's context and this many others, in turn.
_SPARE_CONTEXTS = 3
# Destroying a context's last node deletes its DDS participant. Fast DDS 2.14 can spin for ever
# there while it holds the GIL, so these nodes stay until the process ends.
_last_nodes: list[Any] = []
# By domain id and number. All the callers in a process share them.
_spares: dict[tuple[int, int], Any] = {}
_spares_lock = threading.Lock()


class PendingReply:
    def __init__(self, future: Any) -> None:
        self._future = future
        done = self._done = threading.Event()
        future.add_done_callback(lambda _: done.set())

    def within(self, seconds: float) -> Any:
        """The reply, or None if it has not come after that time."""
        self._done.wait(seconds)
        return self._future.result() if self._future.done() else None


class ServiceCaller:
    """Calls the services of one server. Any thread may use it."""

    def __init__(self, owner: Any, server: str, services: Mapping[str, Any]) -> None:
        """`services` maps names below `server` to types.

        Names resolve as the owner node's would, with its namespace and remappings.
        """
        self._owner = owner
        self.server = server.rstrip("/")
        self._services = {
            name: (service_type, owner.resolve_service_name(f"{self.server}/{name}"))
            for name, service_type in services.items()
        }
        self._subscriptions: list[tuple[Any, ...]] = []
        self._lock = threading.Lock()
        self._closed = False
        self.reconnections = 0
        self._connection = _Connection(owner, owner.context, self._services)
        self._connection.start()
        # Those that were not heard, by their context. A request whose client has gone blocks a
        # server for seconds, so they stay until it has caught up.
        self._resting: dict[Any, _Connection] = {}

    @property
    def is_open(self) -> bool:
        with self._lock:
            return self._connection.is_open and bool(self._owner.context.ok())

    def subscribe(
        self, message_type: Any, topic: str, profile: Any, callback: Callable[[Any], None]
    ) -> None:
        """To a topic below the server's name. The callback runs on the caller's own thread."""
        name = self._owner.resolve_topic_name(f"{self.server}/{topic}")
        with self._lock:
            self._subscriptions.append((message_type, name, callback, profile))
            self._connection.node.create_subscription(*self._subscriptions[-1])

    def is_ready(self, name: str) -> bool:
        """Whether discovery has found the service. That does not show that replies arrive."""
        with self._lock:
            return not self._closed and bool(self._connection.clients[name].service_is_ready())

    @contextmanager
    def request(self, name: str, request: Any) -> Iterator[PendingReply]:
        """Sends a request. A reply that comes after the block, or after `close`, is dropped."""
        with self._lock:
            connection = self._connection
            client = connection.clients[name]
            future = rclpy.Future() if self._closed else client.call_async(request)
        try:
            yield PendingReply(future)
        finally:
            client.remove_pending_request(future)
            with self._lock:
                if future.done() and connection is self._connection:
                    self._close_resting()

    def reconnect(self) -> None:
        """For a server that is ready but never heard. Replies that are still due are lost.

        Fast DDS 2.14 sometimes deletes the shared-memory port on which a participant listens, and
        replies then go to a new port that nobody reads. A participant belongs to a context, so
        only another context helps.
        """
        with self._lock:
            if self._closed:
                return
            self.reconnections += 1
            number = self.reconnections % (_SPARE_CONTEXTS + 1)
            context = _spare_context(self._owner, number) if number else self._owner.context
            self._connection.rest()
            self._resting[self._connection.node.context] = self._connection
            earlier = self._resting.pop(context, None)
            self._connection = earlier or _Connection(self._owner, context, self._services)
            for subscription in self._subscriptions:
                self._connection.node.create_subscription(*subscription)
            self._connection.start()

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._connection.close()
                self._close_resting()

    def _close_resting(self) -> None:
        while self._resting:
            _, connection = self._resting.popitem()
            connection.close()


class _Connection:
    """A hidden node with its service clients, and the thread that spins it."""

    def __init__(self, owner: Any, context: Any, services: Mapping[str, tuple[Any, str]]) -> None:
        self._owner = owner
        self.node = _hidden_node(owner, context)
        self.clients = {
            name: self.node.create_client(service_type, full_name, qos_profile=qos.REQUESTS)
            for name, (service_type, full_name) in services.items()
        }
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)

    def start(self) -> None:
        self._stopping = False
        self._thread = threading.Thread(target=self._spin, name="keepsake-caller", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive()

    def rest(self) -> None:
        """Stops hearing anything, but stays in the graph. It can start again."""
        self._stopping = True
        # A bare wake would not end spin_once.
        self._executor.create_task(lambda: None)
        self._thread.join()
        for subscription in list(self.node.subscriptions):
            self.node.destroy_subscription(subscription)

    def close(self) -> None:
        self.rest()
        self._executor.shutdown()
        try:
            # While this holds the owner's handle, ours cannot be the context's last node.
            with self._owner.handle:
                self.node.destroy_node()
        except InvalidHandle:
            for client in self.clients.values():
                self.node.destroy_client(client)
            _last_nodes.append(self.node)

    def _spin(self) -> None:
        try:
            while not self._stopping and self.node.context.ok():
                self._executor.spin_once()
        except ExternalShutdownException:
            return
        except Exception:
            # rclpy raises from wherever it was when the context ended.
            if self.node.context.ok():
                raise


def _spare_context(owner: Any, number: int) -> Any:
    domain_id = owner.context.get_domain_id()
    with _spares_lock:
        context = _spares.get((domain_id, number))
        if context is None or not context.ok():
            context = _spares[domain_id, number] = rclpy.Context()
            context.init(initialize_logging=False, domain_id=domain_id)
            _last_nodes.append(_hidden_node(owner, context))
        return context


def _hidden_node(owner: Any, context: Any) -> Any:
    return rclpy.create_node(
        f"_{owner.get_name()}_{uuid.uuid4().hex[:8]}",
        context=context,
        namespace=owner.get_namespace(),
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
    )
