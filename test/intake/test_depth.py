"""Depth and distortion through the whole intake, against a scene whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rgbd import COLOUR, film, grid_of, moved, rays_of, right_share

from keepsake_ros import InputError, Intrinsics, Memory, Settings
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.messages import SECOND, CameraImage, DepthImage, LazyImage, Transform
from keepsake_ros.intake.posed_frame import remember
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.rotations import placement_of

PIXELS, DEPTH = film(rays_of(COLOUR))
WIDE = Intrinsics(70, 70, 60, 44, 120, 90)
LENSES = {
    "barrel": (COLOUR, "plumb_bob", (-0.28, 0.07, 0.002, -0.001, 0)),
    "pincushion": (COLOUR, "plumb_bob", (0.25, 0.02, 0, 0.003, 0)),
    "rational": (COLOUR, "rational_polynomial", (0.5, -0.2, 0.001, 0, 0.05, 0.75, -0.1, 0.04)),
    "fisheye": (COLOUR._replace(fx=62, fy=62), "equidistant", (0.02, -0.01, 0.003, 0)),
    "ideal fisheye": (COLOUR._replace(fx=45, fy=45), "equidistant", (0, 0, 0, 0)),
}


class Rig:
    def __init__(self, calibration=COLOUR, **settings):
        self.frames, self.faults, self.decodes = [], [], 0
        self.counts = FrameCounts(lambda kind, cause: self.faults.append(f"{kind}: {cause}"))
        self.poses = PoseSource(Settings(**{"gate": False, "chunk": 1} | settings))
        self.intake = CameraIntake(self.poses, self.counts, self.frames.extend)
        self.intake.add_calibration(calibration)
        self.intake.depth.expects_images = True

    def tf(self, seconds, pose=None, link=("map", "camera")):
        placement = placement_of(np.eye(4) if pose is None else pose)
        stamp_ns = round((seconds or 0) * SECOND)
        self.poses.history.add(Transform(stamp_ns, *link, *placement, static=seconds is None))
        self.intake.poll()

    def image(self, seconds, pixels=PIXELS):
        image = LazyImage(*pixels.shape[1::-1], lambda: pixels)
        self.intake.add_image(CameraImage(round(seconds * SECOND), "camera", lambda: image))

    def depth(self, seconds, metres=DEPTH, frame="camera"):
        def decode():
            self.decodes += 1
            if metres is None:
                raise InputError("corrupt")
            return np.full((3, 4), metres, np.float32) if np.isscalar(metres) else metres

        self.intake.add_depth(DepthImage(round(seconds * SECOND), frame, 1000, decode))

    def only_frame(self, pixels=PIXELS, depth=DEPTH, frame="camera"):
        self.tf(1)
        self.image(1, pixels)
        self.depth(1, depth, frame)
        (posed,) = self.frames
        return posed

    def flat_depths(self):
        self.intake.flush()
        return [None if frame.depth is None else frame.depth[0, 0] for frame in self.frames]


@pytest.fixture
def parked():
    rig = Rig()
    rig.tf(None)
    return rig


def test_registered_depth_of_another_size_is_stored_as_it_came():
    small = film(rays_of(grid_of(COLOUR, (30, 40))))[1]
    small[3, 4] = np.nan
    memory = Memory(encoder="none")
    remember(memory, [Rig().only_frame(depth=small)])
    np.testing.assert_array_equal(memory[0].tensors["depth"], small)


@pytest.mark.parametrize("name", LENSES)
@pytest.mark.parametrize("depth_shape", [(120, 160), (60, 80)])
def test_undistorted_pixels_and_depth_agree_with_the_intrinsics(name, depth_shape):
    camera, *lens = LENSES[name]
    pixels, _ = film(rays_of(camera, *lens))
    _, depth = film(rays_of(grid_of(camera, depth_shape), *lens))
    frame = Rig(Calibration(camera, camera, *lens)).only_frame(pixels, depth)

    def wrong_share(image, intrinsics):
        return (np.abs(image - film(rays_of(intrinsics))[0].astype(int)).max(-1) > 10).mean()

    assert wrong_share(pixels, camera) > 0.1
    assert wrong_share(frame.pixels, frame.intrinsics) < 0.02
    assert right_share(frame.depth, frame.intrinsics) > 0.98
    assert frame.pixels.min() >= 50
    # It keeps the raw image's height or width, unless that is past the widest view.
    raw_rays = rays_of(camera, *lens)
    reach = min(raw_rays[58, -1, 0] / 79, raw_rays[-1, 81, 1] / 62, -raw_rays[0, 81, 1] / 58)
    assert 1 / frame.intrinsics.fx > 0.85 * min(reach, 3**0.5 / 80)


def test_a_rectified_image_is_left_alone_and_an_unknown_lens_is_reported():
    _, model, coefficients = LENSES["barrel"]
    rectified = COLOUR._replace(fx=100)
    rig = Rig(Calibration(COLOUR, rectified, model, coefficients), image_geometry="rectified")
    frame = rig.only_frame()
    assert (frame.intrinsics, rig.faults) == (rectified, [])
    np.testing.assert_array_equal(frame.pixels, PIXELS)

    rig = Rig(Calibration(COLOUR, COLOUR, "omni", coefficients))
    np.testing.assert_array_equal(rig.only_frame().pixels, PIXELS)
    assert "distortion: it is not undone, since the model 'omni'" in rig.faults[0]


@pytest.mark.parametrize("lens", [(), ("plumb_bob", (-0.15, 0.02, 0, 0, 0))])
def test_depth_from_another_camera_is_laid_over_the_colour_image(lens):
    rig, mounting = Rig(), moved(0.2, turn_deg=3)
    rig.tf(None, mounting, ("camera", "depth"))
    rig.intake.add_depth_calibration(Calibration(WIDE, WIDE, *lens))
    depth = rig.only_frame(depth=film(rays_of(WIDE, *lens), mounting)[1], frame="depth").depth
    unknown = np.isnan(depth).mean()
    # The board hides a strip of the wall from the depth camera, which must stay unknown.
    assert 0.005 < unknown < 0.025
    assert right_share(depth, COLOUR) + unknown > 0.99


@pytest.mark.parametrize(
    ("link", "calibration", "fault"),
    [
        (moved(0.05), None, "another camera, 'depth', and has no CameraInfo"),
        (None, WIDE, "'depth' is not in the tf tree"),
        (np.eye(4), None, None),
        (None, COLOUR, None),
    ],
)
def test_depth_in_another_frame_is_used_only_if_its_place_is_known(link, calibration, fault):
    rig = Rig()
    if link is not None:
        rig.tf(None, link, ("camera", "depth"))
    if calibration:
        rig.intake.add_depth_calibration(Calibration(calibration))
    depth = rig.only_frame(frame="depth").depth
    if fault:
        assert depth is None
        assert fault in rig.faults[0]
    else:
        np.testing.assert_array_equal(depth, DEPTH)


def test_the_cameras_motion_between_the_stamps_is_undone_even_if_tf_is_late():
    rig, later = Rig(), moved(0.06, turn_deg=5)
    taken = film(rays_of(COLOUR), later)[1]
    rig.tf(1)
    rig.image(1)
    rig.depth(1.05, taken)
    assert rig.frames == []
    rig.tf(1.05, later)
    depth = rig.frames[0].depth
    assert (np.abs(taken - DEPTH) > 0.5).mean() > 0.06
    assert right_share(depth, COLOUR) + np.isnan(depth).mean() > 0.995
    assert np.isnan(depth[10:-10, 30:]).mean() < 0.01


def test_a_frame_whose_depth_is_late_missing_or_corrupt_goes_on_without(parked):
    for index in range(12):
        parked.image(1 + index / 10)
        if index in (0, 2, 3):
            parked.depth(1 + index / 10, None if index == 3 else 1 + index)
    assert len(parked.frames) == 7
    parked.depth(1.5, 9)
    assert parked.flat_depths() == [1, None, 3, *[None] * 9]
    assert parked.faults == ["depth: a frame goes on without depth: corrupt"]


def test_depth_on_another_clock_is_reported(parked):
    for index in range(60):
        parked.depth(1000 + index / 10)
        parked.image(1 + index / 10)
    assert set(parked.flat_depths()) == {None}
    assert "the newest is stamped 1005.000 s" in parked.faults[0]


@pytest.mark.parametrize("image_first", [False, True])
def test_after_the_clock_jumps_back_frames_get_the_new_depth(parked, image_first):
    for metres, seconds in enumerate((1, 2, 3, 1, 2), start=1):
        if image_first:
            parked.image(seconds)
        parked.depth(seconds, metres)
        if not image_first:
            parked.image(seconds)
    assert parked.flat_depths() == [1, 2, 3, 4, 5]


@given(order=st.permutations(["depth"] * 4 + ["image"] * 12))
def test_each_image_gets_the_nearest_depth_however_they_interleave(order):
    rig, counts = Rig(), {"depth": 0, "image": 0}
    rig.tf(None)
    for kind in order:
        if kind == "depth":
            rig.depth(1.01 + counts[kind] / 10, 1 + counts[kind])
        else:
            rig.image(1 + counts[kind] / 30)
        counts[kind] += 1
    assert rig.flat_depths() == [1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4]


def test_only_frames_that_pass_the_gate_pay_for_depth_and_only_when_it_is_used():
    rig = Rig(gate=True)
    rig.tf(None)
    for index in range(30):
        rig.depth(1 + index / 30, 2)
        rig.image(1 + index / 30)
    assert (rig.decodes, rig.counts.with_depth) == (0, 1)
    assert (rig.flat_depths(), rig.decodes) == ([2], 1)
    assert rig.intake.nbytes <= 3000


def test_depth_without_images_stays_within_the_queues_bytes(parked):
    parked.intake.most_bytes = 20_000
    for index in range(100):
        parked.depth(1 + index / 30)
    assert 0 < parked.intake.nbytes <= 10_000


@pytest.mark.parametrize(
    ("frame", "links", "x"),
    [
        ("left", [], 0.12),
        ("left", [("left", "right", 0.12)], 0.12),
        ("infra2", [("infra2", "infra1", -0.119)], 0),
        ("right_optical", [], 0),
        ("right_rig_first", [("right_rig_first", "second", 0.12)], 0.12),
    ],
)
def test_a_stereo_baseline_is_applied_once(frame, links, x):
    rig = Rig(Calibration(COLOUR, COLOUR, baseline=(0.12, 0, 0)), camera_frame=frame)
    rig.tf(None, link=("map", frame))
    for parent, child, offset in links:
        rig.tf(None, moved(offset), (parent, child))
    np.testing.assert_allclose(rig.only_frame().pose, moved(x), atol=1e-9)


@pytest.mark.parametrize("is_rectified", [False, True])
def test_only_a_rectified_image_is_turned_by_r(is_rectified):
    turned = moved(turn_deg=4)
    rotation = tuple(turned[:3, :3].T.ravel())
    rig = Rig(Calibration(COLOUR, COLOUR, rotation=rotation, is_rectified=is_rectified))
    expected = turned if is_rectified else np.eye(4)
    np.testing.assert_allclose(rig.only_frame().pose, expected, atol=1e-9)
    np.testing.assert_allclose(rig.intake.view.offset, expected, atol=1e-9)
