"""A node of your own: ask what was seen from the next poses, make frames, and add them."""

import math

import numpy as np
import rclpy

from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.rotations import camera_pose

CHUNK = 19


def generate(poses, context):
    """Put your model here. `context` has the keyframes that together see most of those poses."""
    return np.random.default_rng().integers(0, 256, (len(poses), 88, 160, 3), dtype=np.uint8)


rclpy.init()
with MemoryClient(rclpy.create_node("generator")) as memory:
    for start in range(0, 4 * CHUNK, CHUNK):
        poses = [camera_pose((0, 0, 0), math.radians(6 * i)) for i in range(start, start + CHUNK)]
        hits = memory.retrieve(poses, k=4, joint=True)
        added = memory.update(poses, generate(poses, hits.keyframes), origin="generated")
        seen = hits.found[:, 0].sum()
        print(f"{seen} of {CHUNK} poses had been seen; {len(added.admitted)} frames stay")
