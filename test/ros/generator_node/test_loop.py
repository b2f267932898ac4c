import json
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from support import KEEPSAKE, camera, random_images

from keepsake_ros.errors import TransformError
from keepsake_ros.intake.messages import Transform, nanoseconds
from keepsake_ros.msg import FrameChunk, Keyframe
from keepsake_ros.ros import qos
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.convert import pose_message, poses_from
from keepsake_ros.ros.player import Player
from keepsake_ros.rotations import placement_of
from keepsake_ros.simulation.paths import camera_path
from keepsake_ros.simulation.settings import SimulatorSettings

SMALL = {"width": 96, "height": 56}
GREY = """
import numpy as np

class Grey:
    def __init__(self, level):
        self.level = level

    def generate(self, prompt):
        return np.full((len(prompt.targets.poses), 8, 8, 3), self.level, np.uint8)
"""


@pytest.mark.slow
def test_three_processes_give_the_result_of_one(keepsake, tmp_path):
    # A round trip is full of exact ties, which a pose's rounding in a message can break.
    options = ["simulate", "--path", "wander", "--seconds", "6", "--width", "96", "--height", "56"]
    options += ["--every", "2", "--frames-per-chunk", "38"]
    options += ["--encoder", "none", "--judge", "none", "--no-video", "--out", str(tmp_path)]
    three = json.loads(
        subprocess.check_output([*KEEPSAKE, *options, "--ros", "--json"], timeout=200)
    )
    one = keepsake(*options, "--compare")
    assert len(three["retained"]) == 32
    assert three["retained"] == one["retained"]
    assert abs(three["truth"]["psnr"] - one["truth"]["psnr"]) < 0.01


@pytest.mark.slow
def test_the_free_running_simulator_is_a_camera_and_feeds_a_generator(graph):
    clocks = graph.listen(Clock, "/clock", qos.POSES)
    depths = graph.listen(Image, "depth", qos.POSES)
    graph.start(use_sim_time=True, budget=200).readings()
    generator = graph.launch("keepsake_generator", simulator="simulator", frames_per_chunk=20)
    graph.wait(lambda: "following simulator" in graph.log)
    graph.launch("keepsake_simulator", path="round-trip-90", **SMALL)
    graph.wait(lambda: generator.poll() is not None)
    assert generator.returncode == 0, graph.log
    graph.readings(frames_pending=0)
    keyframes = graph.keyframes().keyframes
    assert {keyframe.origin for keyframe in keyframes} == {Keyframe.OBSERVED, Keyframe.GENERATED}
    path = camera_path(SimulatorSettings(path="round-trip-90"))
    seen = [keyframe for keyframe in keyframes if keyframe.origin == Keyframe.OBSERVED]
    assert len(seen) > 10
    frames = [round((nanoseconds(keyframe.stamp) / 1e9 - 1) * 30) for keyframe in seen]
    np.testing.assert_allclose(poses_from([k.pose for k in seen]), path[frames], atol=1e-6)
    assert seen[-1].intrinsics.cx == 47.5
    assert nanoseconds(clocks[-1].clock) == nanoseconds(depths[-1].header.stamp) == 6_066_666_666
    assert 0.2 < np.median(np.frombuffer(depths[-1].data, np.float32)) < 10


@pytest.mark.slow
def test_the_loop_goes_on_in_a_new_branch_after_the_memory_restarts(graph):
    # A memory that was reset is as empty as a new one.
    assert graph.start(use_camera=False).call(Trigger, "reset").success
    graph.launch("keepsake_simulator", path="wander", seconds=300, lockstep=True, **SMALL)
    generator = graph.launch(
        "keepsake_generator", simulator="simulator", frames_per_chunk=4, branch=True
    )
    graph.wait(lambda: "generated 4 frames" in graph.log)
    assert len(graph.keyframes().keyframes) == 1
    graph.stop()
    graph.start(use_camera=False)
    graph.wait(lambda: "generated 4 frames" in graph.log.partition("memory has restarted")[2])
    (keyframe,) = graph.keyframes().keyframes
    assert keyframe.origin == Keyframe.OBSERVED
    graph.stop()
    generator.terminate()
    assert generator.wait(30) == 0


@pytest.mark.slow
def test_a_users_class_imagines_a_planners_path_in_a_branch(graph, tmp_path):
    (tmp_path / "mine.py").write_text(GREY)
    chunks = graph.listen(FrameChunk, "generator/frames", qos.EVENTS)
    graph.start(use_camera=False)
    options = {"generator_options": "level=77", "frames_per_chunk": 3, "branch": True}
    graph.launch("keepsake_generator", generator="mine:Grey", **options)
    with MemoryClient(graph.node) as client:
        client.update([camera()], random_images(1))
    planner = graph.publisher(Path, "generator/targets")
    planner.publish(Path())
    graph.wait(lambda: "the path has no poses" in graph.log)
    planner.publish(Path(poses=[PoseStamped(pose=pose_message(camera(yaw=y))) for y in range(5)]))
    graph.wait(lambda: len(chunks) == 2)
    assert [len(chunk.frames) for chunk in chunks] == [3, 2]
    assert set(chunks[1].frames[1].image.data) == {77}
    graph.readings(frames_considered=6, branches=0, keyframes=1)


LATENT = """
import numpy as np

from keepsake_ros import Conventions
from keepsake_ros.generation.protocol import Generated

class Latent:
    conventions = Conventions(channels_first=True, image_range=(-1, 1))

    def generate(self, prompt):
        # Each latent says what was recent, and what the context set had.
        ids = [keyframe.id for keyframe in prompt.recent] + list(prompt.hits.keyframes)
        return Generated(prompt.render().images, {"latent": np.array([ids])})
"""


def test_a_latent_model_imagines_a_robots_plan_through_its_camera(graph, tmp_path):
    (tmp_path / "mine.py").write_text(LATENT)
    chunks = graph.listen(FrameChunk, "generator/frames", qos.EVENTS)
    graph.start(use_camera=False, recent_frames=1)
    options = {"frames_per_chunk": 4, "skip_recent": 1, "k": 1, "width": 32, "height": 24}
    graph.launch("keepsake_generator", generator="mine:Latent", **options)
    player, mounting = Player(graph.node), camera(x=0.2, z=0.5)
    player.publish(Transform(0, "map", "base_link", *placement_of(np.eye(4)), static=True))
    player.publish(
        Transform(0, "base_link", "camera_optical_frame", *placement_of(mounting), static=True)
    )
    base = np.eye(4)
    base[0, 3] = 3
    plan = Path(poses=[PoseStamped(pose=pose_message(base))] * 8)
    plan.header.frame_id = "map"

    with MemoryClient(graph.node) as client:
        images = random_images(2)
        client.update([base @ mounting, camera(yaw=180)], images)

        def knows_the_mounting():
            with suppress(TransformError):
                return np.allclose(client.camera_poses(plan), base @ mounting)

        graph.wait(knows_the_mounting)
        graph.publisher(Path, "generator/targets").publish(plan)
        graph.wait(lambda: len(chunks) == 2 and len(client.ids) == 4)
        (newest,) = client.recent
    assert (chunks[0].header.frame_id, chunks[0].block_size) == ("map", 4)
    poses = poses_from([frame.pose for frame in chunks[0].frames])
    np.testing.assert_allclose(poses, [base @ mounting] * 4, atol=1e-9)
    np.testing.assert_allclose(chunks[0].frames[0].image.data, images[0].ravel(), atol=1)
    assert (len(newest.block), newest.tensors["latent"].tolist()) == (4, [2, 0])
