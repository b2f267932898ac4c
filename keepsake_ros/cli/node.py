"""usage: keepsake_node [--ros-args [-p NAME:=VALUE] [-r TOPIC:=NAME] [--params-file FILE]]

Runs the Keepsake memory as a ROS 2 lifecycle node. `keepsake settings` lists its parameters.
"""

import sys

from keepsake_ros.cli.guard import guarded
from keepsake_ros.errors import InputError
from keepsake_ros.ros.interfaces import provide_interfaces


def main() -> int:
    return guarded("keepsake_node", _run)


def _run() -> int:
    first = sys.argv[1:2]
    if first in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if first not in ([], ["--ros-args"]):
        raise InputError(f"{first[0]!r} should follow --ros-args, as in: --ros-args -p budget:=64")
    provide_interfaces()
    from keepsake_ros.ros.node import run

    return run(sys.argv)


if __name__ == "__main__":
    raise SystemExit(main())
