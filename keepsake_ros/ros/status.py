"""Errors as the codes that replies carry and the reasons that drops are counted under."""

from concurrent.futures import CancelledError
from typing import Any

from keepsake_ros.errors import InputError, KeepsakeError, MemoryFullError, TransformError
from keepsake_ros.intake.ledger import Reason
from keepsake_ros.msg import Status
from keepsake_ros.ros.worker import QueueFullError


class InactiveError(KeepsakeError):
    def __init__(self) -> None:
        super().__init__("the node is not active")


_OUTCOMES: list[tuple[type[BaseException], int, Reason]] = [
    (InputError, Status.INVALID, "bad_chunk"),
    (TransformError, Status.NO_TRANSFORM, "no_pose"),
    (QueueFullError, Status.BUSY, "overload"),
    (MemoryFullError, Status.FULL, "full"),
    (InactiveError, Status.INACTIVE, "inactive"),
    (CancelledError, Status.INACTIVE, "inactive"),
    (BaseException, Status.FAILED, "failed"),
]


def describe(error: BaseException) -> tuple[Any, Reason]:
    _, code, reason = next(outcome for outcome in _OUTCOMES if isinstance(error, outcome[0]))
    message = str(error) if isinstance(error, KeepsakeError) else repr(error)
    return Status(code=code, message=message), reason
