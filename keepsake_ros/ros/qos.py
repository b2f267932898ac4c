"""Every QoS profile that the node uses."""

from collections.abc import Sequence
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATEST = QoSProfile(depth=1)
EVENTS = QoSProfile(depth=16)
# Deep, so that a burst reaches our own queue, which refuses aloud. DDS would drop it silently.
REQUESTS = QoSProfile(depth=1024)
# Replies hold images until they are overwritten.
REPLIES = QoSProfile(depth=64)
CHUNKS = QoSProfile(depth=2)
DIAGNOSTICS = QoSProfile(depth=10)
CAMERA_INFO = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Two seconds at 30 Hz. It outlasts the unpacking of the largest query, which nothing can interrupt.
IMAGES = QoSProfile(depth=60)
POSES = QoSProfile(depth=1000)
TF_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def burst(messages: int) -> Any:
    """For a publisher that sends so many at once."""
    return QoSProfile(depth=messages)


def matching(offers: Sequence[Any], wanted: Any) -> Any:
    """As much of the wanted profile as every publisher offers.

    Asking for more would connect to nothing, and best effort loses most large images.
    """
    reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
    latched = bool(offers) and all(offer.durability == wanted.durability for offer in offers)
    return QoSProfile(
        depth=wanted.depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=wanted.durability if latched else DurabilityPolicy.VOLATILE,
    )
