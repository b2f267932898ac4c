"""Runs chunks through the memory on the worker, and publishes what changed."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future

from keepsake_ros.intake.ledger import Ledger
from keepsake_ros.memory import Change
from keepsake_ros.ros.outputs import Outputs
from keepsake_ros.ros.status import describe
from keepsake_ros.ros.worker import QueueFullError, Worker


class Updates:
    def __init__(self, capacity: int, ledger: Ledger, outputs: Outputs) -> None:
        self.worker = Worker(capacity)
        self.last_seconds = 0.0
        self.considered = 0
        self._ledger, self._outputs = ledger, outputs

    def submit(
        self, frames: int, update: Callable[[], Change], publish: bool = True
    ) -> Future[Change]:
        """Never raises: a chunk that fails is counted as dropped, and its future has the error."""

        def job() -> Change:
            started = time.perf_counter()
            change = update()
            self.last_seconds = time.perf_counter() - started
            self.considered += frames
            try:
                if publish:
                    self._outputs.publish(change)
            except Exception as error:
                # The update stands, so its sender must not be told that it failed.
                self._ledger.report("publish", repr(error))
            return change

        def count_failure(done: Future[Change]) -> None:
            if error := CancelledError() if done.cancelled() else done.exception():
                self._count(error, frames)

        try:
            future = self.worker.submit(frames, job)
        except QueueFullError as error:
            return self.refuse(frames, error)
        future.add_done_callback(count_failure)
        return future

    def refuse(self, frames: int, error: Exception) -> Future[Change]:
        self._count(error, frames)
        future: Future[Change] = Future()
        future.set_exception(error)
        return future

    def _count(self, error: BaseException, frames: int) -> None:
        status, reason = describe(error)
        self._ledger.drop(reason, status.message, frames)
