"""Errors as the codes that replies carry and the reasons that drops are counted under."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from keepsake_ros.errors import (
    InputError,
    KeepsakeError,
    MemoryFullError,
    NotStoredError,
    TransformError,
)
from keepsake_ros.intake.frame_counts import Reason
from keepsake_ros.msg import Status


class InactiveError(KeepsakeError):
    def __init__(self, message: str = "the node is not active") -> None:
        super().__init__(message)


class StaleError(KeepsakeError):
    def __init__(self, asked: str, instance: str) -> None:
        super().__init__(
            f"that is for instance {asked}, but the memory has started anew as {instance}"
        )


class QueueFullError(KeepsakeError):
    """The job was not taken."""


class PausedError(KeepsakeError):
    """A pause ends, so a client waits and tries again."""


class QueryOnlyError(KeepsakeError):
    """Query-only mode lasts, so a client gives up."""


def require_instance(asked: str, instance: str) -> None:
    """Raises StaleError if a request names an instance, and it is not this one."""
    if asked not in ("", instance):
        raise StaleError(asked, instance)


# The first type that matches an error gives its code and its reason.
_OUTCOMES: list[tuple[type[BaseException], int, Reason]] = [
    (InputError, Status.INVALID, "bad_chunk"),
    (TransformError, Status.NO_TRANSFORM, "no_pose"),
    (QueueFullError, Status.BUSY, "overload"),
    (MemoryFullError, Status.FULL, "full"),
    (NotStoredError, Status.INVALID, "bad_chunk"),
    (PausedError, Status.INACTIVE, "paused"),
    (QueryOnlyError, Status.QUERY_ONLY, "paused"),
    (StaleError, Status.STALE, "inactive"),
    (InactiveError, Status.INACTIVE, "inactive"),
    (BaseException, Status.FAILED, "failed"),
]


def describe(error: BaseException) -> tuple[Any, Reason]:
    """The Status for a reply, and the reason under which a refused chunk's frames are counted."""
    if isinstance(error, CancelledError):
        error = InactiveError("the node stopped before this had its turn")
    _, code, reason = next(outcome for outcome in _OUTCOMES if isinstance(error, outcome[0]))
    message = str(error) if isinstance(error, KeepsakeError) else repr(error)
    return Status(code=code, message=message), reason


def answering(handle: Callable[[Any, Any], None]) -> Callable[[Any, Any], Any]:
    """A service's callback that fills in the reply, and turns an error into its status."""

    def callback(request: Any, reply: Any) -> Any:
        try:
            handle(request, reply)
        except Exception as error:
            reply.status, _ = describe(error)
        return reply

    return callback


def raise_for(status: Any) -> None:
    """On the caller's side: turns a Status other than OK back into an error."""
    if status.code == Status.NO_TRANSFORM:
        raise TransformError(status.message, may_arrive=True)
    if status.code != Status.OK:
        errors = {Status.INVALID: InputError, Status.FULL: MemoryFullError}
        raise errors.get(status.code, KeepsakeError)(status.message)
