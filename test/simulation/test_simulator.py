import numpy as np
import pytest
from support import camera

from keepsake_ros import InputError
from keepsake_ros.geometry.poses import angle_between
from keepsake_ros.measures.quality import psnr
from keepsake_ros.measures.revisits import Alignment
from keepsake_ros.rotations import placement_of
from keepsake_ros.simulation.exam import Exam
from keepsake_ros.simulation.films import RevisitFigure
from keepsake_ros.simulation.paths import camera_path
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
    with pytest.raises(InputError, match="path should be walk-and-return, patrol, wander"):
        camera_path(settings(path="round-trip"))
    with pytest.raises(InputError, match="should have two frames"):
        camera_path(settings(path=write_path(tmp_path / "one.txt", [camera()], 30)))
    with pytest.raises(InputError, match="last at most 7200 s"):
        camera_path(settings(path=write_path(tmp_path / "long.txt", [camera()] * 2, 1e-6)))


@pytest.mark.slow
def test_a_seed_gives_the_same_frames_and_another_seed_others():
    with Simulator(settings(seed=1)) as first, Simulator(settings(seed=2)) as other:
        with Simulator(settings(seed=1)) as same:
            np.testing.assert_array_equal(first.view(9).image, same.view(9).image)
        assert psnr(first.view(9).image, other.view(9).image) < 15


@pytest.mark.parametrize(
    ("path", "least"), [("walk-and-return", 70), ("patrol", 70), ("wander", 10)]
)
@pytest.mark.slow
def test_a_walk_crosses_rooms_clear_of_the_walls_and_comes_back(path, least):
    with Simulator(
        settings(path=path, seed=3, every=4, width=48, height=32), cache_mb=20
    ) as simulator:
        frames = range(0, len(simulator.poses), 5)
        assert len(np.unique(simulator.poses[:, :2, 3] // 5, axis=0)) >= 3
        assert min(simulator.view(frame).depth.min() for frame in frames) > 0.2
        revisits = Exam(simulator).revisits
    assert len(revisits) >= least
    assert min(again - first for first, again in revisits) >= 5 * 30 / 4


@pytest.mark.parametrize("path", ["round-trip-360", "walk-and-return"])
@pytest.mark.slow
def test_the_figure_shows_another_place_between_the_two_visits(path):
    with Simulator(settings(path=path, every=8, width=48, height=32)) as simulator:
        first, between, again = RevisitFigure(Exam(simulator)).frames.values()
        assert first < between < again
        assert psnr(simulator.view(first).image, simulator.view(again).image) > 50
        for other in (0, first):
            assert psnr(simulator.view(between).image, simulator.view(other).image) < 16


def test_every_nth_frame_is_the_same_frame_of_the_same_building():
    with Simulator(settings(every=4)) as sparse, Simulator(settings()) as dense:
        np.testing.assert_array_equal(sparse.stamps, dense.stamps[::4])
        np.testing.assert_array_equal(sparse.view(50).image, dense.view(200).image)
    with pytest.raises(InputError, match="every should divide the path's 1216 steps"):
        Simulator(settings(every=3))


@pytest.mark.parametrize(("extent", "up_axis"), [(1, "z"), (1, "y"), (60, "z")])
def test_image_depth_intrinsics_and_pose_agree(tmp_path, extent, up_axis):
    turn = np.eye(4)[[1, 2, 0, 3]] if up_axis == "y" else np.eye(4)
    poses = [turn @ camera(5e5 + x, yaw=25 * x, pitch=5 * x) for x in np.linspace(0, 1, 11)]
    poses.append(turn @ camera(5e5 + extent))
    file = write_path(tmp_path / "path.txt", poses, 30)
    with Simulator(settings(path=file, up_axis=up_axis)) as simulator:
        first, last = (simulator.view(frame) for frame in (0, 4))
    poses = simulator.poses[[0, 4]]
    alignment = Alignment.between(*poses, simulator.camera, first.depth, last.depth)
    image, seen = alignment.apply(first.image), alignment.mask
    assert 0.4 < seen.mean() < 0.98
    assert psnr(image, last.image, seen) > psnr(first.image, last.image) + 8
