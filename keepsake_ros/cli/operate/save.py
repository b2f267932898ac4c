"""Has a running node save its memory under a name, in its snapshot_folder."""

import argparse
from typing import Any

from keepsake_ros.cli.operate.node_options import add_node_options, node_from
from keepsake_ros.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="Letters, digits, '_', '-' and '.'.")
    add_node_options(parser)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    with node_from(arguments) as node:
        return node.use_snapshot("save", arguments.name)


def describe(result: dict[str, Any]) -> str:
    return printable(f"{result['node']}: {result['message']}")
