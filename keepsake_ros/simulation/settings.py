"""What a simulated run is set by, on the command line and as ROS parameters."""

from typing import Literal

from keepsake_ros.schema import Schema, number, option
from keepsake_ros.settings.memory import Axis

RATE = 30
LONGEST_SECONDS = 7200
# The frames that the judge and LPIPS see, by default.
SAMPLES = 16


class SimulatorSettings(Schema):
    """The simulator"""

    path: str = option(
        "walk-and-return",
        "walk-and-return, patrol, wander, round-trip-90, round-trip-360, or a trajectory file.",
    )
    seed: int = number(0, 0, 2**31 - 1, "Chooses the building and the named paths.")
    seconds: float = number(
        0.0,
        0,
        LONGEST_SECONDS,
        "Cut to the whole chunks in this time. 0: a whole file, or the named path's own length.",
    )
    every: int = number(1, 1, RATE, "Take every nth frame of the path, for a slower frame rate.")
    trajectory_format: Literal["auto", "tum", "kitti", "euroc"] = option(
        "auto", "For a file whose columns do not tell."
    )
    rate: float = number(0.0, 0, 1e6, "For a KITTI file: poses per second. 0: times.txt, or 10.")
    up_axis: Axis = option("z", "A trajectory file's up axis.")
    width: int = number(320, 32, 1920, "The image's width. It spans 90 degrees.")
    height: int = number(176, 32, 1920, "The image's height.")


class SimulatorNodeSettings(SimulatorSettings):
    """The simulator's node"""

    lockstep: bool = option(False, "Advance only when ~/step is called.")
    speed: float = number(1.0, 0.01, 100, "Otherwise: simulated seconds per second, at most.")
    world_frame: str = option("map", "The frame that the camera moves in.")
