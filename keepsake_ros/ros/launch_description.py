"""What the launch files start: the node, its settings and the large shared-memory profile.

`ros2 launch` runs on the system's Python, so nothing here may need our pip dependencies.
"""

from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable
from launch.substitutions import EnvironmentVariable, LaunchConfiguration
from launch_ros.actions import LifecycleNode, Node

from keepsake_ros.ros.interfaces import share_folder
from keepsake_ros.ros.transport import PROFILE_VARIABLE
from launch import LaunchDescription

_CONFIG = share_folder() / "config"
_PARAMETERS = (
    "use_sim_time",
    "world_frame",
    "budget",
    "policy",
    "rule",
    "encoder",
    "device",
    "autostart",
)
_ARGUMENTS = {
    "namespace": "The node's namespace.",
    "params_file": "A ROS parameter file, such as config/paper.yaml.",
    "rviz": "true also starts RViz.",
    **{name: f"Overrides the parameter {name}." for name in _PARAMETERS},
}
_CAMERA_TOPICS = {
    "image": "The camera's Image or CompressedImage topic.",
    "camera_info": "Its CameraInfo topic. By default, the one beside the image.",
    "pose": "A PoseStamped or Odometry topic to use in place of tf.",
}


def describe(*, use_camera: bool) -> Any:
    arguments = _ARGUMENTS | (_CAMERA_TOPICS if use_camera else {})
    profile = EnvironmentVariable(PROFILE_VARIABLE, default_value=str(_CONFIG / "fastdds.xml"))
    return LaunchDescription(
        [
            # Empty leaves the default to the parameter file, and then to the node.
            *(
                DeclareLaunchArgument(n, default_value="", description=d)
                for n, d in arguments.items()
            ),
            # A camera driver that the same launch starts afterwards gets the profile too.
            SetEnvironmentVariable(PROFILE_VARIABLE, profile),
            OpaqueFunction(function=_nodes, args=[list(arguments), use_camera]),
        ]
    )


def _nodes(context: Any, arguments: list[str], use_camera: bool) -> list[Any]:
    given = {name: value for name in arguments if (value := context.launch_configurations[name])}
    parameters = {name: LaunchConfiguration(name) for name in _PARAMETERS if name in given}
    parameters["use_camera"] = use_camera
    if "pose" in given:
        parameters["pose_source"] = "topic"
    files = [given["params_file"]] if "params_file" in given else []
    # launch_ros would only warn, and start with the defaults.
    if files and not Path(files[0]).is_file():
        raise FileNotFoundError(f"params_file {files[0]} does not exist")

    namespace = given.get("namespace", "")
    memory = LifecycleNode(
        package="keepsake_ros",
        executable="keepsake_node",
        name="keepsake",
        namespace=namespace,
        parameters=[*files, parameters],
        remappings=[(topic, given[topic]) for topic in _CAMERA_TOPICS if topic in given],
        output="screen",
    )
    if given.get("rviz", "").lower() != "true":
        return [memory]
    fixed_frame = ["-f", given["world_frame"]] if "world_frame" in given else []
    viewer = Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace,
        arguments=["-d", str(_CONFIG / "keepsake.rviz"), *fixed_frame],
        parameters=[{"use_sim_time": parameters.get("use_sim_time", False)}],
    )
    return [memory, viewer]
