"""A subscription that follows its publishers' message type and QoS."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from keepsake_ros.ros import qos

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError


class MatchedSubscription:
    def __init__(
        self,
        node: Any,
        topic: str,
        types: Sequence[Any],
        wanted: Any,
        callback: Callable[[Any], None],
        on_loss: Callable[[Any], None] | None = None,
    ) -> None:
        """Until a publisher appears, it listens for the first of the types."""
        self._node, self._topic, self._wanted, self._callback = node, topic, wanted, callback
        self._on_loss = on_loss
        self.had_publisher = False
        self._types = {f"{t.__module__.split('.')[0]}/msg/{t.__name__}": t for t in types}
        self.name = node.resolve_topic_name(topic)
        self._subscribe(types[0], qos.matching([], wanted))
        self.refresh()

    def refresh(self) -> None:
        self._publishers = self._node.get_publishers_info_by_topic(self._topic)
        for name, message_type in self._types.items():
            if offers := [p.qos_profile for p in self._publishers if p.topic_type == name]:
                self.had_publisher = True
                profile = qos.matching(offers, self._wanted)
                if (message_type, profile) != self._current:
                    self.close()
                    self._subscribe(message_type, profile)
                return

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    @property
    def is_best_effort(self) -> bool:
        return bool(self._current[1].reliability != self._wanted.reliability)

    def why_silent(self) -> str:
        offered = {publisher.topic_type for publisher in self._publishers}
        if offered & self._types.keys():
            return "its publisher is connected but sends nothing"
        if offered:
            return f"it carries {', '.join(offered)}, not {' or '.join(self._types)}"
        others = [
            f"{self._topic}:={name}"
            for name, types in self._node.get_topic_names_and_types()
            if self._types.keys() & set(types)
            and name != self.name
            and not name.endswith("/contact_sheet")
        ]
        if others:
            return f"nothing publishes it. Remap it with one of: {', '.join(others)}"
        return "nothing publishes it. Is the driver running, with the same ROS_DOMAIN_ID?"

    def _subscribe(self, message_type: Any, profile: Any) -> None:
        self._current = message_type, profile
        subscribe = partial(
            self._node.create_subscription, message_type, self._topic, self._callback, profile
        )
        # By default rclpy warns of the very mismatch that the next refresh mends.
        events = partial(SubscriptionEventCallbacks, use_default_callbacks=False)
        # Not every RMW has this event.
        if self._on_loss and self.is_best_effort:
            with suppress(UnsupportedEventTypeError):
                self._subscription = subscribe(event_callbacks=events(message_lost=self._on_loss))
                return
        self._subscription = subscribe(event_callbacks=events())
