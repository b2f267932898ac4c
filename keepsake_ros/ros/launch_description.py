"""What the launch files start: the nodes, with their parameters and remappings.

`ros2 launch` runs on the system's Python, so nothing here may need our pip dependencies.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
)
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import LifecycleNode, Node
from launch_ros.parameter_descriptions import ParameterValue

from keepsake_ros.interfaces import share_folder
from keepsake_ros.ros.transport import PROFILE_VARIABLE, PROFILE_VARIABLES
from launch import LaunchDescription

# The launch arguments that are not empty, by name.
Given = dict[str, str]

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
    "on_map_jump",
    "more_images",
    "more_depths",
)
_ARGUMENTS = {
    "namespace": "The node's namespace.",
    "tf_namespace": "Where tf is, such as /robot1 for /robot1/tf, as under a namespaced Nav2.",
    "params_file": "A ROS parameter file, such as config/paper.yaml.",
    "rviz": "true also starts RViz.",
    "export_dds_profile": "true gives later processes, such as a camera, a larger shared memory.",
    **{name: f"Overrides the parameter {name}." for name in _PARAMETERS},
}
_CAMERA_TOPICS = {
    "image": "The camera's Image or CompressedImage topic.",
    "camera_info": "Its CameraInfo topic. By default, the one beside the image.",
    "depth": "Its depth topic: an Image, or a compressedDepth CompressedImage.",
    "depth_camera_info": "The depth's CameraInfo topic. By default, the one beside the depth.",
    "pose": "A PoseStamped or Odometry topic to use in place of tf.",
    "corrected_path": "A SLAM system's graph, as a Path or a MarkerArray. It needs path_frame.",
}
_SIMULATOR = ("path", "seed", "seconds", "up_axis", "width", "height", "every", "lockstep", "speed")
_GENERATOR = (
    "generator",
    "generator_options",
    "seed",
    "frames_per_chunk",
    "k",
    "joint",
    "skip_recent",
    "branch",
)
# launch_ros would read these as YAML.
_TEXT = ("path", "up_axis", "generator_options", "world_frame", "snapshot_folder", "map_id")


def describe(*, use_camera: bool) -> Any:
    """The memory's node, and RViz if it is asked for."""
    arguments = _ARGUMENTS | (_CAMERA_TOPICS if use_camera else {})
    return _description(arguments, partial(_memory, use_camera=use_camera))


def describe_simulation() -> Any:
    """The memory, the simulator and a generator."""
    arguments = {name: f"The generator's parameter {name}." for name in _GENERATOR}
    arguments |= {name: f"The simulator's parameter {name}." for name in _SIMULATOR}
    return _description(_ARGUMENTS | arguments, _simulation)


def _description(arguments: dict[str, str], nodes: Callable[[Given], list[Any]]) -> Any:
    def start(context: Any) -> list[Any]:
        values = context.launch_configurations
        given = {name: values[name] for name in arguments if values[name]}
        given["namespace"] = _unpushed(values["namespace"], values.get("ros_namespace", ""))
        return nodes(given)

    # Empty leaves the default to the parameter file, and then to the node.
    declarations = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in arguments.items()
    ]
    # Outside a group, those empty defaults would replace the defaults of files included later.
    ours = GroupAction([*declarations, OpaqueFunction(function=start)])
    return LaunchDescription([ours, OpaqueFunction(function=_export_profile)])


def _unpushed(namespace: str, pushed: str) -> str:
    """A parent's `namespace` argument reaches us too, even if the parent has pushed it already."""
    is_pushed = not namespace.startswith("/") and pushed.endswith(f"/{namespace.rstrip('/')}")
    return "" if is_pushed else namespace


def _export_profile(context: Any) -> list[Any]:
    """Our own nodes choose their profile themselves. A profile of the user's is left alone."""
    is_asked = _is_true(context.launch_configurations.get("export_dds_profile", ""))
    if not is_asked or any(context.environment.get(name) for name in PROFILE_VARIABLES):
        return []
    return [SetEnvironmentVariable(PROFILE_VARIABLE, str(_CONFIG / "fastdds.xml"))]


def _simulation(given: Given) -> list[Any]:
    def node(name: str, parameters: dict[str, Any]) -> Any:
        return Node(
            package="keepsake_ros",
            executable=f"keepsake_{name}",
            namespace=given["namespace"],
            parameters=[parameters],
            remappings=_tf_remappings(given),
            output="screen",
            on_exit=_end_on_failure,
        )

    return [
        *_memory(given, _end_on_failure, use_camera=False, use_sim_time=True),
        node("simulator", {"lockstep": True} | _parameters(given, [*_SIMULATOR, "world_frame"])),
        node("generator", {"simulator": "simulator"} | _parameters(given, _GENERATOR)),
    ]


def _end_on_failure(event: Any, context: Any) -> list[Any]:
    """Otherwise the loop's other nodes would wait for ever."""
    return [Shutdown()] if event.returncode else []


def _memory(given: Given, on_exit: Any = None, **defaults: bool) -> list[Any]:
    parameters = defaults | _parameters(given, [*_PARAMETERS, "up_axis"])
    if "pose" in given:
        parameters["pose_source"] = "topic"
    files = [given["params_file"]] if "params_file" in given else []
    # launch_ros would only warn, and start with the defaults.
    if files and not Path(files[0]).is_file():
        raise FileNotFoundError(f"params_file {files[0]} does not exist")
    topics = [(topic, given[topic]) for topic in _CAMERA_TOPICS if topic in given]
    memory = LifecycleNode(
        package="keepsake_ros",
        executable="keepsake_node",
        name="keepsake",
        namespace=given["namespace"],
        parameters=[*files, parameters],
        remappings=topics + _tf_remappings(given),
        output="screen",
        on_exit=on_exit,
    )
    if _is_true(given.get("rviz", "")):
        return [memory, _viewer(given, parameters.get("use_sim_time", False))]
    return [memory]


def _viewer(given: Given, use_sim_time: Any) -> Any:
    fixed_frame = ["-f", given["world_frame"]] if "world_frame" in given else []
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"],
        arguments=["-d", str(_CONFIG / "keepsake.rviz"), *fixed_frame],
        parameters=[{"use_sim_time": use_sim_time}],
        remappings=_tf_remappings(given),
    )


def _parameters(given: Given, names: Iterable[str]) -> dict[str, Any]:
    return {
        name: ParameterValue(LaunchConfiguration(name), value_type=str if name in _TEXT else None)
        for name in names
        if name in given
    }


def _tf_remappings(given: Given) -> list[tuple[str, str]]:
    namespace = given.get("tf_namespace", "").strip("/")
    if not namespace:
        return []
    return [(topic, f"/{namespace}{topic}") for topic in ("/tf", "/tf_static")]


def _is_true(argument: str) -> bool:
    return argument.lower() in ("true", "1")
