"""Services whose replies wait for the worker, without holding up other callbacks."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import rclpy.task
from rclpy.callback_groups import ReentrantCallbackGroup

from keepsake_ros.ros.resources import RosResources


class Deferred:
    def __init__(self, resources: RosResources) -> None:
        self._finished: deque[Any] = deque()
        # rclpy's futures must be completed on the executor's thread, which this wakes.
        self._wake = resources.node.create_guard_condition(self._resume_replies)
        self._unanswered, self._closing = 0, False
        # These outlive the others, until every caller has its reply.
        self._answering = RosResources(resources.node)
        self._answering.callback(resources.node.destroy_guard_condition, self._wake)
        resources.callback(self._close)

    def serve(self, service_type: Any, name: str, callback: Callable[[Any, Any], Any]) -> None:
        """`callback` is a coroutine, which may await `result`."""
        self._answering.serve(service_type, name, callback, ReentrantCallbackGroup())

    async def result(self, work: Future[Any]) -> Any:
        finished = rclpy.task.Future()

        def wake(_: object) -> None:
            self._finished.append(finished)
            self._wake.trigger()

        work.add_done_callback(wake)
        self._unanswered += 1
        await finished
        self._unanswered -= 1
        if self._closing:
            self._wake.trigger()
        return work.result()

    def _resume_replies(self) -> None:
        while self._finished:
            self._finished.popleft().set_result(None)
        if self._closing and not self._unanswered:
            self._answering.close()

    def _close(self) -> None:
        self._closing = True
        self._resume_replies()
