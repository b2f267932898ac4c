"""Runs the real node on a self-made camera, over ROS, and draws what it remembered."""

import argparse
import sys
from pathlib import Path
from typing import Any

from keepsake_ros.cli.options import add_settings, settings_from
from keepsake_ros.errors import InputError
from keepsake_ros.settings.memory import MemorySettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = Path("keepsake_demo.png")
    text = f"The picture to write, or a folder for it. Default: {default}."
    parser.add_argument("--out", type=Path, default=default, metavar="PATH", help=text)
    add_settings(parser, ("budget", "policy", "encoder", "device", "rule"))


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = settings_from(arguments)
    out = arguments.out
    if out.is_dir() or not out.suffix:
        out /= "keepsake_demo.png"
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--out should be a folder, or end in .png or .jpg, not {out.suffix}")

    from keepsake_ros.interfaces import provide_interfaces

    provide_interfaces()
    out.parent.mkdir(parents=True, exist_ok=True)
    from PIL import Image

    from keepsake_ros.demo import picture, room
    from keepsake_ros.ros.tools.demo import run_demo

    seconds = room.FRAMES // room.RATE
    print(f"keepsake: starting the node, then touring a room for {seconds} s", file=sys.stderr)
    scene = room.Room()
    targets = room.targets()
    parameters = settings.values(MemorySettings.fields.keys() & settings.given)
    outcome = run_demo(scene.tour(), targets, parameters)
    Image.fromarray(picture.draw(scene, targets, outcome)).save(out)
    readings = outcome.diagnostics
    drops = {
        name.removeprefix("dropped."): int(count)
        for name, count in readings.items()
        if name.startswith("dropped.")
    }
    return {
        "picture": str(out.absolute()),
        "encoder": readings["encoder"],
        "device": readings["device"],
        "frames_sent": room.FRAMES,
        "frames_received": int(readings["frames_received"]),
        "dropped": {reason: count for reason, count in drops.items() if count},
        "retained": list(outcome.retained),
        "retrievals": [{"id": hit[0], "score": hit[1]} if hit else None for hit in outcome.hits],
    }


def describe(result: dict[str, Any]) -> str:
    found = sum(hit is not None for hit in result["retrievals"])
    return (
        f"The node received {result['frames_received']} of {result['frames_sent']} frames and "
        f"retained {len(result['retained'])} ({result['encoder']} on {result['device']}).\n"
        f"It found a view for {found} of {len(result['retrievals'])} queries. "
        "The last one is 100 m from the room.\n"
        f"See {result['picture']}"
    )
