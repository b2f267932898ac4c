"""Runs chunks and edits through the memory on the worker, and publishes what changed."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial

from keepsake_ros.change import Change
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.intake.ledger import Ledger
from keepsake_ros.ros.outputs import Outputs
from keepsake_ros.ros.status import describe
from keepsake_ros.ros.worker import Worker


class Updates:
    def __init__(self, worker: Worker, ledger: Ledger, outputs: Outputs) -> None:
        self.worker, self._ledger, self._outputs = worker, ledger, outputs
        self.last_seconds = 0.0
        self.considered = self.pending = 0
        # Held while a frame moves from one count to another.
        self.counting = threading.RLock()

    def submit(
        self, frames: int, nbytes: int, update: Callable[[], Change], publish: bool = True
    ) -> Future[Change]:
        """Never raises: a chunk that fails is counted as dropped, and its future has the error."""

        def job() -> Change:
            started = time.perf_counter()
            change = self._published(update) if publish else update()
            self.last_seconds = time.perf_counter() - started
            return change

        def count(done: Future[Change]) -> None:
            with self.counting:
                self.pending -= frames
                if error := CancelledError() if done.cancelled() else done.exception():
                    self._drop(error, frames)
                else:
                    self.considered += frames

        try:
            future = self.worker.submit(job, frames, nbytes)
        except KeepsakeError as error:
            return self.refuse(frames, error)
        with self.counting:
            self.pending += frames
        future.add_done_callback(count)
        return future

    def edit(self, edit: Callable[[], Change]) -> Future[Change]:
        return self.worker.submit(partial(self._published, edit))

    def edit_unasked(self, kind: str, edit: Callable[[], Change]) -> Future[Change] | None:
        """For an edit that has no caller to tell of its failure."""

        def report(done: Future[Change]) -> None:
            if not done.cancelled() and (error := done.exception()):
                self._ledger.report(kind, describe(error)[0].message)

        try:
            future = self.edit(edit)
        except KeepsakeError as error:
            self._ledger.report(kind, str(error))
            return None
        future.add_done_callback(report)
        return future

    def refuse(self, frames: int, error: Exception) -> Future[Change]:
        self._drop(error, frames)
        future: Future[Change] = Future()
        future.set_exception(error)
        return future

    def _published(self, update: Callable[[], Change]) -> Change:
        change = update()
        try:
            self._outputs.publish(change)
        except Exception as error:
            # The update stands, so its sender must not be told that it failed.
            self._ledger.report("publish", repr(error))
        return change

    def _drop(self, error: BaseException, frames: int) -> None:
        status, reason = describe(error)
        self._ledger.drop(reason, status.message, frames)
