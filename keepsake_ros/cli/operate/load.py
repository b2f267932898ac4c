"""Has a running node load a snapshot. What it held before stays in a backup."""

import argparse
from typing import Any

from keepsake_ros.cli.operate.node_options import add_node_options, node_from
from keepsake_ros.cli.operate.save import describe

__all__ = ["add_arguments", "describe", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="The name of a file in the node's snapshot_folder.")
    add_node_options(parser)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    with node_from(arguments) as node:
        return node.use_snapshot("load", arguments.name)
