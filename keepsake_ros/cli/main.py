"""The `keepsake` command. Each subcommand imports its heavy parts only when it runs."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import NoReturn

from keepsake_ros.cli import bench, demo, evaluate, inspect, play, replay, settings, simulate
from keepsake_ros.cli.guard import guarded
from keepsake_ros.cli.operate import load, query, save, status
from keepsake_ros.schema import nearest_name

# Each module has add_arguments(parser), run(arguments) and describe(result).
_COMMANDS = {
    "demo": demo,
    "replay": replay,
    "evaluate": evaluate,
    "simulate": simulate,
    "play": play,
    "inspect": inspect,
    "status": status,
    "query": query,
    "save": save,
    "load": load,
    "bench": bench,
    "settings": settings,
}
# How like a real option an unknown one must be, from 0 to 1, for that one to be suggested.
_LEAST_LIKENESS = 0.6


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, where argparse would print the whole usage first."""
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: list[str] | None = None) -> int:
    """Runs a subcommand, and gives the exit status."""
    arguments = _parsed(argv)

    def run() -> int:
        module = _COMMANDS[arguments.command]
        with _output_on_stderr():
            result = module.run(arguments)
        print(json.dumps(result) if arguments.json else module.describe(result))
        return 0

    return guarded("keepsake", run)


def _parsed(argv: list[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="keepsake", description="A fixed-budget visual memory for robots.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.add_argument("--json", action="store_true", help="Print one JSON object.")
        module.add_arguments(command)
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        parser.error(f"unknown argument {unknown[0]}{_suggestion(unknown[0], arguments)}")
    return arguments


def _suggestion(misspelt: str, arguments: argparse.Namespace) -> str:
    name = misspelt.partition("=")[0].lstrip("-").replace("-", "_")
    nearest = nearest_name(name, vars(arguments).keys() - {"command"}, cutoff=_LEAST_LIKENESS)
    return f": the nearest is --{nearest.replace('_', '-')}" if nearest else ""


@contextmanager
def _output_on_stderr() -> Iterator[None]:
    """Standard output is for the result alone. Fast DDS logs there, past Python's `sys.stdout`."""
    stdout_descriptor, stderr_descriptor = 1, 2
    sys.stdout.flush()
    original = os.dup(stdout_descriptor)
    os.dup2(stderr_descriptor, stdout_descriptor)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, stdout_descriptor)
        os.close(original)
