"""Errors whose message is meant for the user."""

import traceback


class KeepsakeError(Exception):
    """The base of every error that Keepsake raises on purpose."""


class InputError(KeepsakeError, ValueError):
    """A malformed image, pose, query, file or setting. Nothing was changed."""


class EncoderError(KeepsakeError, RuntimeError):
    """The encoder could not be loaded, or gave unusable features."""


class MemoryFullError(KeepsakeError):
    """An update does not fit in budget_mb, whatever is evicted. Nothing was changed."""


class NotStoredError(KeepsakeError, LookupError):
    """The keyframe that was asked for is not in the memory."""


class SnapshotError(InputError):
    """A snapshot is damaged, too new, or of another map. Nothing was changed."""


class UnreachableError(KeepsakeError, TimeoutError):
    """A node did not answer in time."""


class TransformError(KeepsakeError):
    """The transform history cannot relate two frames at a stamp."""

    def __init__(self, message: str, *, may_arrive: bool) -> None:
        super().__init__(message)
        self.may_arrive = may_arrive


def for_the_log(error: BaseException) -> str:
    """Our own errors explain themselves. Any other needs its traceback."""
    if isinstance(error, KeepsakeError):
        return str(error)
    return "".join(traceback.format_exception(error))
