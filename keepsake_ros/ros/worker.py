"""The thread that encodes and updates, behind a bounded queue."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from keepsake_ros.errors import KeepsakeError

ResultT = TypeVar("ResultT")


class QueueFullError(KeepsakeError):
    """The chunk was not taken."""


class Worker:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="keepsake-update")
        self._lock = threading.Lock()
        self.frames = self._query_images = 0

    def submit(
        self, frames: int, job: Callable[[], ResultT], query_images: int = 0
    ) -> Future[ResultT]:
        """Jobs run in order. An idle worker takes a chunk of any size."""
        with self._lock:
            waiting = self.frames + self._query_images
            if waiting and waiting + frames + query_images > self._capacity:
                raise QueueFullError(
                    f"{waiting} frames are waiting for the encoder, and queue_frames is "
                    f"{self._capacity}: send fewer frames, or lower gate_max_rate or encoder_size"
                )
            self.frames += frames
            self._query_images += query_images

        def run() -> ResultT:
            try:
                return job()
            finally:
                with self._lock:
                    self.frames -= frames
                    self._query_images -= query_images

        return self._thread.submit(run)

    def close(self) -> None:
        """Finishes the running job and cancels the rest."""
        self._thread.shutdown(cancel_futures=True)
