"""The operator's services."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from std_srvs.srv import Trigger

from keepsake_ros.bank.change import Change
from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.memory.memory import Memory
from keepsake_ros.ros.memory_node.deferred import Deferred
from keepsake_ros.ros.memory_node.persistence import Persistence
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.updates import Updates
from keepsake_ros.ros.status import describe, require_instance
from keepsake_ros.srv import EditKeyframes, ForgetBetween, UseSnapshot


class Controls:
    def __init__(
        self,
        deferred: Deferred,
        memory: Memory,
        updates: Updates,
        persistence: Persistence,
        state: NodeState,
        flush: Callable[[], None],
    ) -> None:
        """`flush` queues the cameras' open chunks, so that an edit follows all that was seen."""
        self._deferred, self._memory, self._updates = deferred, memory, updates
        self._persistence, self._state, self._flush = persistence, state, flush
        self._serve(Trigger, "pause", lambda _: self._pause(True))
        self._serve(Trigger, "resume", lambda _: self._pause(False))
        self._serve(Trigger, "reset", lambda _: self._edit(memory.reset))
        for edit in (memory.pin, memory.unpin, memory.forget):
            self._serve(EditKeyframes, edit.__name__, partial(self._by_id, edit))
        self._serve(ForgetBetween, "forget_between", self._forget_between)
        self._serve(UseSnapshot, "save", self._save)
        self._serve(UseSnapshot, "load", self._load)

    def _serve(self, service: Any, name: str, start: Callable[[Any], Future[Any]]) -> None:
        async def callback(request: Any, reply: Any) -> Any:
            try:
                self._state.require_active()
                change = await self._deferred.result(start(request))
                # A save goes on from the worker to the saver.
                if isinstance(change, Future):
                    await self._deferred.result(change)
            except Exception as error:
                status, _ = describe(error)
                if service is Trigger:
                    reply.message = status.message
                else:
                    reply.status = status
                return reply
            if service is Trigger:
                reply.success = True
            elif service is UseSnapshot:
                reply.instance = self._memory.instance
            else:
                reply.version, reply.evicted = change.version, change.evicted
            return reply

        self._deferred.serve(service, f"~/{name}", callback)

    def _pause(self, paused: bool) -> Future[None]:
        """The reply comes once the frames that were already taken are in."""
        self._state.paused = paused
        self._flush()
        return self._updates.worker.submit(lambda: None)

    def _edit(self, edit: Callable[[], Change]) -> Future[Change]:
        self._state.require_writable()
        self._flush()
        return self._updates.edit(edit)

    def _by_id(self, edit: Callable[[Any], Change], request: Any) -> Future[Change]:
        def checked() -> Change:
            require_instance(request.instance, self._memory.instance)
            return edit(request.ids)

        return self._edit(checked)

    def _forget_between(self, request: Any) -> Future[Change]:
        return self._edit(
            partial(
                self._memory.forget_between, nanoseconds(request.start), nanoseconds(request.end)
            )
        )

    def _save(self, request: Any) -> Future[Future[None]]:
        self._state.require_writable()
        path = self._persistence.path_of(request.name)
        self._flush()
        return self._updates.worker.submit(partial(self._persistence.save, path))

    def _load(self, request: Any) -> Future[Change]:
        self._flush()
        return self._updates.edit(
            partial(self._memory.restore, self._persistence.path_of(request.name))
        )
