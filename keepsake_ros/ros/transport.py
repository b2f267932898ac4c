"""Chooses a Fast DDS profile that carries large images. Other middlewares ignore it."""

import os
from pathlib import Path

from keepsake_ros.ros.interfaces import share_folder

_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
# Fast DDS 3, from Kilted on, renamed the variable and warns of the old name. The wheels are Jazzy.
PROFILE_VARIABLE = _VARIABLES[
    os.environ.get("ROS_DISTRO", "jazzy") not in ("humble", "iron", "jazzy")
]
# The kernel doubles this, which then holds one 1920x1080 image.
ENOUGH_UDP_BUFFER = 4 << 20


def use_large_transport(*, receives_camera: bool) -> None:
    """Call before the first node is made. A profile of the user's own is left alone."""
    config = share_folder() / "config"
    profile = config / "fastdds.xml"
    chosen = [Path(os.environ[name]) for name in _VARIABLES if os.environ.get(name)]
    if any(not path.is_file() or path.read_bytes() != profile.read_bytes() for path in chosen):
        return
    if any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS")):
        return
    # The node's profile brings its own UDP transport, which would undo these two.
    restricted = os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    restricted = restricted or "FASTDDS_BUILTIN_TRANSPORTS" in os.environ
    if receives_camera and not restricted and udp_buffer_limit() >= ENOUGH_UDP_BUFFER:
        profile = config / "fastdds_node.xml"
    os.environ[PROFILE_VARIABLE] = str(profile)


def udp_buffer_limit() -> int:
    limit = Path("/proc/sys/net/core/rmem_max")
    return int(limit.read_text()) if limit.exists() else 0


def loss_advice() -> str:
    return (
        "Fast DDS loses large best-effort images unless the camera runs with "
        f"{PROFILE_VARIABLE}={share_folder() / 'config' / 'fastdds.xml'}, or this node starts "
        f"with net.core.rmem_max at {ENOUGH_UDP_BUFFER} or more (it is {udp_buffer_limit()})"
    )


def keep_discovery_local() -> None:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
