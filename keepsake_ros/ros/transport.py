"""Chooses a Fast DDS profile that carries large images and loses no reply.

Other middlewares ignore it.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
# What rmw_cyclonedds's README recommends.
_CYCLONE_BUFFER = 8 << 20


@contextmanager
def our_profile(*, receives_camera: bool) -> Iterator[None]:
    """Enter before the first node is made. A profile of the user's own is left alone."""
    config = share_folder() / "config"
    profile = (config / "fastdds.xml").read_bytes()
    if _user_has_a_profile(other_than=profile):
        yield
        return
    if receives_camera and _can_receive_over_udp():
        profile = (config / "fastdds_node.xml").read_bytes()
    with tempfile.NamedTemporaryFile(buffering=0, prefix="keepsake_", suffix=".xml") as file:
        file.write(_with_sure_replies(profile))
        os.environ[PROFILE_VARIABLE] = file.name
        try:
            yield
        finally:
            del os.environ[PROFILE_VARIABLE]


def _user_has_a_profile(other_than: bytes) -> bool:
    # Our launch files can pass on the first, and our commands pass on the second.
    ours = (other_than, _with_sure_replies(other_than))
    named = [Path(os.environ[name]) for name in PROFILE_VARIABLES if os.environ.get(name)]
    if any(not path.is_file() or path.read_bytes() not in ours for path in named):
        return True
    # Fast DDS also reads these from the working folder.
    return any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS"))


def _can_receive_over_udp() -> bool:
    # The node's profile brings its own UDP transport, which would undo these two.
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1" or "FASTDDS_BUILTIN_TRANSPORTS" in os.environ:
        return False
    return udp_buffer_limit() >= ENOUGH_UDP_BUFFER


def _with_sure_replies(profile: bytes) -> bytes:
    return profile.replace(b"</profiles>", _SURE_REPLIES + b"</profiles>")


def udp_buffer_limit() -> int:
    limit = Path("/proc/sys/net/core/rmem_max")
    return int(limit.read_text()) if limit.exists() else 0


def loss_advice() -> str:
    """What to do about lost best-effort images, under the middleware in use."""
    middleware = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    if "fastrtps" in middleware:
        return (
            "Fast DDS loses large best-effort images unless the camera runs with "
            f"{PROFILE_VARIABLE}={share_folder() / 'config' / 'fastdds.xml'} (the launch argument "
            "export_dds_profile:=true sets that for what starts later), or this node starts with "
            f"net.core.rmem_max at {ENOUGH_UDP_BUFFER} or more (it is {udp_buffer_limit()})"
        )
    if "cyclonedds" in middleware:
        return (
            "Cyclone DDS needs a large receive buffer for large images: set net.core.rmem_max and "
            f"net.core.rmem_default to {_CYCLONE_BUFFER} (the first is {udp_buffer_limit()})"
        )
    return "Make the camera's publisher reliable, or use its compressed topic"


def keep_discovery_local() -> None:
    """For this process, before rclpy starts, and for its children."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
