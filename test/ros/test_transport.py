import os
import subprocess
import sys
import time

import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.utilities import get_rmw_implementation_identifier

from keepsake_ros.ros import transport
from keepsake_ros.srv import GetKeyframes


# The variable makes the node take its other profile.
@pytest.mark.parametrize("variables", [{}, {"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}])
def test_a_reply_waits_for_discovery_to_find_its_client(graph, variables):
    if "fastrtps" not in get_rmw_implementation_identifier():
        pytest.skip("only Fast DDS reads our profiles")
    graph.start(env=os.environ | variables).keyframes()
    # Its requests match the service and its replies never do, as if discovery took for ever.
    unmatched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    client = graph.node.create_client(GetKeyframes, "keepsake/get_keyframes", qos_profile=unmatched)
    asked = time.monotonic()

    def has_given_up():
        return "failed to send response" in graph.log

    # A request that is sent before the match is lost.
    while not has_given_up():
        assert time.monotonic() < asked + 60
        client.call_async(GetKeyframes.Request())
        graph.keyframes()
    assert time.monotonic() - asked > 2
    assert graph.keyframes().status.code == 0


@pytest.fixture
def advice(monkeypatch):
    """Whether a node that starts under these conditions expects losses, and what it advises."""

    def under(middleware, buffer_limit, **variables):
        monkeypatch.setattr(os, "environ", {"RMW_IMPLEMENTATION": middleware, **variables})
        monkeypatch.setattr(transport, "udp_buffer_limit", lambda: buffer_limit)
        monkeypatch.setattr(transport, "_in_use", transport._ProfileInUse())
        with transport.our_profile(receives_camera=True):
            return transport.expects_losses(), transport.loss_advice()

    return under


@pytest.mark.parametrize(
    ("middleware", "limit", "variables", "is_expected", "cures"),
    [
        ("fastrtps", 212992, {}, True, {"export_dds_profile", "rmem_max"}),
        ("fastrtps", 4 << 20, {}, False, {"compressed"}),
        ("fastrtps", 4 << 20, {"ROS_LOCALHOST_ONLY": "1"}, True, {"export_dds_profile"}),
        ("fastrtps", 212992, {transport.PROFILE_VARIABLE: "a.xml"}, True, {"export_dds_profile"}),
        ("cyclonedds", 212992, {}, True, {"rmem_max"}),
        ("cyclonedds", 8 << 20, {}, False, {"rmem_max"}),
        ("zenoh", 212992, {}, False, {"keep-all", "compressed"}),
    ],
)
def test_only_cures_that_can_work_are_named(
    advice, middleware, limit, variables, is_expected, cures
):
    expects_losses, text = advice(f"rmw_{middleware}_cpp", limit, **variables)
    assert expects_losses == is_expected
    known = {"export_dds_profile", "rmem_max", "keep-all", "compressed"}
    assert {cure for cure in known if cure in text} == cures


PRINTS_THE_PROFILES = """
import os
from keepsake_ros.ros.transport import PROFILE_VARIABLES, our_profile
with our_profile(receives_camera=True):
    print(*(os.path.basename(os.environ.get(name, "unset"))[:8] for name in PROFILE_VARIABLES))
"""


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "unset keepsake"),
        ({"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"}, "mine.xml unset"),
        ({"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"}, "unset mine.xml"),
    ],
)
def test_on_kilted_a_users_profile_stands_under_either_variable(variables, expected, tmp_path):
    (tmp_path / "mine.xml").write_text("<profiles/>")
    inherited = {k: v for k, v in os.environ.items() if k not in transport.PROFILE_VARIABLES}
    environment = inherited | variables | {"ROS_DISTRO": "kilted"}
    command = [sys.executable, "-c", PRINTS_THE_PROFILES]
    printed = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    assert printed.strip() == expected
