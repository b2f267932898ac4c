"""Shows a saved memory, and exports its images."""

import argparse
from pathlib import Path
from typing import Any

from keepsake_ros.cli.keyframes import check_export, export_images, keyframe_json, keyframe_lines
from keepsake_ros.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("snapshot", type=Path, help="A file from Memory.save or the node.")
    parser.add_argument("--out", type=Path, metavar="DIR", help="Write DIR/keyframes/<id>.png.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    check_export(arguments.out)
    from keepsake_ros.memory.snapshot import read_snapshot

    snapshot = read_snapshot(arguments.snapshot)
    bank = snapshot.bank
    export_images(bank.keyframes, arguments.out)
    return {
        "format": snapshot.format,
        "map_id": snapshot.settings.map_id,
        "world_frame": snapshot.world_frame,
        "encoder": bank.encoder,
        "version": bank.version,
        "next_id": bank.next_id,
        "stored_bytes": bank.nbytes,
        "settings": snapshot.settings.values(),
        "retained": [
            keyframe_json(keyframe)
            | {
                "origin": keyframe.origin,
                "pinned": keyframe.id in bank.pinned,
                "tensors": list(keyframe.tensors),
                "frames": len(keyframe.block),
            }
            for keyframe in bank.keyframes
        ],
    }


def describe(result: dict[str, Any]) -> str:
    retained = result["retained"]
    pinned = [keyframe["id"] for keyframe in retained if keyframe["pinned"]]
    megabytes = result["stored_bytes"] / 1e6
    lines = [
        "Format {format}. Map {map_id!r}, in the frame {world_frame!r}.".format_map(result),
        f"{len(retained)} of {result['next_id']} frames, in {megabytes:.1f} MB.",
        f"Pinned: {pinned or 'none'}.",
        "Policy: {policy}, with a budget of {budget}.".format_map(result["settings"]),
        f"Encoder: {printable(result['encoder'] or 'none')}",
    ]
    return "\n".join([*lines, *keyframe_lines(retained)])
