"""Requests whose replies wait for another thread, without holding up other callbacks."""

from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import rclpy.task
from rclpy.callback_groups import ReentrantCallbackGroup

from keepsake_ros.ros import qos
from keepsake_ros.ros.resources import RosResources

ResultT = TypeVar("ResultT")


class Deferred:
    def __init__(self, resources: RosResources) -> None:
        node = resources.node
        self._finished: deque[Any] = deque()
        # rclpy's futures must be completed on the executor's thread, which this wakes.
        self._wake = node.create_guard_condition(self._resume_replies)
        self._unanswered = 0
        self._closing = False
        # These outlive `resources`, until every caller has its reply.
        self._answering = RosResources(node)
        self._answering.callback(node.destroy_guard_condition, self._wake)
        resources.callback(self._close)

    def serve(
        self, service_type: Any, name: str, callback: Callable[[Any, Any], Awaitable[Any]]
    ) -> None:
        """`callback` is a coroutine function, which may await `result`."""
        self._answering.serve(service_type, name, callback, ReentrantCallbackGroup())

    def serve_topics(
        self,
        request_type: Any,
        request_topic: str,
        reply_type: Any,
        reply_topic: str,
        answer: Callable[[Any], Awaitable[Any]],
    ) -> None:
        """Like `serve`, for a pair of topics. `answer` returns the reply."""
        node = self._answering.node
        replies = self._answering.publisher(reply_type, reply_topic, qos.REPLIES)

        async def callback(request: Any) -> None:
            replies.publish(await answer(request))

        requests = node.create_subscription(
            request_type,
            request_topic,
            callback,
            qos.REQUESTS,
            callback_group=ReentrantCallbackGroup(),
        )
        self._answering.callback(node.destroy_subscription, requests)

    async def result(self, work: Future[ResultT]) -> ResultT:
        """Lets other callbacks run until the work is done. Raises what the work raised."""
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
