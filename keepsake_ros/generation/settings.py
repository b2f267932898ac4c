"""What a generator's loop is set by, on the command line and as ROS parameters."""

from typing import Literal

from keepsake_ros.limits import MAX_BUDGET, MAX_FRAMES_PER_UPDATE, MAX_IMAGE_SIDE, MAX_K
from keepsake_ros.schema import Schema, number, option

CHUNK = 76
REFERENCE = "keepsake_ros.generation.reprojector:Reprojector"


class GeneratorSettings(Schema):
    """The generator"""

    generator: str = option(REFERENCE, "The class to load, as module:Class.")
    generator_options: str = option("", "Its keywords, as in: steps=20 weights=/models/a.pt")
    seed: int = number(0, 0, 2**31 - 1, "Given to a class that takes the keyword seed.")
    frames_per_chunk: int = number(CHUNK, 1, MAX_FRAMES_PER_UPDATE, "Frames generated at once.")
    k: int = number(4, 1, MAX_K, "The keyframes in a context set.")
    joint: bool = option(True, "Retrieve one context set for a whole chunk, not one per frame.")
    skip_recent: int = number(
        0, 0, MAX_BUDGET, "Leave the last n frames, or blocks, out of the context set."
    )


class GeneratorNodeSettings(GeneratorSettings):
    """The generator's node"""

    memory: str = option("keepsake", "The memory node's name.")
    simulator: str = option("", "A simulator node to follow. Empty: the ~/targets topic.")
    branch: bool = option(False, "Generate each path in a branch, and discard it afterwards.")
    pose_frame: str = option(
        "", "What the poses on ~/targets place: a tf frame such as base_link. Empty: recognise it."
    )
    camera: str = option("", "For a robot's path: the camera's topic or frame. Empty: the first.")
    camera_axes: Literal["optical", "body"] = option(
        "optical", "body: the poses on ~/targets are a camera's own, with x forward and z up."
    )
    width: int = number(320, 1, MAX_IMAGE_SIDE, "Without a simulator: the frames' width.")
    height: int = number(176, 1, MAX_IMAGE_SIDE, "Without a simulator: the frames' height.")
    fov_deg: float = number(90.0, 1, 170, "Without a simulator: the horizontal field of view.")
