"""What the launch files start: the nodes, their settings and the large shared-memory profile.

`ros2 launch` runs on the system's Python, so nothing here may need our pip dependencies.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch.substitutions import EnvironmentVariable, LaunchConfiguration
from launch_ros.actions import LifecycleNode, Node
from launch_ros.parameter_descriptions import ParameterValue

from keepsake_ros.interfaces import share_folder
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
    "snapshot_folder",
    "map_id",
    "path_frame",
    "more_images",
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
    "corrected_path": "A SLAM system's nav_msgs/Path, which needs path_frame.",
}

_SIMULATOR = ("path", "seed", "seconds", "up_axis", "width", "height", "lockstep", "speed")
_GENERATOR = ("generator", "generator_options", "seed", "frames_per_chunk", "k", "branch")
# launch_ros would read these as YAML.
_TEXT = ("path", "up_axis", "generator_options", "world_frame", "snapshot_folder", "map_id")


def describe(*, use_camera: bool) -> Any:
    arguments = _ARGUMENTS | (_CAMERA_TOPICS if use_camera else {})
    return _description(arguments, partial(_memory, use_camera=use_camera))


def describe_simulation() -> Any:
    arguments = {name: f"The generator's parameter {name}." for name in _GENERATOR}
    arguments |= {name: f"The simulator's parameter {name}." for name in _SIMULATOR}
    return _description(_ARGUMENTS | arguments, _simulation)


def _description(arguments: dict[str, str], nodes: Callable[[dict[str, str]], list[Any]]) -> Any:
    def start(context: Any) -> list[Any]:
        return nodes({n: value for n in arguments if (value := context.launch_configurations[n])})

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
            OpaqueFunction(function=start),
        ]
    )


def _parameters(given: dict[str, str], names: Iterable[str]) -> dict[str, Any]:
    return {
        name: ParameterValue(LaunchConfiguration(name), value_type=str if name in _TEXT else None)
        for name in names
        if name in given
    }


def _end_on_failure(event: Any, context: Any) -> list[Any]:
    """Otherwise the loop's other nodes would wait for ever."""
    return [Shutdown()] if event.returncode else []


def _simulation(given: dict[str, str]) -> list[Any]:
    def node(name: str, parameters: dict[str, Any]) -> Any:
        return Node(
            package="keepsake_ros",
            executable=f"keepsake_{name}",
            namespace=given.get("namespace", ""),
            parameters=[parameters],
            output="screen",
            on_exit=_end_on_failure,
        )

    return [
        *_memory(given, _end_on_failure, use_camera=False, use_sim_time=True),
        node("simulator", {"lockstep": True} | _parameters(given, [*_SIMULATOR, "world_frame"])),
        node("generator", {"simulator": "simulator"} | _parameters(given, _GENERATOR)),
    ]


def _memory(given: dict[str, str], on_exit: Any = None, **defaults: bool) -> list[Any]:
    parameters = defaults | _parameters(given, [*_PARAMETERS, "up_axis"])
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
        on_exit=on_exit,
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
