import numpy as np
import pytest
from support import camera

from keepsake_ros import InputError
from keepsake_ros.generation.warp import Source, Surface
from keepsake_ros.geometry.poses import angle_between
from keepsake_ros.rotations import placement_of
from keepsake_ros.simulation.paths import camera_path
from keepsake_ros.simulation.quality import psnr
from keepsake_ros.simulation.revisits import revisits
from keepsake_ros.simulation.settings import SimulatorSettings
from keepsake_ros.simulation.simulator import Simulator


def settings(**values):
    return SimulatorSettings.parse({"width": 160, "height": 88} | values)


def write_path(file, poses, rate):
    rows = ([index / rate, *sum(placement_of(pose), ())] for index, pose in enumerate(poses))
    file.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    return file


@pytest.mark.parametrize(("degrees", "frames"), [(90, 153), (360, 609)])
def test_a_round_trip_turns_in_equal_steps_and_retraces_them(degrees, frames):
    poses = camera_path(settings(path=f"round-trip-{degrees}"))
    assert len(poses) == frames
    np.testing.assert_array_equal(poses, poses[::-1])
    steps = list(map(angle_between, poses[:-1], poses[1:]))
    np.testing.assert_allclose(np.degrees(steps), degrees / (frames // 2))


def test_180_seconds_of_memcams_path_are_its_first_5397_poses(shared):
    file = shared / "data/trajectories/memcam_test.txt"
    poses = camera_path(settings(path=file, seconds=180))
    np.testing.assert_allclose(poses[:, :3, 3], np.loadtxt(file)[:5397, 1:4], atol=1e-4)


def test_a_file_is_resampled_to_30_hz(tmp_path):
    file = write_path(
        tmp_path / "slow.txt", [camera(x=step, yaw=30 * step) for step in range(3)], 10
    )
    np.testing.assert_allclose(
        camera_path(settings(path=file))[4], camera(4 / 3, yaw=40), atol=1e-6
    )


def test_bad_paths_name_their_fault(tmp_path):
    with pytest.raises(InputError, match="path should be round-trip-90, round-trip-360, wander"):
        camera_path(settings(path="round-trip"))
    with pytest.raises(InputError, match="should have two frames"):
        camera_path(settings(path=write_path(tmp_path / "one.txt", [camera()], 30)))
    with pytest.raises(InputError, match="last at most 7200 s"):
        camera_path(settings(path=write_path(tmp_path / "long.txt", [camera()] * 2, 1e-6)))


def test_a_seed_gives_the_same_frames_and_another_seed_others():
    with Simulator(settings(seed=1)) as first, Simulator(settings(seed=2)) as other:
        with Simulator(settings(seed=1)) as same:
            np.testing.assert_array_equal(first.view(9).image, same.view(9).image)
        assert psnr(first.view(9).image, other.view(9).image) < 15


def test_a_wander_crosses_rooms_clear_of_the_walls_and_comes_back():
    with Simulator(settings(path="wander", seed=3, width=64, height=36)) as simulator:
        assert len(np.unique(simulator.poses[:, :2, 3] // 5, axis=0)) >= 3
        assert min(simulator.view(frame).depth.min() for frame in range(0, 1749, 10)) > 0.2
        assert revisits(simulator)


@pytest.mark.parametrize(("extent", "up_axis"), [(1, "z"), (1, "y"), (60, "z")])
def test_image_depth_intrinsics_and_pose_agree(tmp_path, extent, up_axis):
    turn = np.eye(4)[[1, 2, 0, 3]] if up_axis == "y" else np.eye(4)
    poses = [turn @ camera(5e5 + x, yaw=25 * x, pitch=5 * x) for x in np.linspace(0, 1, 11)]
    poses.append(turn @ camera(5e5 + extent))
    file = write_path(tmp_path / "path.txt", poses, 30)
    with Simulator(settings(path=file, up_axis=up_axis)) as simulator:
        first, last = (simulator.view(frame) for frame in (0, 4))
    surface = Surface(simulator.poses[4], simulator.camera, last.depth)
    image, seen = surface.painted_from(Source(simulator.poses[0], simulator.camera, *first))
    assert 0.4 < seen.mean() < 0.95
    assert psnr(image, last.image, seen) > psnr(first.image, last.image) + 8
