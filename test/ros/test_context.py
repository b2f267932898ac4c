import subprocess
import sys
from pathlib import Path

import pytest
from rclpy.utilities import get_rmw_implementation_identifier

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


def segments_mapped_by(process):
    lines = Path(f"/proc/{process}/maps").read_text().splitlines()
    files = {Path(line.split()[-1]) for line in lines}
    return {file for file in files if file.match("/dev/shm/fast*") and "port" not in file.name}


def test_a_node_that_stops_gives_back_its_shared_memory(graph):
    if "fastrtps" not in get_rmw_implementation_identifier():
        pytest.skip("only Fast DDS keeps segments in files")
    graph.start().keyframes()
    descriptors = Path(f"/proc/{graph.process.pid}/fd").iterdir()
    opened = {descriptor.resolve().name for descriptor in descriptors}
    mapped = segments_mapped_by(graph.process.pid)
    its_own = {file for file in mapped if f"{file.name}_el" in opened}
    assert sum(file.stat().st_size for file in its_own) > 64e6
    assert graph.stop() == 0
    assert [file for file in its_own if file.exists()] == []
