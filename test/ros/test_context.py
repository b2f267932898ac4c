import subprocess
import sys

import pytest

# Fast DDS's own fault takes hundreds of exits to show. This blocks as it does: holding the GIL,
# and deaf to signals, in the destruction of the last node.
HANGS_AT_THE_END = """
import ctypes, sys, rclpy
from rclpy.node import Node
from keepsake_ros.cli.guard import guarded
from keepsake_ros.ros.context import ros_context

def hang_if_last(node):
    while node.get_name() != "first":
        ctypes.PyDLL(None).pause()

Node.destroy_node = hang_if_last

def work():
    with ros_context([], receives_camera=False):
        rclpy.create_node("first").destroy_node()
        exec(sys.argv[1])
    exec(sys.argv[2])
    print("the result")
    return 0

sys.exit(guarded("command", work))
"""


@pytest.mark.parametrize(
    ("during", "after", "expected"),
    [
        ("", "", (0, "the result\n", "")),
        ("raise KeyboardInterrupt", "", (130, "", "command: interrupted\n")),
        ("", "raise OSError('disk full')", (1, "", "command: disk full\n")),
        ("", "sys.exit(1)", (1, "", "")),
    ],
    ids=["success", "interrupted", "later failure", "later exit"],
)
def test_a_process_exits_with_its_result_although_the_middleware_hangs(during, after, expected):
    command = [sys.executable, "-c", HANGS_AT_THE_END, during, after]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == expected
