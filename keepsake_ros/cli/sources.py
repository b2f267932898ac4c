"""The options that say how to read a recording."""

import argparse
import math
import sys
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from keepsake_ros.errors import InputError
from keepsake_ros.settings.combined import Settings
from keepsake_ros.text import printable

if TYPE_CHECKING:
    from keepsake_ros.sources import SourceOptions

KINDS = (
    "A bag, a data set's folder or main file, a folder of images, a video, or a trajectory file."
)
# The keys of sources.formats.FORMATS, which is too slow to import for --help.
FORMATS = (
    *("tum", "kitti", "euroc", "vins", "7-scenes", "scannet", "sens", "tartanair"),
    *("realestate10k", "colmap", "nerfstudio", "stray-scanner", "arkit", "npy"),
)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the recording").add_argument
    for kind in ("image", "camera-info", "depth", "depth-camera-info", "pose"):
        add(f"--{kind}-topic", metavar="TOPIC", help="For a bag that has several.")
    add("--no-depth", action="store_true", default=None, help="Leave out the recording's depth.")
    add(
        "--depth-scale",
        type=float,
        metavar="UNITS",
        help="Integer depth's units in a metre. Default: 5000 in a TUM folder, else 1000.",
    )
    add("--trajectory", type=Path, metavar="FILE", help="Poses, in any of the formats below.")
    add("--trajectory-format", choices=FORMATS, help="If its name and columns do not tell.")
    as_shown = "Of a file's poses. Default: as its format or the images show."
    add("--quaternion-order", choices=("xyzw", "wxyz"), help=as_shown)
    add("--pose-direction", choices=("camera-to-world", "world-to-camera"), help=as_shown)
    add("--rate", type=float, metavar="HZ", help="The frame rate, where there are no stamps.")
    add(
        "--start",
        type=float,
        metavar="S",
        help="The first such frame's stamp. Default: the first pose's.",
    )
    add("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="In pixels.")


def source_options(arguments: argparse.Namespace, settings: Settings) -> "SourceOptions":
    from keepsake_ros.geometry.intrinsics import Intrinsics
    from keepsake_ros.intake.messages import frame_name
    from keepsake_ros.sources import SourceOptions

    if arguments.rate is not None and not 1e-3 <= arguments.rate <= 1e6:
        raise InputError(f"--rate should be from 0.001 to a million, not {arguments.rate}")
    if arguments.start is not None and not abs(arguments.start) < 2**31:
        raise InputError(f"--start should be a stamp in seconds, not {arguments.start}")
    if arguments.depth_scale is not None and not 1e-3 <= arguments.depth_scale <= 1e6:
        raise InputError(
            f"--depth-scale should be from 0.001 to a million, not {arguments.depth_scale}"
        )
    if arguments.no_depth and arguments.depth_topic:
        raise InputError("give either --depth-topic or --no-depth")
    camera = arguments.intrinsics
    if camera and not (all(map(math.isfinite, camera)) and min(camera[:2]) >= 1):
        raise InputError("--intrinsics should be in pixels, with focal lengths of at least 1")
    values = {field.name: getattr(arguments, field.name, None) for field in fields(SourceOptions)}
    for name in ("world_frame", "camera_frame", "pose_frame"):
        frame = frame_name(getattr(settings, name))
        values[name] = frame if frame and name in settings.given else None
    values["intrinsics"] = camera and Intrinsics(*camera)
    return SourceOptions(**values)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"keepsake: {printable(note)}", file=sys.stderr)
