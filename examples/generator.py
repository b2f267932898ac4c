"""A generator's loop: ask what was seen from the next poses, make frames, and add them."""

import math

import numpy as np
import rclpy

from keepsake_ros.geometry import camera_pose
from keepsake_ros.msg import Frame, FrameChunk, Query, Status
from keepsake_ros.ros.convert import image_message, pose_message
from keepsake_ros.srv import AddFrames, Retrieve

CHUNK = 19


def generate(poses, context):
    """Put your model here. `context` has an Image message, or None, for each pose."""
    return np.random.default_rng().integers(0, 256, (len(poses), 88, 160, 3), dtype=np.uint8)


def call(service, name, **fields):
    client = node.create_client(service, name)
    client.wait_for_service()
    future = client.call_async(service.Request(**fields))
    rclpy.spin_until_future_complete(node, future)
    node.destroy_client(client)
    return future.result()


rclpy.init()
node = rclpy.create_node("generator")
instance, images = "", {}

for start in range(0, 4 * CHUNK, CHUNK):
    yaws = [math.radians(6 * index) for index in range(start, start + CHUNK)]
    poses = [pose_message(camera_pose((0, 0, 0), yaw)) for yaw in yaws]

    query = Query(poses=poses, held_ids=list(images), held_instance=instance)
    answer = call(Retrieve, "keepsake/retrieve", query=query).retrieval
    assert answer.status.code == Status.OK, answer.status.message
    if answer.instance != instance:
        instance, images = answer.instance, {}
    images |= {k.id: k.image for k in answer.keyframes if k.id not in images}

    pictures = generate(poses, [images.get(id) for id in answer.ids])
    frames = [
        Frame(pose=p, image=image_message(rgb)) for p, rgb in zip(poses, pictures, strict=True)
    ]
    added = call(AddFrames, "keepsake/add_frames", chunk=FrameChunk(frames=frames))
    assert added.status.code == Status.OK, added.status.message
    for id in added.evicted:
        images.pop(id, None)
    print(f"{sum(answer.found)} of {CHUNK} poses had been seen; {len(added.retained)} frames stay")
