"""Runs a recording through the memory, without ROS."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from keepsake_ros.cli.keyframes import check_export, export_images, keyframe_json, keyframe_lines
from keepsake_ros.cli.options import add_settings, settings_from
from keepsake_ros.cli.sources import KINDS, add_source_options, print_notes, source_options
from keepsake_ros.errors import InputError
from keepsake_ros.files import written_whole
from keepsake_ros.settings.combined import ReplaySettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help=KINDS)
    parser.add_argument("--out", type=Path, metavar="DIR", help="Write DIR/keyframes/<id>.png.")
    parser.add_argument(
        "--mcap", type=Path, metavar="FILE", help="Write an MCAP for Foxglove or Rerun."
    )
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="Write a snapshot, for a node to load."
    )
    text = "A SLAM system's graph in the bag, as a Path or a MarkerArray. It needs --path-frame."
    parser.add_argument("--path-topic", metavar="TOPIC", help=text)
    add_source_options(parser)
    add_settings(parser, ReplaySettings.fields)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = settings_from(arguments)
    check_export(arguments.out)
    for option in ("mcap", "save"):
        if (file := getattr(arguments, option)) and file.exists():
            raise InputError(f"{file} exists: remove it, or choose another --{option}")

    from keepsake_ros.compute.device import limit_threads, usable_cores
    from keepsake_ros.evaluation.replay import replay
    from keepsake_ros.intake.posed_frame import PosedFrame, remember
    from keepsake_ros.intake.queues import QueuedMemory
    from keepsake_ros.sources import open_recording

    recording = open_recording(arguments.source, source_options(arguments, settings))
    export_images([], arguments.out)
    limit_threads(settings.threads or usable_cores())
    memory = QueuedMemory(settings, world_frame=recording.world_frame)
    with ExitStack() as stack:
        log = None
        if arguments.mcap:
            from keepsake_ros.evaluation.mcap_log import McapLog

            log = McapLog(stack.enter_context(written_whole(arguments.mcap)), memory)
            stack.callback(log.finish)

        def update(chunk: list[PosedFrame]) -> None:
            change = remember(memory, chunk)
            if log:
                log.add(change, chunk)

        account = replay(recording, settings, update, memory, on_edit=log.add if log else None)
    print_notes(account.notes)
    export_images(memory, arguments.out)
    if arguments.save:
        memory.save(arguments.save)
    return {
        **account._asdict(),
        "world_frame": recording.world_frame,
        "frames_considered": memory.bank.next_id,
        "updates": memory.bank.version,
        "retained": list(map(keyframe_json, memory)),
    }


def describe(result: dict[str, Any]) -> str:
    dropped = ", ".join(f"{count} {reason}" for reason, count in result["dropped"].items())
    lines = [
        f"Read {result['frames_read']} frames. Dropped: {dropped or 'none'}.",
        f"Retained {len(result['retained'])} of the {result['frames_considered']} "
        f"that reached the memory in {result['updates']} updates.",
    ]
    if result["frames_with_depth"]:
        lines[-1] += f" {result['frames_with_depth']} of those came with depth."
    return "\n".join([*lines, *keyframe_lines(result["retained"])])
