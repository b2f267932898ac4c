"""Queries that give a robot's path, as a planner does."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from graph import image
from nav_msgs.msg import Path
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from support import camera, random_images

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.messages import Transform
from keepsake_ros.msg import Status
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.convert import pose_message
from keepsake_ros.ros.player import Player, camera_info_message
from keepsake_ros.rotations import OPTICAL_IN_BODY, placement_of

FRONT = camera(x=0.2, z=0.5, pitch=-10)
REAR = camera(x=-0.3, z=0.4, yaw=180)
AXLE_HEIGHT = 0.1


def base(x=0.0, y=0.0, z=0.0, yaw=0.0):
    return camera(x, y, z, yaw) @ OPTICAL_IN_BODY.T


def plan(*poses):
    stamped = [PoseStamped(pose=pose_message(pose)) for pose in poses]
    return Path(header=Header(frame_id="map"), poses=stamped)


def mount(graph, player, *links):
    """Publishes static transforms, and waits until the node has the last."""
    for parent, child, pose in links:
        player.publish(Transform(0, parent, child, *placement_of(pose), static=True))
    graph.wait(lambda: not graph.retrieve(camera(), header=Header(frame_id=child)).status.code)


def test_a_plan_finds_what_the_robots_camera_would_see(graph):
    player = Player(graph.start(use_camera=False).node)
    floor = np.array([base(), base(1, 2, yaw=90), base(-4, 0, yaw=200)])
    cameras = floor @ base(z=AXLE_HEIGHT) @ FRONT
    with MemoryClient(graph.node) as client:
        client.update(cameras, random_images(3))

        lost = graph.retrieve(*floor)
        assert (lost.status.code, any(lost.found)) == (Status.OK, False)
        assert "If they are a robot's" in lost.status.message
        with pytest.raises(TransformError, match="no image has shown which tf frame"):
            client.retrieve(floor, pose_frame="base_link")

        mount(
            graph,
            player,
            ("map", "base_footprint", base()),
            ("base_footprint", "base_link", base(z=AXLE_HEIGHT)),
        )
        assert graph.retrieve(*floor).status.code == Status.NO_TRANSFORM
        mount(
            graph,
            player,
            ("base_link", "camera_link", FRONT @ OPTICAL_IN_BODY.T),
            ("camera_link", "camera_depth_optical_frame", OPTICAL_IN_BODY @ base(x=0.05)),
            ("camera_link", "camera_color_optical_frame", OPTICAL_IN_BODY),
        )
        assert list(graph.retrieve(*floor).ids) == [0, 1, 2]
        path = plan(*floor)
        assert client.retrieve(path).ids.tolist() == [[0], [1], [2]]
        assert client.render(path, k=1).mask.float().mean() > 0.95
        for poses, options in (
            (path, {}),
            (path, {"camera": "camera_link"}),
            (floor @ base(z=AXLE_HEIGHT), {}),
            (floor @ base(z=AXLE_HEIGHT), {"pose_frame": "/base_link"}),
            (cameras, {}),
        ):
            np.testing.assert_allclose(client.camera_poses(poses, **options), cameras, atol=1e-9)
        assert not client.retrieve(floor, pose_frame="optical").found.any()
        with pytest.raises(TransformError, match=r"tf lacks the mounting .* on 'trailer'"):
            client.retrieve(floor, pose_frame="trailer")
        path.poses[1].header.frame_id = "odom"
        with pytest.raises(InputError, match="every pose should be in the path's frame"):
            client.retrieve(path)

        # Once a camera has looked up, such poses are that camera's.
        client.update([base(z=1)], random_images(1))
        assert client.retrieve(base(z=1)).ids.tolist() == [[3]]


@pytest.mark.slow
def test_each_camera_has_its_own_mounting_and_lens(graph):
    player = Player(graph.start(more_images="rear/image", chunk=1).node)
    mount(
        graph,
        player,
        ("map", "base_link", base()),
        ("base_link", "front", FRONT),
        ("base_link", "rear", REAR),
    )
    cameras = {
        "": ("front", Intrinsics(30, 30, 16, 12, 32, 24)),
        "rear/": ("rear", Intrinsics(12, 12, 8, 8, 16, 16)),
    }
    for count, (prefix, (frame, lens)) in enumerate(cameras.items(), 1):
        info = camera_info_message(lens)
        graph.publisher(CameraInfo, f"{prefix}camera_info").publish(info)
        pixels = random_images(1, count, lens.height, lens.width)[0]
        graph.publisher(Image, f"{prefix}image").publish(image(1, pixels, frame))
        graph.readings(keyframes=count)

    with MemoryClient(graph.node) as client:
        for name, id, size in (
            (None, 0, (24, 32)),
            ("rear", 1, (16, 16)),
            ("rear/image", 1, (16, 16)),
            (f"{graph.namespace}/image", 0, (24, 32)),
        ):
            assert client.retrieve(plan(base()), camera=name).ids.tolist() == [[id]]
            assert client.render(plan(base()), camera=name).mask.shape[1:] == size
        with pytest.raises(TransformError, match="'roof'"):
            client.retrieve(plan(base()), camera="roof")
