import numpy as np
import pytest
from support import contents
from textured_room import FROM_OPTICAL, LENS, RATE, stroll, view

from keepsake_ros import Settings
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.image_check.live import LiveCheck
from keepsake_ros.intake.messages import SECOND, CameraImage, DepthImage, LazyImage, Transform
from keepsake_ros.intake.posed_frame import remember
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.queues import QueuedMemory
from keepsake_ros.memory.policy_arrays import policy_arrays
from keepsake_ros.rotations import placement_of

WALK = stroll(40)
VIEWS = [view(pose) for pose in WALK]


class Node:
    """Its worker runs `lag` chunks behind the intake."""

    def __init__(self, lens=LENS, lag=2, **settings):
        settings = Settings(**{"encoder": "none", "budget": 50, "device": "cpu"} | settings)
        self.reports = {}
        self.queue = []
        self.lag = lag
        self.memory = QueuedMemory(settings)
        self.poses = PoseSource(settings)
        self.intake = CameraIntake(
            self.poses, FrameCounts(self.reports.__setitem__), self.queue.append
        )
        self.update = LiveCheck(
            self.memory, self.poses, self.intake, self.reports.__setitem__
        ).remember
        if lens:
            self.intake.add_calibration(lens)

    def see(self, steps, axes="optical", depth_delay_ns=0):
        for step in steps:
            stamp_ns = SECOND + step * SECOND // RATE
            pixels, metres = VIEWS[step]
            where = placement_of(WALK[step] @ FROM_OPTICAL[axes])
            self.poses.history.add(Transform(stamp_ns, "map", "camera", *where))
            self.intake.add_depth(DepthImage(stamp_ns - depth_delay_ns, "camera", 0, metres.copy))
            image = LazyImage(LENS.width, LENS.height, pixels.copy)
            self.intake.add_image(CameraImage(stamp_ns, "camera", lambda image=image: image))
            while len(self.queue) > self.lag:
                self.update(self.queue.pop(0))
        return self

    def finish(self):
        self.intake.flush()
        while self.queue:
            self.update(self.queue.pop(0))
        return self.memory


def true_pose(stamp_ns):
    return WALK[(stamp_ns - SECOND) * RATE // SECOND]


def assert_is_right(memory):
    assert memory.ids[0] == 0
    for keyframe in memory:
        np.testing.assert_allclose(keyframe.pose, true_pose(keyframe.stamp_ns), atol=1e-9)


@pytest.mark.parametrize("axes", ["body", "opengl", "frd"])
def test_frames_taken_before_the_verdict_are_turned_too(axes, device):
    node = Node(device=device, path_frame="camera").see(range(15), axes)
    node.memory.pin([0])
    assert not np.allclose(node.memory[0].pose, WALK[0])
    memory = node.see(range(15, 40), axes).finish()

    assert_is_right(memory)
    assert memory.pinned == [0]
    assert node.reports["axes"].endswith(f"under camera_axes:={axes}")
    np.testing.assert_allclose(node.intake.view.offset, FROM_OPTICAL[axes].T)
    for keyframe in memory:
        np.testing.assert_allclose(keyframe.mount, FROM_OPTICAL[axes].T, atol=1e-9)
        assert "depth" in keyframe.tensors
    assert memory[memory.retrieve(WALK[0], k=1).ids[0, 0]].id == 0

    # What the policy remembers lies on the path, and on the room's walls.
    state = policy_arrays(memory._updater.policy, memory.bank)
    seen_from = [true_pose(stamp_ns) for stamp_ns in state["views.stamps"].tolist()]
    np.testing.assert_allclose(state["views.poses"], seen_from, atol=1e-9)
    to_wall = (state["points.positions"].abs().numpy() / (5, 4, 1.5)).max(axis=1)
    np.testing.assert_allclose(to_wall, 1, atol=0.05)


def test_right_poses_give_the_bank_that_they_would_without_the_check():
    checked = Node(budget=8).see(range(40))
    plain = Node(budget=8)
    plain.update = lambda chunk: remember(plain.memory, chunk)
    assert contents(checked.finish()) == contents(plain.see(range(40)).finish())
    assert checked.memory.bank.version == plain.memory.bank.version
    assert checked.reports == {}


def test_an_explicit_setting_wins_and_is_questioned():
    node = Node(camera_axes="optical").see(range(40), "body")
    np.testing.assert_allclose(node.finish()[0].pose, WALK[0] @ FROM_OPTICAL["body"], atol=1e-9)
    assert "kept, but the images contradict it" in node.reports["axes"]


def test_the_focal_length_reaches_the_frames_already_taken():
    node = Node(lens=None).see(range(40), "opengl")
    assert_is_right(node.finish())
    for keyframe in node.memory:
        assert keyframe.intrinsics == pytest.approx(LENS, rel=0.011)
    assert node.intake.view.intrinsics == pytest.approx(LENS, rel=0.011)
    assert "a view of 63°" in node.reports["focal_length"]


def test_depth_that_was_placed_under_the_wrong_axes_is_dropped():
    node = Node().see(range(40), "body", depth_delay_ns=SECOND // 50)
    with_depth = [keyframe.id for keyframe in node.finish() if keyframe.depth_grid is not None]
    assert 20 < min(with_depth) < 35
    assert [keyframe.id for keyframe in node.memory if keyframe.tensors] == with_depth


def test_an_optical_child_that_comes_late_applies_to_the_first_frames():
    node = Node(lag=0).see(range(6), "body")
    child = placement_of(FROM_OPTICAL["body"].T)
    node.poses.history.add(Transform(0, "camera", "camera_optical", *child, static=True))
    assert_is_right(node.see(range(6, 10), "body").finish())
    assert node.reports == {}
