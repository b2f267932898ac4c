"""Carries large images: a profile for Fast DDS, and advice for every middleware."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from keepsake_ros.interfaces import share_folder

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
# Fast DDS 3, from Kilted on, renamed the variable and some tags. The wheels are Jazzy.
_IS_VERSION_3 = os.environ.get("ROS_DISTRO", "jazzy") not in ("humble", "iron", "jazzy")
PROFILE_VARIABLE = PROFILE_VARIABLES[1 if _IS_VERSION_3 else 0]
_HEARTBEAT = "heartbeat_period" if _IS_VERSION_3 else "heartbeatPeriod"
# A new client can send a request before discovery has found where the reply goes. By default the
# reply is then dropped after 0.1 s, and one that went astray is repeated only after 3 s or more.
_SURE_REPLIES = f"""
  <publisher profile_name="service">
    <qos><reliability><max_blocking_time><sec>3</sec></max_blocking_time></reliability></qos>
    <times><{_HEARTBEAT}><sec>0</sec><nanosec>100000000</nanosec></{_HEARTBEAT}></times>
  </publisher>
""".encode()
# The kernel doubles this, which then holds one 1920x1080 image.
ENOUGH_UDP_BUFFER = 4 << 20
# What fastdds_node.xml asks for.
_AMPLE_UDP_BUFFER = 32 << 20
# What rmw_cyclonedds's README recommends.
_CYCLONE_BUFFER = 8 << 20


@dataclass
class _ProfileInUse:
    is_ours: bool = False
    is_over_udp: bool = False


# Fast DDS reads one profile for the life of a process.
_in_use = _ProfileInUse()


@contextmanager
def our_profile(*, receives_camera: bool) -> Iterator[None]:
    """Enter before the first node is made. A profile of the user's own is left alone."""
    if _user_has_a_profile():
        yield
        return
    over_udp = receives_camera and _may_use_udp() and udp_buffer_limit() >= ENOUGH_UDP_BUFFER
    profile = _profile("fastdds_node.xml" if over_udp else "fastdds.xml").read_bytes()
    with tempfile.NamedTemporaryFile(buffering=0, prefix="keepsake_", suffix=".xml") as file:
        file.write(_with_sure_replies(profile))
        os.environ[PROFILE_VARIABLE] = file.name
        _in_use.is_ours, _in_use.is_over_udp = True, over_udp
        try:
            yield
        finally:
            del os.environ[PROFILE_VARIABLE]


def _profile(name: str) -> Path:
    return share_folder() / "config" / name


def _user_has_a_profile() -> bool:
    """Under either variable: Kilted still reads the older one, but only if the newer is unset."""
    # Our launch files can pass on the first, and our commands pass on the second.
    exported = _profile("fastdds.xml").read_bytes()
    ours = (exported, _with_sure_replies(exported))
    named = [Path(os.environ[name]) for name in PROFILE_VARIABLES if os.environ.get(name)]
    if any(not path.is_file() or path.read_bytes() not in ours for path in named):
        return True
    # Fast DDS also reads these from the working folder.
    return any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS"))


def _may_use_udp() -> bool:
    # The node's profile brings its own UDP transport, which would undo these two.
    is_localhost_only = os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    return not is_localhost_only and "FASTDDS_BUILTIN_TRANSPORTS" not in os.environ


def _with_sure_replies(profile: bytes) -> bytes:
    return profile.replace(b"</profiles>", _SURE_REPLIES + b"</profiles>")


def udp_buffer_limit() -> int:
    limit = Path("/proc/sys/net/core/rmem_max")
    return int(limit.read_text()) if limit.exists() else 0


def expects_losses() -> bool:
    """Whether a best-effort camera with stock settings loses large images on their way here."""
    middleware = _middleware()
    if "fastrtps" in middleware:
        return not _in_use.is_over_udp
    return "cyclonedds" in middleware and udp_buffer_limit() < _CYCLONE_BUFFER


def loss_advice() -> str:
    """What to do about lost best-effort images, under the middleware in use."""
    middleware = _middleware()
    if "fastrtps" in middleware and not _in_use.is_over_udp:
        return _fast_dds_advice()
    if "cyclonedds" in middleware:
        return (
            "Cyclone DDS needs a large receive buffer for large images: set net.core.rmem_max and "
            f"net.core.rmem_default to {_CYCLONE_BUFFER} (the first is {udp_buffer_limit()}) and "
            "restart this node, or make the camera's publisher reliable"
        )
    if "zenoh" in middleware:
        return (
            "Zenoh drops messages on a congested link unless their publisher is both reliable "
            "and keep-all: make the camera's so, or use its compressed topic"
        )
    return "Make the camera's publisher reliable, or use its compressed topic"


def _fast_dds_advice() -> str:
    advice = (
        "Fast DDS loses large best-effort images unless the camera runs with "
        f"{PROFILE_VARIABLE}={_profile('fastdds.xml')} (the launch argument "
        "export_dds_profile:=true sets that for what starts later), or is made reliable"
    )
    if _in_use.is_ours and _may_use_udp():
        advice += (
            ", or this node is restarted after `sudo sysctl -w "
            f"net.core.rmem_max={_AMPLE_UDP_BUFFER}` (it is {udp_buffer_limit()})"
        )
    return advice


def _middleware() -> str:
    # Launch files and tests import this module where there may be no rclpy.
    from rclpy.utilities import get_rmw_implementation_identifier

    return os.environ.get("RMW_IMPLEMENTATION") or str(get_rmw_implementation_identifier())
