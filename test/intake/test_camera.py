import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import camera, random_images

from keepsake_ros import InputError, Intrinsics, Settings
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.messages import SECOND, CameraImage, LazyImage, Transform
from keepsake_ros.intake.poses import PoseSource

PICTURE = random_images(1)[0]
CALIBRATED = Intrinsics(30, 30, 16, 12, 32, 24)
UPRIGHT = (0, 0, 0, 1)
BODY_TO_OPTICAL = (-0.5, 0.5, -0.5, 0.5)


class Rig:
    def __init__(self, calibration=CALIBRATED, **settings):
        self.chunks, self.faults, self.decodes = [], [], 0
        self.frame_counts = FrameCounts(lambda kind, cause: self.faults.append(f"{kind}: {cause}"))
        self.poses = PoseSource(Settings(**{"gate": False} | settings))
        self.intake = CameraIntake(self.poses, self.frame_counts, self.chunks.append)
        if calibration:
            self.intake.add_calibration(calibration)

    def tf(self, seconds, x=0.0, quaternion=UPRIGHT, link=("map", "camera"), static=False):
        self.poses.history.add(
            Transform(round(seconds * SECOND), *link, (x, 0, 0), quaternion, static)
        )
        self.intake.poll()

    def image(self, seconds, pixels=PICTURE, frame="camera"):
        def decode():
            self.decodes += 1
            if pixels is None:
                raise InputError("corrupt")
            return pixels

        size = (32, 24) if pixels is None else pixels.shape[1::-1]
        self.intake.add_image(
            CameraImage(round(seconds * SECOND), frame, lambda: LazyImage(*size, decode))
        )

    def frame(self, seconds, x=0.0, pixels=PICTURE, **tf):
        self.tf(seconds, x, **tf)
        self.image(seconds, pixels)

    def finish(self):
        self.intake.flush()
        frames = [frame for chunk in self.chunks for frame in chunk]
        assert self.frame_counts.received == len(frames) + self.frame_counts.dropped.total()
        return frames

    def positions(self):
        return [pytest.approx(frame.pose[0, 3]) for frame in self.finish()]


def test_an_image_waits_for_late_tf_and_gets_the_interpolated_pose():
    rig = Rig()
    rig.tf(1.0, x=0)
    rig.image(1.06)
    assert rig.intake.pending == 1
    rig.tf(1.1, x=1)
    assert rig.positions() == [0.6]


def test_an_image_that_tf_never_covers_is_dropped_not_given_the_latest_pose():
    rig = Rig()
    rig.tf(1.0)
    for index in range(1, 101):
        rig.image(1 + index / 10)
    assert rig.intake.pending == 21
    assert rig.finish() == []
    assert rig.frame_counts.dropped == {"no_pose": 100}


def test_stamps_that_are_all_zero_are_dropped_with_the_clocks_named():
    rig = Rig()
    for index in range(5):
        rig.tf(1.7e9 + index / 10)
        rig.image(0)
    assert rig.finish() == []
    assert "unset one and the poses' like wall time" in rig.faults[0]
    assert "clock does not advance" in rig.faults[1]


@pytest.mark.parametrize("image_first", [False, True])
def test_after_the_clock_jumps_back_frames_get_the_new_poses(image_first):
    rig = Rig()
    for index in range(6):
        rig.frame(1 + index / 2, x=index)
    for step in (lambda: rig.image(1), lambda: rig.tf(1, x=70))[:: 1 if image_first else -1]:
        step()
    rig.frame(1.5, x=71)
    assert rig.positions() == [0, 1, 2, 3, 4, 5, 70, 71]


def test_a_late_pose_and_a_long_chunk_stay_within_the_queues_bytes():
    rig = Rig(chunk=50)
    rig.intake.most_bytes = 8 * PICTURE.nbytes
    for step in range(30):
        rig.image(1 + step / 100)
        if step >= 20:
            rig.tf(1 + step / 100)
        assert rig.intake.nbytes <= rig.intake.most_bytes
    assert [len(chunk) for chunk in rig.chunks] == [4, 4]
    assert rig.faults[0].endswith("their share of budget_mb")


def test_only_a_confirmed_jump_is_a_new_world():
    rig, resets = Rig(on_clock_jump="reset"), []
    rig.intake.on_reset = lambda: resets.append(rig.frame_counts.received)
    for seconds in (100, 0, 0, 0, 101, 100.6, 101.1, 101.2, 101.3, 5, 5.1, 5.2, 5.3):
        rig.frame(seconds)
    assert resets == [12]


def test_a_static_transform_may_come_after_the_first_image():
    rig = Rig()
    rig.frame(1, x=1, link=("map", "base"))
    rig.tf(0, x=0.25, link=("mount", "camera"), static=True)
    rig.tf(0, x=0.5, link=("base", "mount"), static=True)
    assert rig.positions() == [1.75]


@pytest.mark.parametrize("quaternion", [(0, 0, 0, 0), (np.nan, 0, 0, 1)])
def test_a_frame_with_a_bad_pose_is_dropped(quaternion):
    rig = Rig()
    rig.frame(1, x=1, quaternion=(0, 0, 0, -1.01))
    rig.frame(1.1, x=2, quaternion=quaternion)
    rig.frame(1.2, x=3)
    assert rig.positions() == [1, 3]
    assert rig.frame_counts.dropped == {"bad_pose": 1}


def test_a_body_frame_is_corrected_by_a_setting():
    rig = Rig(camera_axes="body", camera_frame="/camera")
    rig.tf(1)
    rig.image(1, frame="wrong")
    np.testing.assert_allclose(rig.finish()[0].pose, camera(), atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "child", "x"), [({}, "", 5), ({}, "base", 5.5), ({"pose_frame": "base"}, "", 5.5)]
)
def test_a_pose_topic_tracks_the_camera_or_the_frame_it_is_mounted_on(settings, child, x):
    rig = Rig(**settings)
    rig.tf(0, x=0.5, link=("base", "camera"), static=True)
    rig.poses.add_pose(Transform(SECOND, "map", child, (5, 0, 0), UPRIGHT))
    rig.tf(1, x=99, link=("odom", "base"))
    rig.image(1)
    assert rig.positions() == [x]


@pytest.mark.parametrize(
    ("topic", "settings", "x"),
    [("/mavros/pose", {}, 5.5), ("/camera/pose", {}, 5), ("/pose", {"pose_frame": "camera"}, 5)],
)
def test_a_bare_pose_is_the_bases_where_tf_mounts_the_camera_on_one(topic, settings, x):
    rig = Rig(**settings)
    rig.poses.expect_pose_topic(topic)
    rig.tf(0, x=0.5, link=("base_link", "camera"), static=True)
    rig.poses.add_pose(Transform(SECOND, "map", "", (5, 0, 0), UPRIGHT))
    rig.image(1)
    assert rig.positions() == [x]
    assert any("taken to track 'base_link'" in fault for fault in rig.faults) == (x == 5.5)


def test_a_parked_robot_is_nearly_idle_yet_notices_a_changed_scene():
    rig, random = Rig(gate=True), np.random.default_rng(0)
    scene = np.full((240, 320, 3), 100)
    for index in range(330):
        scene[:80, :80] = 100 if index < 300 else 200
        noisy = (scene + random.integers(-25, 26, scene.shape)).astype(np.uint8)
        rig.frame(1 + index / 30, x=random.normal(0, 0.002), pixels=noisy)
    assert [frame.stamp_ns // SECOND for frame in rig.finish()] == [1, 11]
    assert rig.decodes <= 23
    assert rig.frame_counts.dropped == {"redundant": 328}


@pytest.mark.parametrize("covered_columns", [[320, 320, 320], [100, 100, 60, 10]])
def test_after_darkness_or_a_passer_by_the_clear_view_is_the_last_to_pass(covered_columns):
    rig, clear = Rig(gate=True), np.full((240, 320, 3), 150, np.uint8)
    for index, columns in enumerate([0, *covered_columns, *[0] * 10]):
        pixels = clear.copy()
        pixels[:, :columns] = 6
        rig.frame(1 + index / 2, pixels=pixels)
    frames = rig.finish()
    assert frames[-1].stamp_ns == (3 + len(covered_columns)) * SECOND // 2
    np.testing.assert_array_equal(frames[-1].pixels, clear)


@pytest.mark.parametrize(
    ("speed", "rate", "passed"), [(0.26, 30, 5), (2, 30, 15), (30, 30, 20), (30, 10, 20)]
)
def test_the_gate_passes_frames_by_distance_up_to_its_rate(speed, rate, passed):
    rig = Rig(gate=True)
    for index in range(2 * rate):
        rig.frame(1 + index / rate + 0.001 * (index % 2), x=speed * index / rate)
    assert len(rig.finish()) == passed


def test_a_corrupt_image_does_not_use_up_the_gates_turn():
    rig = Rig(gate=True)
    rig.frame(1, x=0)
    rig.frame(1.2, x=1, pixels=None)
    rig.frame(1.21, x=1.01)
    assert rig.positions() == [0, 1.01]
    assert rig.frame_counts.dropped == {"bad_image": 1}


@pytest.mark.parametrize(("settings", "sizes"), [({}, [5, 5, 2]), ({"chunk": 7}, [7, 5])])
def test_chunks_close_on_a_span_or_a_count_and_at_the_end(settings, sizes):
    rig = Rig(**settings)
    for index in range(12):
        rig.frame(1 + index / 10)
    rig.finish()
    assert [len(chunk) for chunk in rig.chunks] == sizes


def test_each_size_gets_its_own_intrinsics_even_when_they_come_second():
    rig, larger = Rig(calibration=None), Intrinsics(70, 70, 30, 20, 64, 36)
    rig.frame(1)
    rig.intake.add_calibration(CALIBRATED)
    rig.frame(1.1, pixels=random_images(1, height=36, width=64)[0])
    rig.intake.add_calibration(larger)
    assert [frame.intrinsics for frame in rig.finish()] == [CALIBRATED, larger]


def test_without_camera_info_frames_flow_and_that_is_said_once():
    rig = Rig(calibration=None, chunk=1)
    for index in range(10):
        rig.frame(1 + index / 10)
    assert len(rig.chunks) == 10
    assert rig.faults == ["intrinsics: the camera has no usable intrinsics: fov_deg applies"]


@given(order=st.permutations(["tf"] * 25 + ["image"] * 20))
def test_how_tf_and_images_interleave_does_not_change_the_chunks(order):
    def chunks(kinds):
        rig, counts = Rig(gate=True), {"tf": 0, "image": 0}
        for kind in kinds:
            index = counts[kind]
            counts[kind] += 1
            if kind == "tf":
                rig.tf(1 + index * 0.07, x=0.003 * index**2)
            else:
                rig.image(1.01 + index * 0.08)
        rig.finish()
        return [[(frame.stamp_ns, frame.pose[0, 3]) for frame in chunk] for chunk in rig.chunks]

    assert chunks(order) == chunks(sorted(order))


def test_a_pose_topic_may_track_a_sensor_beside_the_camera():
    rig = Rig()
    rig.tf(0, x=0.5, link=("base", "camera"), static=True)
    rig.tf(0, x=2, link=("base", "imu"), static=True)
    rig.poses.add_pose(Transform(SECOND, "map", "imu", (5, 0, 0), UPRIGHT))
    rig.image(1)
    assert rig.positions() == [3.5]


def test_one_stray_old_transform_costs_no_frame():
    rig = Rig()
    for index in range(30):
        rig.tf(1 + index / 10, x=index)
    rig.tf(2, x=99)
    rig.tf(4, x=30)
    rig.image(3.5)
    assert rig.positions() == [25]


@pytest.mark.parametrize(("step", "positions"), [(0.02, [0.03]), (1, [])])
def test_a_link_that_is_always_slow_is_used_only_while_it_barely_moves(step, positions):
    rig = Rig()
    for index in range(3):
        rig.tf(1 + 2 * index, x=step * index)
    rig.image(4)
    assert rig.positions() == positions


@pytest.mark.parametrize(
    ("axes", "forward", "down"),
    [
        ("optical", (0, 0, 1), (0, 1, 0)),
        ("body", (1, 0, 0), (0, 0, -1)),
        ("opengl", (0, 0, -1), (0, -1, 0)),
        ("frd", (1, 0, 0), (0, 0, 1)),
    ],
)
def test_explicit_axes_win_over_an_optical_child(axes, forward, down):
    rig = Rig(camera_axes=axes)
    rig.tf(0, quaternion=BODY_TO_OPTICAL, link=("camera", "camera_optical"), static=True)
    rig.frame(1)
    (frame,) = rig.finish()
    np.testing.assert_allclose(frame.pose[:3, :3].T, [np.cross(down, forward), down, forward])


@pytest.mark.parametrize(
    ("children", "x", "forward"),
    [
        ({"camera_optical": (0.01, BODY_TO_OPTICAL)}, 0.01, (1, 0, 0)),
        (
            {"depth_optical": (0.02, BODY_TO_OPTICAL), "rgb_optical": (0.03, BODY_TO_OPTICAL)},
            0.03,
            (1, 0, 0),
        ),
        # A choice between two cameras is left to the images.
        ({"a_optical": (0.1, BODY_TO_OPTICAL), "b_optical": (0.2, BODY_TO_OPTICAL)}, 0, (0, 0, 1)),
        # Other cameras, on a frame that is optical in all but name.
        ({"right_optical": (0.12, UPRIGHT), "rear_optical": (0, (0, 1, 0, 0))}, 0, (0, 0, 1)),
    ],
)
def test_the_optical_child_of_the_images_frame_is_used(children, x, forward):
    rig = Rig()
    for child, (offset, quaternion) in children.items():
        rig.tf(0, offset, quaternion, link=("camera", child), static=True)
    rig.frame(1)
    (frame,) = rig.finish()
    assert frame.pose[0, 3] == pytest.approx(x)
    assert frame.pose[:3, 2] == pytest.approx(forward)
