"""Keeps a graph of our own processes on this machine, under any middleware."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from keepsake_ros.ros.transport import PROFILE_VARIABLES

# Each can name another machine, which is then called whatever the discovery range is.
_WAYS_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS2_EASY_MODE",
    *PROFILE_VARIABLES,
    "CYCLONEDDS_URI",
    "ZENOH_SESSION_CONFIG_URI",
)
_LOOPBACK = "127.0.0.1"


@contextmanager
def founding_a_local_graph() -> Iterator[None]:
    """Start rclpy inside the block. Processes that start after the block join its graph.

    Zenoh ignores the discovery range. Its nodes meet through a router, which may not be running,
    or may lead to other machines. So this process is their router, on a port of its own.
    """
    for variable in _WAYS_OUT:
        os.environ.pop(variable, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    # A negative number skips the wait for a router.
    os.environ["ZENOH_ROUTER_CHECK_ATTEMPTS"] = "-1"
    router = f'"tcp/{_LOOPBACK}:{_free_port()}"'
    _configure_zenoh("router", listen=router, connect="")
    yield
    _configure_zenoh("peer", listen=f'"tcp/{_LOOPBACK}:0"', connect=router)


def _configure_zenoh(mode: str, listen: str, connect: str) -> None:
    os.environ["ZENOH_CONFIG_OVERRIDE"] = (
        f'mode="{mode}";listen/endpoints=[{listen}];connect/endpoints=[{connect}];'
        "scouting/multicast/enabled=false"
    )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])
