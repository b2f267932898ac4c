"""How a command finds the node that it is for."""

import argparse
import math
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from keepsake_ros.errors import InputError
from keepsake_ros.interfaces import provide_interfaces

if TYPE_CHECKING:
    from keepsake_ros.ros.tools.running_node import RunningNode


def add_node_options(parser: argparse.ArgumentParser) -> None:
    text = "The node, such as /robot1/keepsake. Default: the only one that is running."
    parser.add_argument("--node", default="", metavar="NAME", help=text)
    text = "Seconds to wait for the node to appear. Default: 10."
    parser.add_argument("--wait", type=float, default=10.0, metavar="S", help=text)
    text = "Remappings, as for any node. This comes last."
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help=text)


def node_from(arguments: argparse.Namespace) -> AbstractContextManager["RunningNode"]:
    if not 0 < arguments.wait < math.inf:
        raise InputError(f"--wait should be a time above 0, not {arguments.wait}")
    provide_interfaces()
    from keepsake_ros.ros.tools.running_node import running_node

    return running_node(arguments.node, arguments.wait, arguments.ros_args)
