import os
import time

import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.utilities import get_rmw_implementation_identifier

from keepsake_ros.ros.transport import loss_advice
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


def test_advice_on_lost_images_fits_the_middleware(monkeypatch):
    monkeypatch.delenv("RMW_IMPLEMENTATION", raising=False)
    assert "export_dds_profile:=true" in loss_advice()
    for name, cure in (("rmw_cyclonedds_cpp", "rmem_default"), ("rmw_zenoh_cpp", "reliable")):
        monkeypatch.setenv("RMW_IMPLEMENTATION", name)
        assert cure in loss_advice()
        assert "Fast DDS" not in loss_advice()
