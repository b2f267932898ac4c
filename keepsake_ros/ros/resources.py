"""Publishers, subscriptions, services and timers that end together."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from rclpy.clock import Clock, ClockType

from keepsake_ros.ros import qos


class RosResources(ExitStack):
    """Closing it destroys what it made, the newest first."""

    def __init__(self, node: Any) -> None:
        super().__init__()
        self.node = node

    def publisher(self, message_type: Any, topic: str, profile: Any) -> Any:
        publisher = self.node.create_publisher(message_type, topic, profile)
        self.callback(self.node.destroy_publisher, publisher)
        return publisher

    def subscribe(
        self, message_type: Any, topic: str, profile: Any, callback: Callable[[Any], object]
    ) -> None:
        subscription = self.node.create_subscription(message_type, topic, callback, profile)
        self.callback(self.node.destroy_subscription, subscription)

    def serve(self, service_type: Any, name: str, callback: Any, group: Any = None) -> None:
        service = self.node.create_service(
            service_type, name, callback, qos_profile=qos.REQUESTS, callback_group=group
        )
        self.callback(self.node.destroy_service, service)

    def every(self, seconds: float, callback: Callable[[], object]) -> None:
        """On the steady clock, so that it also runs while simulated time stands still."""
        clock = Clock(clock_type=ClockType.STEADY_TIME)
        timer = self.node.create_timer(seconds, callback, clock=clock)
        self.callback(self.node.destroy_timer, timer)
