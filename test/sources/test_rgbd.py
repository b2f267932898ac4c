import numpy as np
import pytest
from bags import FRAMES, PIXELS, Messages, assert_is_the_walk, robot, with_depth_camera
from PIL import Image
from support import write_tum

METRES = [1 + index / 100 for index in range(FRAMES)]


@pytest.mark.parametrize(("ros1", "encoding"), [(False, "16UC1"), (True, "mono16")])
def test_a_bag_picks_up_its_depth_and_says_so(replay, tmp_path, ros1, encoding):
    bag = robot(ros1).depths(encoding=encoding).write_mcap(tmp_path / "run.mcap")
    result = replay(bag)
    assert result["depths"] == pytest.approx(METRES)
    assert result["frames_with_depth"] == FRAMES
    assert "depth from /cam/depth/image_raw" in result["notes"]
    assert replay(bag, "--no-depth")["depths"] == [None] * FRAMES
    assert replay(bag, "--depth-scale", 500)["depths"][0] == 2


def test_the_cameras_own_registered_depth_is_preferred(replay, tmp_path):
    messages = with_depth_camera(robot()).depths("/cam/aligned_depth/image_raw", base=2000)
    messages.depths("/rear/depth", base=3000).depths("/cam/depth/confidence", base=4000)
    bag = messages.write_mcap(tmp_path / "run.mcap")
    assert replay(bag)["depths"][0] == 2
    assert replay(bag, "--depth-topic", "/rear/depth")["depths"][0] == 3
    assert "has no depth topic /typo. Choose one of" in replay(bag, "--depth-topic", "/typo")


def test_a_tie_between_depth_topics_lists_them(replay, tmp_path):
    messages = robot().depths("/cam/depth_a").depths("/cam/depth_b")
    result = replay(messages.write_mcap(tmp_path / "run.mcap"))
    assert result["depths"] == [None] * FRAMES
    assert "--depth-topic /cam/depth_a  --depth-topic /cam/depth_b" in result["notes"]


@pytest.mark.parametrize("poses", ["tf", "camera", "imu"])
def test_unregistered_depth_is_placed_wherever_the_poses_come_from(replay, tmp_path, poses):
    messages = with_depth_camera(Messages().images().info().mount().mount("imu"))
    if poses == "tf":
        messages.tf()
    else:
        messages.poses("/vio", "optical" if poses == "camera" else "imu")
    result = replay(messages.write_mcap(tmp_path / "run.mcap"))
    assert_is_the_walk(result)
    assert result["depths"] == pytest.approx(np.subtract(METRES, 0.1), abs=1e-5)


def test_the_realsense_viewers_depth_is_registered_by_its_own_extrinsics(replay, tmp_path):
    colour, depth = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
    messages = Messages(ros1=True).poses("/pose")
    messages.images(f"{colour}/image/data", "0").info(f"{colour}/info/camera_info")
    messages.depths(f"{depth}/image/data", "0", "mono16")
    messages.info(f"{depth}/info/camera_info", (12, 12, 7.5, 5.5, 16, 12))
    for stream, z in ((colour, -0.1), (depth, 0)):
        reference = np.eye(4)
        reference[2, 3] = z
        messages.add(0, f"{stream}/tf/0", messages.placed("Transform", "Vector3", reference))
    result = replay(messages.write(tmp_path / "viewer.bag"))
    assert result["memory"][0].intrinsics.fy == 41
    assert result["depths"] == pytest.approx(np.subtract(METRES, 0.1), abs=1e-5)


def test_a_tum_folder_picks_up_depth_txt(replay, tmp_path):
    folder = write_tum(tmp_path / "run")
    (folder / "depth.txt").write_text((folder / "rgb.txt").read_text().replace("rgb/", "depth_"))
    for index in range(1, FRAMES):
        samples = np.full((6, 8), 5000 + 50 * index, np.uint16)
        Image.fromarray(samples).save(folder / f"depth_{index}.png")
    result = replay(folder)
    assert result["depths"] == [None, *map(pytest.approx, METRES[1:])]
    assert f"depth from {folder}, at 5000 units a metre" in result["notes"]
    assert "depth_0.png: No such file" in result["notes"]

    (folder / "depth.txt").write_text("")
    assert "has no rows of numbers. Pass --no-depth" in replay(folder)
    assert replay(folder, "--no-depth")["depths"] == [None] * FRAMES


@pytest.mark.slow
def test_a_real_walk_keeps_its_measured_depth(replay, shared):
    folder = shared / "data/hololens_000"
    for keyframe in replay(folder)["memory"]:
        number = round(keyframe.stamp_ns / 1e8) - 10000
        measured = np.asarray(Image.open(folder / f"depth/{number:05}.png")) / 5000
        np.testing.assert_allclose(keyframe.tensors["depth"].nan_to_num(), measured, rtol=1e-6)


def test_a_path_that_agrees_with_tf_changes_nothing(replay, tmp_path):
    def run(last_shift):
        messages = robot()
        for index in range(FRAMES):
            messages.path(index, last_shift if index == FRAMES - 1 else 0)
        bag = messages.write_mcap(tmp_path / "run.mcap")
        return replay(bag, "--path-topic", "/path", "--path-frame", "base")

    unchanged, corrected = run(0), run(0.5)
    assert_is_the_walk(unchanged)
    assert (unchanged["updates"], corrected["updates"]) == (3, 4)
    for before, after in zip(unchanged["memory"], corrected["memory"], strict=True):
        np.testing.assert_allclose(after.pose[:3, 3] - before.pose[:3, 3], (0.5, 0, 0), atol=1e-9)
        np.testing.assert_array_equal(after.image, PIXELS[after.id])
