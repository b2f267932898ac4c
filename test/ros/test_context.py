import subprocess
import sys

import pytest

# Fast DDS's own fault takes hundreds of exits to show. This blocks as it does: holding the GIL,
# and deaf to signals, in the destruction of the last node.
HANGS_AT_THE_END = """
import ctypes, sys, rclpy
from rclpy.node import Node
from keepsake_ros.ros.context import ros_context

def hang_if_last(node):
    while node.get_name() != "first":
        ctypes.PyDLL(None).pause()

Node.destroy_node = hang_if_last
with ros_context([], receives_camera=False):
    rclpy.create_node("first").destroy_node()
    if sys.argv[1] == "1":
        raise SystemExit(1)
print("the result")
"""


@pytest.mark.parametrize(("status", "output"), [(0, "the result\n"), (1, "")])
def test_a_process_exits_with_its_result_although_the_middleware_hangs(status, output):
    command = [sys.executable, "-c", HANGS_AT_THE_END, str(status)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (status, output, "")
