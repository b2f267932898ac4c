"""Shows a running node's state, rates, drops and last faults."""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from keepsake_ros.cli.operate.node_options import add_node_options, node_from
from keepsake_ros.text import printable

if TYPE_CHECKING:
    from keepsake_ros.ros.tools.running_node import Reading

_COUNTS = (
    "version",
    "keyframes",
    "pinned",
    "budget",
    "stored_bytes",
    "queued_bytes",
    "branches",
    "frames_received",
    "frames_considered",
    "frames_with_depth",
    "frames_pending",
    "queries_answered",
)
_TEXTS = ("instance", "device", "encoder", "automatic_snapshot", "last_backup")
_RATES = ("frames_received", "frames_considered", "queries_answered")
_MEANINGS = {
    "redundant": "too like the last frame; normal for a slow or parked camera",
    "rate_limited": "over gate_max_rate; normal for a fast camera",
    "lost": "sent by the camera, but never delivered",
    "no_pose": "tf or the pose topic did not cover its stamp",
    "bad_pose": "its pose was malformed",
    "bad_image": "it could not be decoded",
    "bad_stamp": "its stamp repeated or was out of order",
    "bad_chunk": "a generator's chunk was malformed",
    "overload": "the encoder could not keep up",
    "full": "it did not fit in budget_mb",
    "inactive": "the node was not active",
    "paused": "the node was paused, or in query-only mode",
    "failed": "the update raised an error",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "Report every second, on standard error, until Ctrl-C."
    parser.add_argument("--watch", action="store_true", help=text)
    add_node_options(parser)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    with node_from(arguments) as node:
        statuses = (_status(node.name, *readings) for readings in pairwise(node.readings()))
        status = next(statuses)
        with suppress(KeyboardInterrupt):
            while arguments.watch:
                print(describe(status), end="\n\n", flush=True)
                status = next(statuses)
        return status


def _status(name: str, earlier: "Reading", latest: "Reading") -> dict[str, Any]:
    values = latest.values
    seconds = latest.received_at - earlier.received_at
    # A node that has restarted counts from zero again.
    gains = {key: max(int(values[key]) - int(earlier.values[key]), 0) for key in _RATES}
    return {
        "node": name,
        "state": _state(values),
        "level": latest.level,
        **{key: int(values[key]) for key in _COUNTS},
        **{key: values[key] for key in _TEXTS},
        "last_update_ms": float(values["last_update_ms"]),
        "per_second": {key: round(gain / seconds, 1) for key, gain in gains.items()},
        "dropped": {why: int(n) for why, n in _under("dropped.", values).items() if int(n)},
        "last_faults": _under("last_fault.", values),
    }


def _state(values: dict[str, str]) -> str:
    if values["active"] != "True":
        return "inactive"
    return next((mode for mode in ("query_only", "paused") if values[mode] == "True"), "active")


def _under(prefix: str, values: dict[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): values[key] for key in values if key.startswith(prefix)}


def describe(result: dict[str, Any]) -> str:
    return "\n".join(map(printable, _lines(result)))


def _lines(status: dict[str, Any]) -> Iterator[str]:
    yield "{node} is {state} ({level}), on {device} with the encoder {encoder}.".format_map(status)
    yield (
        "Keyframes: {keyframes} of {budget}, {pinned} pinned, in {megabytes:.1f} MB, "
        "at version {version}."
    ).format(**status, megabytes=status["stored_bytes"] / 1e6)
    yield (
        "Frames: {frames_received} received ({per_second[frames_received]:g}/s), "
        "{frames_considered} considered ({per_second[frames_considered]:g}/s), "
        "{frames_with_depth} paired with depth, {frames_pending} waiting."
    ).format_map(status)
    for reason, frames in status["dropped"].items():
        yield f"  {frames} dropped as {reason}: {_MEANINGS.get(reason, 'see the faults')}"
    yield "Queries: {queries_answered} ({per_second[queries_answered]:g}/s).".format_map(status)
    yield f"Saves to: {status['automatic_snapshot'] or 'nowhere, since snapshot_folder is not set'}"
    if status["last_backup"]:
        yield f"Last backup: {status['last_backup']}"
    yield "Last faults:" if status["last_faults"] else "No faults."
    for kind, cause in status["last_faults"].items():
        yield f"  {kind}: {cause}"
