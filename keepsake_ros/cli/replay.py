"""Runs a recording through the memory, without ROS."""

import argparse
import itertools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keepsake_ros.cli.options import add_settings, settings_from
from keepsake_ros.errors import InputError
from keepsake_ros.settings import ReplaySettings

if TYPE_CHECKING:
    from keepsake_ros.memory import Memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="A folder in the TUM RGB-D layout.")
    parser.add_argument("--out", type=Path, metavar="DIR", help="Write DIR/keyframes/<id>.png.")
    parser.add_argument(
        "--intrinsics",
        type=float,
        nargs=4,
        metavar=("FX", "FY", "CX", "CY"),
        help="The camera, in pixels. Without it, --fov-deg applies.",
    )
    add_settings(parser, ReplaySettings.model_fields)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = settings_from(arguments)
    folder = arguments.out and arguments.out / "keyframes"
    if folder and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty: remove it, or choose another --out")

    from keepsake_ros.device import limit_threads
    from keepsake_ros.geometry import quaternion_of
    from keepsake_ros.intake.messages import frame_name
    from keepsake_ros.intrinsics import Intrinsics
    from keepsake_ros.replay import replay
    from keepsake_ros.sources.tum import read_tum

    messages = read_tum(arguments.source, frame_name(settings.world_frame))
    cameras = [Intrinsics(*arguments.intrinsics)] if arguments.intrinsics else []
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    limit_threads(settings.threads)
    memory, ledger, faults = replay(itertools.chain(cameras, messages), settings)
    if not len(memory):
        causes = "; ".join(faults.values())
        raise InputError(f"none of the {ledger.received} frames could be used: {causes}")
    for kind, cause in faults.items():
        print(f"keepsake: {kind}: {cause}", file=sys.stderr)
    if folder:
        _write_images(memory, folder)
    return {
        "frames_read": ledger.received,
        "frames_considered": memory.bank.next_id,
        "updates": memory.bank.version,
        "dropped": dict(ledger.dropped),
        "retained": [
            {
                "id": keyframe.id,
                "stamp_ns": keyframe.stamp_ns,
                "position": keyframe.pose[:3, 3].tolist(),
                "orientation": quaternion_of(keyframe.pose),
            }
            for keyframe in memory
        ],
    }


def describe(result: dict[str, Any]) -> str:
    dropped = ", ".join(f"{count} {reason}" for reason, count in result["dropped"].items())
    lines = [
        f"Read {result['frames_read']} frames. Dropped: {dropped or 'none'}.",
        f"Retained {len(result['retained'])} of the {result['frames_considered']} "
        f"that reached the memory in {result['updates']} updates.",
        f"{'id':>6} {'stamp (s)':>17}  position (m)",
    ]
    for keyframe in result["retained"]:
        position = " ".join(f"{value:8.3f}" for value in keyframe["position"])
        lines.append(f"{keyframe['id']:6} {keyframe['stamp_ns'] / 1e9:17.3f} {position}")
    return "\n".join(lines)


def _write_images(memory: "Memory", folder: Path) -> None:
    from PIL import Image

    for keyframe in memory:
        if keyframe.image is not None:
            image = Image.fromarray(keyframe.image.numpy(force=True))
            image.save(folder / f"{keyframe.id}.png", compress_level=1)
