"""The executables that are ROS nodes."""

import sys
from importlib import import_module

from keepsake_ros.cli.guard import guarded
from keepsake_ros.errors import InputError
from keepsake_ros.interfaces import provide_interfaces

_USAGE = """usage: {} [--ros-args [-p NAME:=VALUE] [-r TOPIC:=NAME] [--params-file FILE]]

Runs {} as a ROS 2 node. `keepsake settings` lists its parameters."""


def main() -> int:
    return _run("keepsake_node", "memory_node.node", "the Keepsake memory")


def simulator() -> int:
    return _run("keepsake_simulator", "simulator_node", "the MuJoCo simulator")


def generator() -> int:
    return _run("keepsake_generator", "generator_node.node", "a video generator")


def _run(executable: str, module: str, what: str) -> int:
    def work() -> int:
        first = sys.argv[1:2]
        if first in (["-h"], ["--help"]):
            print(_USAGE.format(executable, what))
            return 0
        if first not in ([], ["--ros-args"]):
            raise InputError(f"{first[0]!r} should follow --ros-args, as in: --ros-args -p name:=1")
        provide_interfaces()
        return int(import_module(f"keepsake_ros.ros.{module}").run(sys.argv))

    status = guarded(executable, work)
    # A node that failed halfway is still connected, and taking it apart can crash the process.
    if status and (context := sys.modules.get("keepsake_ros.ros.context")):
        context.exit_now(status)
    return status


if __name__ == "__main__":
    raise SystemExit(main())
