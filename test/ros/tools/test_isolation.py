import json
import os

from keepsake_ros.ros.tools.isolation import founding_a_local_graph


def zenoh_settings():
    pairs = (pair.split("=") for pair in os.environ["ZENOH_CONFIG_OVERRIDE"].split(";"))
    return {key: json.loads(value) for key, value in pairs}


def test_no_setting_of_the_users_leads_off_the_machine(monkeypatch):
    # Only variables change here: no middleware starts.
    users = [
        "ROS_STATIC_PEERS",
        "ROS_DISCOVERY_SERVER",
        "ROS_AUTOMATIC_DISCOVERY_RANGE",
        "CYCLONEDDS_URI",
        "FASTRTPS_DEFAULT_PROFILES_FILE",
        "FASTDDS_DEFAULT_PROFILES_FILE",
        "ZENOH_SESSION_CONFIG_URI",
        "ZENOH_CONFIG_OVERRIDE",
        "ZENOH_ROUTER_CHECK_ATTEMPTS",
    ]
    monkeypatch.setattr(os, "environ", dict.fromkeys(users, "theirs") | {"ROS_DISTRO": "humble"})
    with founding_a_local_graph():
        founder = zenoh_settings()
        assert "theirs" not in os.environ.values()
        assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert os.environ["ROS_LOCALHOST_ONLY"] == "1"
        assert int(os.environ["ZENOH_ROUTER_CHECK_ATTEMPTS"]) < 0
    child = zenoh_settings()

    assert (founder["mode"], founder["connect/endpoints"]) == ("router", [])
    assert (child["mode"], child["connect/endpoints"]) == ("peer", founder["listen/endpoints"])
    for settings in (founder, child):
        (endpoint,) = settings["listen/endpoints"]
        assert endpoint.startswith("tcp/127.0.0.1:")
        assert settings["scouting/multicast/enabled"] is False
