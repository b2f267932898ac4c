"""A thread behind a bounded queue."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from keepsake_ros.errors import MemoryFullError
from keepsake_ros.ros.status import QueueFullError

ResultT = TypeVar("ResultT")
# Beyond those with images, so that an operator's request gets in during an overload.
_MOST_OTHER_JOBS = 256


class Worker:
    """A job that raises only fails its own future, so the thread cannot die."""

    def __init__(self, most_images: int = 0, most_bytes: float = math.inf) -> None:
        self._most_images, self.most_bytes = most_images, most_bytes
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="keepsake-worker")
        self._lock = threading.Lock()
        self._jobs = self._images = self.nbytes = 0

    def submit(
        self,
        job: Callable[[], ResultT],
        images: int = 0,
        nbytes: int = 0,
        *,
        refusable: bool = True,
    ) -> Future[ResultT]:
        """Jobs run in order. An idle worker takes any number of images that fit its bytes."""
        if nbytes > self.most_bytes:
            raise MemoryFullError(
                f"{images} frames of {nbytes / 1e6:.3g} MB do not fit the queue's "
                f"{self.most_bytes / 1e6:.3g} MB: send fewer at once, or raise budget_mb"
            )
        with self._lock:
            too_many = self._images and images and self._images + images > self._most_images
            too_large = nbytes and self.nbytes + nbytes > self.most_bytes
            too_long = self._jobs >= self._most_images + _MOST_OTHER_JOBS
            if refusable and (too_many or too_large or too_long):
                raise QueueFullError(
                    f"{self._images} frames of {self.nbytes / 1e6:.3g} MB are waiting for the "
                    f"encoder, and queue_frames is {self._most_images}: send fewer frames, or "
                    "lower gate_max_rate or encoder_size"
                )
            self._count(1, images, nbytes)

        def release(_: object) -> None:
            with self._lock:
                self._count(-1, -images, -nbytes)

        future = self._thread.submit(job)
        future.add_done_callback(release)
        return future

    def close(self) -> None:
        """Finishes the running job and cancels the rest."""
        self._thread.shutdown(cancel_futures=True)

    def _count(self, jobs: int, images: int, nbytes: int) -> None:
        self._jobs += jobs
        self._images += images
        self.nbytes += nbytes
