"""A subscription that follows its publishers' message type and QoS."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from keepsake_ros.intake.slam.graphs import is_slam_topic
from keepsake_ros.ros import qos

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError

    HAS_MESSAGE_INFO = True
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError

    HAS_MESSAGE_INFO = False

# The node's own pictures, which are no cameras.
_OUR_PICTURES = ("/contact_sheet", "/last_answer")


class MatchedSubscription:
    def __init__(
        self,
        node: Any,
        topic: str,
        types: Sequence[Any],
        wanted: Any,
        callback: Callable[[Any], None],
        on_loss: Callable[[int | None], None] | None = None,
        *,
        raw: bool = False,
    ) -> None:
        """Until a publisher appears, it listens for the first of the types.

        `on_loss` hears of messages that never arrived: how many, or None if that is unknown.
        With `raw`, the callback gets the bytes of a `message_type`.
        """
        self._node = node
        self._topic = topic
        self._wanted = wanted
        self._callback = callback
        self._on_loss = on_loss
        self._raw = raw
        self._types = {_type_name(message_type): message_type for message_type in types}
        self.name = node.resolve_topic_name(topic)
        self.had_publisher = False
        self._subscribe(types[0], qos.matching([], wanted))
        self.refresh()

    def refresh(self) -> None:
        self._publishers = self._node.get_publishers_info_by_topic(self._topic)
        for name, message_type in self._types.items():
            if offers := [p.qos_profile for p in self._publishers if p.topic_type == name]:
                self.had_publisher = True
                profile = qos.matching(offers, self._wanted)
                if (message_type, profile) != (self.message_type, self._profile):
                    self.close()
                    self._subscribe(message_type, profile)
                return

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    @property
    def is_best_effort(self) -> bool:
        return bool(self._profile.reliability != self._wanted.reliability)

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
            and self._node.count_publishers(name)
            and _could_be(self._topic, name)
        ]
        if others:
            return f"nothing publishes it. Remap it with one of: {', '.join(others)}"
        return "nothing publishes it. Is the driver running, with the same ROS_DOMAIN_ID?"

    def _subscribe(self, message_type: Any, profile: Any) -> None:
        self.message_type = message_type
        self._profile = profile
        # The last message's sequence number, and the publishers that there were then.
        self._last: tuple[int, list[Any]] | None = None
        callback = self._count_and_pass if self._on_loss and HAS_MESSAGE_INFO else self._callback
        subscribe = partial(
            self._node.create_subscription,
            message_type,
            self._topic,
            callback,
            profile,
            raw=self._raw,
        )
        # By default rclpy warns of the very mismatch that the next refresh mends.
        events = partial(SubscriptionEventCallbacks, use_default_callbacks=False)
        if (on_loss := self._on_loss) and self.is_best_effort:
            # Not every RMW has this event, and Fast DDS's count overflows for large messages.
            with suppress(UnsupportedEventTypeError):
                callbacks = events(message_lost=lambda event: on_loss(None))
                self._subscription = subscribe(event_callbacks=callbacks)
                return
        self._subscription = subscribe(event_callbacks=events())

    def _count_and_pass(self, message: Any, info: dict[str, Any]) -> None:
        """A publisher numbers its messages, so a gap tells how many were lost."""
        number = info["publication_sequence_number"]
        if number is not None and self._on_loss:
            if lost := self._lost_before(number):
                self._on_loss(lost)
            self._last = number, self._publishers
        self._callback(message)

    def _lost_before(self, number: int) -> int:
        if self._last is None:
            return 0
        last_number, publishers = self._last
        if number <= last_number + 1 or len(publishers) != 1:
            return 0
        # A message does not name its publisher, so the numbers of two cannot be told apart.
        now = self._node.get_publishers_info_by_topic(self._topic)
        if any(each.endpoint_gid != publishers[0].endpoint_gid for each in now):
            return 0
        return number - last_number - 1


def _could_be(topic: str, name: str) -> bool:
    """Whether another topic of the right type is worth suggesting for one of ours."""
    if topic == "corrected_path":
        return is_slam_topic(name)
    # Colour and depth have the same types.
    is_alike = ("depth" in name.lower()) == ("depth" in topic.lower())
    return is_alike and not name.endswith(_OUR_PICTURES)


def _type_name(message_type: Any) -> str:
    package = message_type.__module__.partition(".")[0]
    return f"{package}/msg/{message_type.__name__}"
