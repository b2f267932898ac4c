"""A client's requests to one memory node, carried across restarts and lost replies."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from keepsake_ros.errors import KeepsakeError, UnreachableError
from keepsake_ros.msg import MemoryEvent, Status
from keepsake_ros.ros import qos
from keepsake_ros.ros.service_caller import PendingReply, ServiceCaller
from keepsake_ros.ros.status import raise_for
from keepsake_ros.srv import (
    AddFrames,
    CameraPoses,
    DiscardBranch,
    GetKeyframes,
    OpenBranch,
    Render,
    Retrieve,
    RetrieveByImage,
)

# get_keyframes is made last on both sides. Once it answers, discovery has matched the others.
_SERVICES = {
    "add_frames": AddFrames,
    "open_branch": OpenBranch,
    "discard_branch": DiscardBranch,
    "retrieve": Retrieve,
    "retrieve_by_image": RetrieveByImage,
    "render": Render,
    "camera_poses": CameraPoses,
    "get_keyframes": GetKeyframes,
}
# No keyframe has this id, so asking for it is a probe: the reply has only the node's state.
NO_KEYFRAME = -1
_WORTH_ANOTHER_TRY = (Status.BUSY, Status.INACTIVE, Status.STALE)
_POLL_SECONDS = 0.1
_PROBE_SECONDS = 0.5
# A node answers probes even while it is busy. So many such waits in vain mean that we are deaf.
_WAITS_UNTIL_DEAF = 10


class _Contact(NamedTuple):
    """An unbroken connection to one instance of the memory. Each break makes a new object."""

    instance: str


@dataclass
class _Call:
    timeout: float
    started: float
    # The last that the node gave, to explain a timeout.
    refusal: str = ""
    pending: PendingReply | None = None

    @property
    def reply(self) -> Any:
        return self.pending and self.pending.within(0)


class RetryingCaller:
    def __init__(
        self,
        node: Any,
        memory: str,
        timeout: float,
        while_waiting: Callable[[], None],
        on_change: Callable[[Any], None],
    ) -> None:
        """`on_change` gets each MemoryEvent of ~/changes, on another thread."""
        self._log = node.get_logger()
        self._timeout = timeout
        self._while_waiting = while_waiting
        self._contact: _Contact | None = None
        self._reconnecting = threading.Lock()
        self._services = ServiceCaller(node, memory, _SERVICES)
        self._services.subscribe(MemoryEvent, "changes", qos.EVENTS, on_change)

    def call(
        self, name: str, request_for: Callable[[str], Any], timeout: float | None = None
    ) -> Any:
        """The reply, or its retrieval. Raises the error that its status stands for.

        `request_for` takes the node's instance. A request is sent again if it was refused for now,
        or if it or its reply may have been lost. So it must be safe to repeat.
        """
        call = _Call(timeout or self._timeout, time.monotonic())
        while True:
            reply = self._try_once(call, name, request_for)
            if reply is None:
                continue
            reply = getattr(reply, "retrieval", reply)
            if reply.status.code not in _WORTH_ANOTHER_TRY:
                raise_for(reply.status)
                return reply
            call.refusal = reply.status.message
            if reply.status.code == Status.STALE:
                self._contact = None
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        self._services.close()

    def _try_once(self, call: _Call, name: str, request_for: Callable[[str], Any]) -> Any:
        """The reply, or None if the contact broke first."""
        call.pending = None
        self._check(call)
        while (contact := self._contact) is None:
            self._check_contact(call)
        with self._services.request(name, request_for(contact.instance)) as call.pending:
            probe_at = time.monotonic() + _PROBE_SECONDS
            while not call.pending.within(_POLL_SECONDS) and self._contact is contact:
                self._check(call)
                if time.monotonic() > probe_at:
                    self._check_contact(call)
                    probe_at = time.monotonic() + _PROBE_SECONDS
            return call.reply

    def _check_contact(self, call: _Call) -> None:
        """Waits until the node answers a probe or the call, and notes its instance."""
        most_waits = _WAITS_UNTIL_DEAF
        while True:
            reconnections = self._services.reconnections
            answer = self._probe(call, most_waits)
            if answer or call.reply:
                break
            self._reconnect(reconnections)
            # The node may be only very slow.
            most_waits *= 2
        if answer is None:
            return
        if answer.status.code != Status.OK:
            call.refusal = answer.status.message
            time.sleep(_POLL_SECONDS)
        elif self._contact != _Contact(answer.instance):
            self._contact = _Contact(answer.instance)

    def _probe(self, call: _Call, most_waits: int) -> Any:
        """The first answer to any probe, or None. It waits for a node that is absent."""
        with ExitStack() as open_requests:
            probes: list[PendingReply] = []
            waits = 0
            next_probe_after = 0
            while waits < most_waits and not call.reply:
                self._check(call)
                if not self._services.is_ready("get_keyframes"):
                    self._contact = None
                    next_probe_after = 0
                    time.sleep(_POLL_SECONDS)
                    continue
                # Ever fewer: if we give up, each that is still queued blocks the node for seconds.
                if waits >= next_probe_after:
                    sent = self._services.request(
                        "get_keyframes", GetKeyframes.Request(ids=[NO_KEYFRAME])
                    )
                    probes.append(open_requests.enter_context(sent))
                    next_probe_after = waits + len(probes)
                probes[-1].within(_PROBE_SECONDS)
                waits += 1
                for probe in reversed(probes):
                    if answer := probe.within(0):
                        return answer
        return None

    def _reconnect(self, reconnections_seen: int) -> None:
        with self._reconnecting:
            # Another thread's call may have done so meanwhile.
            if self._services.reconnections == reconnections_seen:
                self._log.warning(
                    f"the memory node {self._services.server!r} is in the graph, but nothing "
                    "is heard from it: connecting anew"
                )
                self._services.reconnect()
                self._contact = None

    def _check(self, call: _Call) -> None:
        """Raises if the call should wait no longer."""
        self._while_waiting()
        if not self._services.is_open:
            raise KeepsakeError("the client is closed, or ROS has shut down")
        if time.monotonic() - call.started <= call.timeout:
            return
        node = f"the memory node {self._services.server!r}"
        if call.refusal:
            raise UnreachableError(
                f"{node} did not take the call in {call.timeout:g} s, and last said: {call.refusal}"
            )
        raise UnreachableError(
            f"{node} did not answer in {call.timeout:g} s. "
            "Is it running, in this namespace and ROS_DOMAIN_ID?"
        )
