"""Runs chunks and edits through the memory on the worker, and publishes what changed."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.ros.memory_node.outputs import Outputs
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.status import describe


class Updates:
    def __init__(self, worker: Worker, frame_counts: FrameCounts, outputs: Outputs) -> None:
        self.worker, self._frame_counts, self._outputs = worker, frame_counts, outputs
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
                self._frame_counts.report(kind, describe(error)[0].message)

        try:
            future = self.edit(edit)
        except KeepsakeError as error:
            self._frame_counts.report(kind, str(error))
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
            self._frame_counts.report("publish", repr(error))
        return change

    def _drop(self, error: BaseException, frames: int) -> None:
        status, reason = describe(error)
        self._frame_counts.drop(reason, status.message, frames)
