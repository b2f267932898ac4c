"""A process whose Fast DDS port is deleted under it. It prints what its client then gets."""

import json
import sys
from pathlib import Path

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor

from keepsake_ros.msg import Frame, FrameChunk
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.client import retrying_caller as caller
from keepsake_ros.srv import AddFrames


def delete_own_ports():
    """Only those on which this process alone listens: it holds their exclusive locks."""
    opened = [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    locks = [file for file in opened if file.match("/dev/shm/fast*_port*_el")]
    for lock in locks:
        lock.with_name(lock.name.removesuffix("_el")).unlink()
    return len(locks)


def plain_rclpy_is_answered(node):
    client = node.create_client(AddFrames, "keepsake/add_frames")
    assert client.wait_for_service(60)
    reply = client.call_async(AddFrames.Request(chunk=FrameChunk(frames=[Frame()])))
    executor = SingleThreadedExecutor()
    rclpy.spin_until_future_complete(node, reply, executor, timeout_sec=1)
    return reply.done()


rclpy.init()
node = rclpy.create_node("deaf")
print(json.dumps({"deleted": delete_own_ports()}), flush=True)
# The memory node starts only now, so that it has not opened the port before.
sys.stdin.readline()
answered = plain_rclpy_is_answered(node)
caller._WAITS_UNTIL_DEAF = 2
with MemoryClient(node, timeout=60) as client:
    added = client.update(np.eye(4))
    print(json.dumps({"plain": answered, "added": added.ids, "ids": client.ids}), flush=True)
node.destroy_node()
rclpy.shutdown()
