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
from keepsake_ros.ros.memory_node.persistence import Persistence
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.status import InactiveError, describe


class Updates:
    """Every frame given to it is `pending`, and then either `considered` or dropped."""

    def __init__(
        self, worker: Worker, frame_counts: FrameCounts, outputs: Outputs, persistence: Persistence
    ) -> None:
        self.worker = worker
        self._frame_counts = frame_counts
        self._outputs = outputs
        self._persistence = persistence
        self._is_abandoned = False
        self.last_seconds = 0.0
        self.considered = 0
        self.pending = 0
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

        try:
            future = self.worker.submit(job, frames, nbytes)
        except KeepsakeError as error:
            return self.refuse(frames, error)
        with self.counting:
            self.pending += frames
        future.add_done_callback(partial(self._count, frames))
        return future

    def refuse(self, frames: int, error: Exception) -> Future[Change]:
        """Counts the frames as dropped, and gives a future that has the error."""
        self._drop(error, frames)
        future: Future[Change] = Future()
        future.set_exception(error)
        return future

    def edit(self, edit: Callable[[], Change], step: str | None = None) -> Future[Change]:
        """Queues an edit. One that can discard keyframes needs `step`, which names its backup."""
        if step:
            edit = partial(self._persistence.with_backup, step, edit)
        return self.worker.submit(partial(self._published, edit))

    def edit_unasked(
        self, kind: str, edit: Callable[[], Change], step: str | None = None
    ) -> Future[Change] | None:
        """For an edit that has no caller to tell. A failure is reported as a fault of `kind`."""

        def report(done: Future[Change]) -> None:
            if not done.cancelled() and (error := done.exception()):
                self._frame_counts.report(kind, describe(error)[0].message)

        try:
            future = self.edit(edit, step)
        except KeepsakeError as error:
            self._frame_counts.report(kind, str(error))
            return None
        future.add_done_callback(report)
        return future

    def close(self) -> None:
        """Drops the chunks that have not begun, and waits for the running one."""
        self.worker.close(wait=not self._is_abandoned)

    def abandon(self) -> None:
        """For a process that is about to exit: drops the chunk that is running too."""
        self.worker.close(wait=False)
        with self.counting:
            self._is_abandoned = True
            if self.pending:
                self._drop(InactiveError("the node stopped during this update"), self.pending)
                self.pending = 0

    def _published(self, update: Callable[[], Change]) -> Change:
        change = update()
        try:
            if not self._is_abandoned:
                self._outputs.publish(change)
        except Exception as error:
            # The update stands, so its sender must not be told that it failed.
            self._frame_counts.report("publish", repr(error))
        return change

    def _count(self, frames: int, update: Future[Change]) -> None:
        error = CancelledError() if update.cancelled() else update.exception()
        with self.counting:
            if self._is_abandoned:
                return
            self.pending -= frames
            if error:
                self._drop(error, frames)
            else:
                self.considered += frames

    def _drop(self, error: BaseException, frames: int) -> None:
        status, reason = describe(error)
        self._frame_counts.drop(reason, status.message, frames)
