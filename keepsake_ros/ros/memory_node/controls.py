"""The operator's services."""

from collections.abc import Awaitable, Callable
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

# Fills in a reply from a request, or raises. It returns a note for the caller, which may be empty.
Handler = Callable[[Any, Any], Awaitable[str]]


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
        self._deferred = deferred
        self._memory = memory
        self._updates = updates
        self._persistence = persistence
        self._state = state
        self._flush = flush
        self._serve(Trigger, "pause", partial(self._set_paused, True))
        self._serve(Trigger, "resume", partial(self._set_paused, False))
        self._serve(Trigger, "reset", self._reset)
        self._serve(EditKeyframes, "pin", partial(self._edit_by_id, memory.pin, None))
        self._serve(EditKeyframes, "unpin", partial(self._edit_by_id, memory.unpin, None))
        self._serve(EditKeyframes, "forget", partial(self._edit_by_id, memory.forget, "forget"))
        self._serve(ForgetBetween, "forget_between", self._forget_between)
        self._serve(UseSnapshot, "save", self._save)
        self._serve(UseSnapshot, "load", self._load)

    def _serve(self, service: Any, name: str, handle: Handler) -> None:
        async def callback(request: Any, reply: Any) -> Any:
            try:
                self._state.require_active()
                note = await handle(request, reply)
            except Exception as error:
                status, _ = describe(error)
                if service is Trigger:
                    reply.message = status.message
                else:
                    reply.status = status
                return reply
            if service is Trigger:
                reply.success = True
                reply.message = note
            else:
                reply.status.message = note
            return reply

        self._deferred.serve(service, f"~/{name}", callback)

    async def _set_paused(self, paused: bool, request: Any, reply: Any) -> str:
        """The reply comes once the frames that were already taken are in."""
        self._state.paused = paused
        await self._in_turn(lambda: None)
        return ""

    async def _reset(self, request: Any, reply: Any) -> str:
        self._state.require_writable()
        _, note = await self._edit(self._memory.reset, "reset")
        return note

    async def _edit_by_id(
        self, edit: Callable[[Any], Change], step: str | None, request: Any, reply: Any
    ) -> str:
        def checked() -> Change:
            require_instance(request.instance, self._memory.instance)
            return edit(request.ids)

        return await self._edit_keyframes(checked, step, reply)

    async def _forget_between(self, request: Any, reply: Any) -> str:
        period = nanoseconds(request.start), nanoseconds(request.end)
        forget = partial(self._memory.forget_between, *period)
        return await self._edit_keyframes(forget, "forget", reply)

    async def _save(self, request: Any, reply: Any) -> str:
        self._state.require_writable()
        path = self._persistence.folder.path_to_save(request.name)
        saving = await self._in_turn(partial(self._persistence.save, path))
        await self._deferred.result(saving)
        reply.instance = self._memory.instance
        return f"saved {path}"

    async def _load(self, request: Any, reply: Any) -> str:
        path = self._persistence.folder.path_to_load(request.name)
        change, note = await self._edit(partial(self._memory.restore, path), "load")
        reply.instance = self._memory.instance
        loaded = f"loaded {len(change.admitted)} keyframes from {path}"
        if change.evicted:
            loaded += f", and left out {len(change.evicted)} that do not fit the budget"
        return f"{loaded}; {note}" if note else loaded

    async def _edit_keyframes(
        self, edit: Callable[[], Change], step: str | None, reply: Any
    ) -> str:
        self._state.require_writable()
        change, note = await self._edit(edit, step)
        reply.version = change.version
        reply.evicted = change.evicted
        return note

    async def _edit(self, edit: Callable[[], Change], step: str | None) -> tuple[Change, str]:
        """The change, and a note that names its backup if it needed one."""
        self._flush()
        change = await self._deferred.result(self._updates.edit(edit, step))
        backup = self._persistence.backup_of(change)
        return change, f"to undo this, load {backup}" if backup else ""

    async def _in_turn(self, job: Callable[[], Any]) -> Any:
        """Runs the job behind every frame that has been taken so far."""
        self._flush()
        return await self._deferred.result(self._updates.worker.submit(job))
