"""The latched topics that list every keyframe: the set, its poses and its positions."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import PointCloud2

from keepsake_ros.bank.bank import Bank
from keepsake_ros.msg import KeyframeSet
from keepsake_ros.ros import qos
from keepsake_ros.ros.clouds import cloud_message
from keepsake_ros.ros.convert import keyframe_message
from keepsake_ros.ros.memory_node.outputs.pace import Pace
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources

# Up to this many keyframes, every version is sent.
MOST_SENT_AT_ONCE = 128
_REFRESH_SECONDS = 0.1
# RViz draws only float32 positions. The exact ones are in the other outputs.
_POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("id", "<u4"), ("generated", "<u4")])


class Listing(NamedTuple):
    """The standard types have no room for a version. They share the header's stamp instead."""

    header: Any
    bank: Bank
    budget: int


class RetainedSet:
    """A small set is sent with every change. A large one would slow every update, so it is sent
    only to subscribers, from another thread, and at a pace that skips versions.
    """

    def __init__(self, resources: RosResources, first: Listing) -> None:
        self._log = resources.node.get_logger()
        self._topics = [
            _Topic(resources, KeyframeSet, "~/keyframes", _keyframes),
            _Topic(resources, PoseArray, "~/keyframe_poses", _poses),
            _Topic(resources, PointCloud2, "~/keyframe_cloud", _positions),
        ]
        # Held while a topic is used, so that an older set cannot overtake a newer one.
        self._sending = threading.Lock()
        self._pace = Pace()
        self._sender = Worker()
        resources.callback(self._sender.close)
        self.publish(first)
        resources.every(_REFRESH_SECONDS, self._refresh)

    def publish(self, listing: Listing) -> None:
        if len(listing.bank.keyframes) > MOST_SENT_AT_ONCE:
            self.latest = listing
            return
        with self._sending:
            self.latest = listing
            for topic in self._topics:
                topic.send(listing)

    def _refresh(self) -> None:
        # This is the executor's thread, which must not wait.
        if not self._sender.is_idle or not self._sending.acquire(blocking=False):
            return
        try:
            outdated = [topic for topic in self._topics if not topic.shows(self.latest)]
            for topic in outdated:
                if not topic.subscribers:
                    topic.withdraw()
            if any(each.subscribers and (self._pace.is_due or each.is_joined) for each in outdated):
                self._sender.submit(self._send_to_subscribers)
        finally:
            self._sending.release()

    def _send_to_subscribers(self) -> None:
        with self._sending:
            listing = self.latest
            try:
                for topic in self._topics:
                    if topic.subscribers and not topic.shows(listing):
                        topic.send(listing)
            except Exception as error:
                self._log.error(f"cannot publish the retained set: {error!r}")
            self._pace.note_message(len(listing.bank.keyframes))


class _Topic:
    def __init__(
        self, resources: RosResources, message_type: Any, name: str, build: Callable[[Listing], Any]
    ) -> None:
        self._own = resources.enter_context(RosResources(resources.node))
        self._type = message_type
        self._name = name
        self._build = build
        self._open()

    @property
    def subscribers(self) -> int:
        return int(self._publisher.get_subscription_count())

    @property
    def is_joined(self) -> bool:
        """Whether a subscriber has come since the last message."""
        return self.subscribers > self._last_subscribers

    def shows(self, listing: Listing) -> bool:
        # By its header, since holding an old bank would keep evicted images alive.
        return self._last_header is listing.header

    def send(self, listing: Listing) -> None:
        self._last_subscribers = self.subscribers
        self._last_header = listing.header
        self._publisher.publish(self._build(listing))

    def withdraw(self) -> None:
        """A late joiner must not find an old set, and only a new publisher has nothing latched."""
        if self._last_header is not None:
            self._own.close()
            self._open()

    def _open(self) -> None:
        self._publisher = self._own.publisher(self._type, self._name, qos.LATCHED)
        self._last_header = None
        self._last_subscribers = 0


def _keyframes(listing: Listing) -> Any:
    bank = listing.bank
    return KeyframeSet(
        header=listing.header,
        instance=bank.instance,
        version=bank.version,
        budget=listing.budget,
        pinned=sorted(bank.pinned),
        keyframes=_descriptions(bank),
    )


def _poses(listing: Listing) -> Any:
    poses = [keyframe.pose for keyframe in _descriptions(listing.bank)]
    return PoseArray(header=listing.header, poses=poses)


def _descriptions(bank: Bank) -> list[Any]:
    return [keyframe_message(keyframe, with_pixels=False) for keyframe in bank.keyframes]


def _positions(listing: Listing) -> Any:
    columns = listing.bank.columns
    points = np.empty(len(columns.ids), _POINT)
    points["x"], points["y"], points["z"] = listing.bank.host_poses[:, :3, 3].T
    points["id"] = columns.ids % 2**32
    points["generated"] = columns.generations > 0
    return cloud_message(listing.header, points)
