"""Publishes a recording into a live ROS graph, as a camera with tf and /clock."""

import argparse
from pathlib import Path
from typing import Any

from keepsake_ros.cli.options import add_settings, settings_from
from keepsake_ros.cli.sources import KINDS, add_source_options, print_notes, source_options
from keepsake_ros.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help=KINDS)
    parser.add_argument("--speed", type=float, default=1.0, help="2 plays twice as fast.")
    parser.add_argument("--loop", action="store_true", help="Start again at the end, until Ctrl-C.")
    text = "Seconds to wait for a subscriber before starting anyway. Default: 10."
    parser.add_argument("--wait", type=float, default=10.0, metavar="S", help=text)
    add_source_options(parser)
    add_settings(parser, ("world_frame", "camera_frame", "pose_frame", "camera_axes", "fov_deg"))
    text = "Remappings, as for any node. This comes last."
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help=text)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    if not arguments.speed > 0:
        raise InputError(f"--speed should be above 0, not {arguments.speed}")
    from keepsake_ros.interfaces import provide_interfaces
    from keepsake_ros.sources import open_recording
    from keepsake_ros.sources.conventions import with_optical_child

    settings = settings_from(arguments)
    recording = open_recording(arguments.source, source_options(arguments, settings))
    recording = with_optical_child(recording, settings)
    provide_interfaces()
    from keepsake_ros.ros.tools.play import play

    said = len(recording.notes)
    advice = (
        f"run the node with world_frame:={recording.world_frame}"
        if recording.has_images
        else "it has no images, so only tf and /clock go out, and a node keeps nothing: try replay"
    )
    print_notes([*recording.notes, advice])
    sent, faults = play(
        recording, arguments.ros_args, arguments.speed, arguments.wait, arguments.loop
    )
    print_notes([*recording.notes[said:], *faults[:1]])
    return {
        "frames_sent": sent,
        "frames_unreadable": len(faults),
        "world_frame": recording.world_frame,
    }


def describe(result: dict[str, Any]) -> str:
    return f"Played {result['frames_sent']} frames. {result['frames_unreadable']} were unreadable."
