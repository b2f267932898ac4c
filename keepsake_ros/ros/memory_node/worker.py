"""A thread behind a bounded queue."""

import concurrent.futures
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from keepsake_ros.errors import MemoryFullError
from keepsake_ros.ros.status import InactiveError, QueueFullError

ResultT = TypeVar("ResultT")
# Beyond those with images, so that an operator's request gets in during an overload.
_MOST_OTHER_JOBS = 256


class Worker:
    """A job that raises only fails its own future, so the thread cannot die."""

    def __init__(self, most_images: int = 0, most_bytes: float = math.inf) -> None:
        self._most_images = most_images
        self.most_bytes = most_bytes
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="keepsake-worker")
        self._is_closed = False
        # Guards the jobs that wait or run, and what they hold.
        self._lock = threading.Lock()
        self._jobs: set[Future[Any]] = set()
        self._images = 0
        self.nbytes = 0

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    def submit(
        self,
        job: Callable[[], ResultT],
        images: int = 0,
        nbytes: int = 0,
        *,
        refusable: bool = True,
    ) -> Future[ResultT]:
        """Queues a job that holds that many images and bytes. Jobs run in order.

        Raises MemoryFullError if it could never fit, QueueFullError if it does not fit now, and
        InactiveError after `close`. An idle worker takes any number of images that fit its bytes.
        """
        if nbytes > self.most_bytes:
            raise MemoryFullError(
                f"{images} frames of {nbytes / 1e6:.3g} MB do not fit the queue's "
                f"{self.most_bytes / 1e6:.3g} MB: send fewer at once, or raise budget_mb"
            )
        with self._lock:
            if self._is_closed:
                raise InactiveError("the node is stopping")
            if refusable and not self._has_room(images, nbytes):
                raise QueueFullError(
                    f"{self._images} frames of {self.nbytes / 1e6:.3g} MB are waiting for the "
                    f"encoder, and queue_frames is {self._most_images}: send fewer frames, or "
                    "lower gate_max_rate or encoder_size"
                )
            future = self._thread.submit(job)
            self._jobs.add(future)
            self._images += images
            self.nbytes += nbytes

        def release(_: object) -> None:
            with self._lock:
                self._jobs.remove(future)
                self._images -= images
                self.nbytes -= nbytes

        future.add_done_callback(release)
        return future

    def wait(self, seconds: float) -> None:
        """Until the jobs queued so far are done, or that time has passed."""
        with self._lock:
            jobs = list(self._jobs)
        concurrent.futures.wait(jobs, seconds)

    def close(self, *, wait: bool = True) -> None:
        """Cancels the jobs that have not begun. `wait` is for the one that is running."""
        with self._lock:
            self._is_closed = True
        self._thread.shutdown(wait, cancel_futures=True)

    def _has_room(self, images: int, nbytes: int) -> bool:
        if images and self._images and self._images + images > self._most_images:
            return False
        if nbytes and self.nbytes + nbytes > self.most_bytes:
            return False
        return len(self._jobs) < self._most_images + _MOST_OTHER_JOBS
