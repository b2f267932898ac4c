"""Threads for the queries that would hold up the camera and other queries."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from keepsake_ros.ros.memory_node.deferred import Deferred
from keepsake_ros.ros.status import QueueFullError

ResultT = TypeVar("ResultT")


class Lane:
    """One thread behind a bounded queue. Only the executor's thread may call it."""

    def __init__(self, deferred: Deferred, name: str, most_jobs: int) -> None:
        self._deferred = deferred
        self._name = name
        self._most_jobs = most_jobs
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"keepsake-{name}-queries")
        self._awaited: set[Future[Any]] = set()

    async def run(self, job: Callable[[], ResultT]) -> ResultT:
        """The job's result, after those before it. Raises QueueFullError if too many wait."""
        if len(self._awaited) >= self._most_jobs:
            raise QueueFullError(
                f"{self._most_jobs} {self._name} queries are waiting: send this one again later"
            )
        # Unlike the thread's own future, this one can be cancelled while its job runs.
        outcome: Future[ResultT] = Future()
        self._thread.submit(_run_into, outcome, job)
        self._awaited.add(outcome)
        try:
            return await self._deferred.result(outcome)
        finally:
            self._awaited.discard(outcome)

    def close(self) -> None:
        """Cancels every job. One that is running goes on, but nobody waits for it."""
        self._thread.shutdown(wait=False, cancel_futures=True)
        for outcome in self._awaited:
            outcome.cancel()


def _run_into(outcome: Future[ResultT], job: Callable[[], ResultT]) -> None:
    with suppress(InvalidStateError):
        try:
            result = job()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(result)
