"""The launch files under the real launch and launch_ros, which only a ROS distribution has."""

import json
import os
import sys

import pytest
from graph import chunk_of, image, tf
from sensor_msgs.msg import Image
from support import ROOT, camera
from tf2_msgs.msg import TFMessage

from keepsake_ros import Memory

pytest.importorskip("launch_ros", reason="launch_ros is not installed")

# A bring-up like Nav2's: it pushes its own `namespace`, and goes on after including ours.
PARENT = """
import json, sys
from launch import LaunchDescription, LaunchService
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch_ros.actions import PushRosNamespace, SetRemap

file, namespace, arguments = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])

def show(context):
    profiles = [value for name, value in context.environment.items() if "PROFILES_FILE" in name]
    print("later:", context.launch_configurations["autostart"], profiles, flush=True)

service = LaunchService(noninteractive=True)
service.include_launch_description(LaunchDescription([
    DeclareLaunchArgument("namespace", default_value=namespace),
    PushRosNamespace(namespace),
    SetRemap("/diagnostics", f"/{namespace}/diagnostics"),
    IncludeLaunchDescription(file, launch_arguments=arguments.items()),
    DeclareLaunchArgument("autostart", default_value="theirs"),
    OpaqueFunction(function=show),
]))
sys.exit(service.run())
"""


def include(graph, file, **arguments):
    arguments = {name: str(value) for name, value in ({"encoder": "none"} | arguments).items()}
    file = ROOT / f"launch/{file}.launch.py"
    command = [sys.executable, "-c", PARENT, file, graph.namespace[1:], json.dumps(arguments)]
    environment = {name: value for name, value in os.environ.items() if "PROFILES_FILE" not in name}
    return graph.start(command=command, env=environment, encoder=None)


def test_a_namespaced_bring_up_includes_the_camera_launch_unharmed(graph, tmp_path):
    topics = {"image": "front/image", "depth": "front/depth", "tf_namespace": graph.namespace}
    include(graph, "camera", snapshot_folder=tmp_path, map_id=7, budget=5, **topics)
    graph.publisher(TFMessage, "/tf").publish(tf(1, 3))
    graph.publisher(Image, "front/image").publish(image(1))
    graph.readings(keyframes=1, budget=5)
    assert graph.node.count_subscribers("front/depth") == 1
    assert "later: theirs []" in graph.log
    assert graph.stop() == 0
    assert Memory.load(tmp_path / "auto+7.keepsake")[0].pose[0, 3] == 3
    assert "process has finished cleanly" in graph.log


def test_the_generator_launch_reads_a_file_and_exports_the_profile_if_asked(graph):
    include(graph, "generator", params_file=ROOT / "config/paper.yaml", export_dds_profile=True)
    assert list(graph.add(chunk_of([camera()])).retained) == [0]
    assert graph.node.count_subscribers("image") == 0
    assert "config/fastdds.xml']" in graph.log
    assert "Traceback" not in graph.log
