"""A client's requests to one memory node, carried across that node's restarts."""

import time
from collections.abc import Callable
from typing import Any

from keepsake_ros.errors import KeepsakeError, UnreachableError
from keepsake_ros.msg import KeyframeSet, Status
from keepsake_ros.ros import qos
from keepsake_ros.ros.service_caller import ServiceCaller
from keepsake_ros.ros.status import raise_for
from keepsake_ros.srv import (
    AddFrames,
    DiscardBranch,
    GetKeyframes,
    OpenBranch,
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
    "get_keyframes": GetKeyframes,
}
_POLL = 0.1


class RetryingCaller:
    def __init__(
        self,
        node: Any,
        memory: str,
        timeout: float,
        while_waiting: Callable[[], None],
        on_set: Callable[[Any], None],
    ) -> None:
        self._timeout, self._while_waiting, self._on_set = timeout, while_waiting, on_set
        self._instance: str | None = None
        self._services = ServiceCaller(node, memory, _SERVICES)
        self._services.subscribe(KeyframeSet, "keyframes", qos.LATCHED, self._note_set)

    def call(
        self, name: str, request_for: Callable[[str], Any], timeout: float | None = None
    ) -> Any:
        """`request_for` takes the node's instance. A request is sent again only if it was lost."""
        deadline = time.monotonic() + (timeout or self._timeout)
        refusal = ""
        while True:
            instance = self._connect(deadline, refusal)
            with self._services.request(name, request_for(instance)) as pending:
                while not (reply := pending.within(_POLL)):
                    if self._connect(deadline, refusal) != instance:
                        break
            if reply is None:
                continue
            reply = getattr(reply, "retrieval", reply)
            if reply.status.code not in (Status.BUSY, Status.INACTIVE, Status.STALE):
                raise_for(reply.status)
                return reply
            self._instance, refusal = None, reply.status.message
            time.sleep(_POLL)

    def close(self) -> None:
        self._services.close()

    def _connect(self, deadline: float, refusal: str) -> str:
        """`refusal` is the last that the node gave, to explain a timeout."""
        while True:
            self._while_waiting()
            if not self._services.is_open:
                raise KeepsakeError("the client is closed, or ROS has shut down")
            if time.monotonic() > deadline:
                node, waited = f"the memory node {self._services.server!r}", f"{self._timeout:g} s"
                raise UnreachableError(
                    f"{node} did not take the call in {waited}, and last said: {refusal}"
                    if refusal
                    else f"{node} did not answer in {waited}. "
                    "Is it running, in this namespace and ROS_DOMAIN_ID?"
                )
            if instance := self._instance:
                return instance
            with self._services.request("get_keyframes", GetKeyframes.Request(ids=[-1])) as pending:
                reply = pending.within(5 * _POLL)
            if reply and reply.status.code == Status.OK:
                self._instance = reply.instance
            elif reply:
                refusal = reply.status.message
                time.sleep(_POLL)

    def _note_set(self, message: Any) -> None:
        if message.instance != self._instance:
            self._instance = None
        self._on_set(message)
