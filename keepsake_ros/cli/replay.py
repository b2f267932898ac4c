"""Runs a recording through the memory, without ROS."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keepsake_ros.cli.options import add_settings, settings_from
from keepsake_ros.cli.sources import KINDS, add_source_options, print_notes, source_options
from keepsake_ros.errors import InputError
from keepsake_ros.files import written_whole
from keepsake_ros.settings import ReplaySettings

if TYPE_CHECKING:
    from keepsake_ros.memory import Memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help=KINDS)
    parser.add_argument("--out", type=Path, metavar="DIR", help="Write DIR/keyframes/<id>.png.")
    parser.add_argument(
        "--mcap", type=Path, metavar="FILE", help="Write keyframes and events as an MCAP."
    )
    add_source_options(parser)
    add_settings(parser, ReplaySettings.fields)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = settings_from(arguments)
    folder = arguments.out and arguments.out / "keyframes"
    if folder and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty: remove it, or choose another --out")
    if arguments.mcap and arguments.mcap.exists():
        raise InputError(f"{arguments.mcap} exists: remove it, or choose another --mcap")

    from keepsake_ros.device import limit_threads
    from keepsake_ros.intake.chunker import PosedFrame, remember
    from keepsake_ros.mcap_log import McapLog
    from keepsake_ros.memory import Memory
    from keepsake_ros.replay import replay
    from keepsake_ros.rotations import quaternion_of
    from keepsake_ros.sources import open_recording

    recording = open_recording(arguments.source, source_options(arguments, settings))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    limit_threads(settings.threads)
    memory = Memory(settings)
    with ExitStack() as stack:
        log = None
        if arguments.mcap:
            log = McapLog(stack.enter_context(written_whole(arguments.mcap)), recording.world_frame)
            stack.callback(log.finish)

        def update(chunk: list[PosedFrame]) -> None:
            change = remember(memory, chunk)
            if log:
                log.add(memory, change, chunk[-1].stamp_ns)

        account = replay(recording, settings, update)
    print_notes(account.notes)
    if folder:
        _write_images(memory, folder)
    return {
        **account._asdict(),
        "world_frame": recording.world_frame,
        "frames_considered": memory.bank.next_id,
        "updates": memory.bank.version,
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
