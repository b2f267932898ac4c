import subprocess

import cv2
import numpy as np
import pytest
from bags import FRAMES, MOUNT, PIXELS, START, STEP, Messages, assert_is_the_walk, body_pose
from PIL import Image
from support import KEEPSAKE

from keepsake_ros.rotations import quaternion_of

EUROC_HEADER = "#timestamp, " + ", ".join(
    [*(f"p_RS_R_{a} [m]" for a in "xyz"), *(f"q_RS_{a} []" for a in "wxyz")]
)


@pytest.fixture
def replay(keepsake):
    return lambda *arguments: keepsake("replay", *arguments, "--encoder", "none")


def seconds(index):
    return f"{(START + index * STEP) // 10**9}.{index * STEP % 10**9:09}"


def trajectory(folder, format, count=FRAMES, mount=MOUNT, extra=0):
    lines = [EUROC_HEADER] if format == "euroc" else []
    for index in range(count):
        pose = body_pose(index) @ mount
        x, y, z, w = quaternion_of(pose)
        rows = {
            "tum": [seconds(index), *pose[:3, 3], x, y, z, w],
            "kitti": [f"{value:e}" for value in pose[:3].ravel()],
            "euroc": [START + index * STEP, *pose[:3, 3], w, x, y, z, *[0] * extra],
        }
        lines.append(("," if format == "euroc" else " ").join(map(str, rows[format])))
    if format == "kitti":
        (folder / "times.txt").write_text("\n".join(map(seconds, range(count))))
    (folder / "poses.txt").write_text("\n".join(lines))
    return folder / "poses.txt"


def images(folder, name):
    folder.mkdir(parents=True)
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / f"{name(index)}.png")
    Image.fromarray(np.zeros((24, 32), np.uint16)).save(folder / "0.depth.png")
    (folder / "._0.png").write_bytes(b"a Mac was here")
    return folder


@pytest.mark.parametrize(
    ("format", "extra"), [("tum", 0), ("kitti", 0), ("euroc", 0), ("euroc", 9)]
)
def test_a_trajectory_alone_runs_without_an_encoder(keepsake, tmp_path, format, extra):
    path = trajectory(tmp_path, format, extra=extra)
    assert_is_the_walk(keepsake("replay", path, "--encoder", "/is/never/loaded"))


@pytest.mark.parametrize(
    ("name", "format", "poses", "options"),
    [
        (seconds, "tum", 20, []),
        (lambda index: (START + index * STEP) // 10**6, "tum", 20, []),
        (lambda index: 20240501120000 + index, "tum", FRAMES, []),
        (lambda index: START + index * STEP, "euroc", 20, []),
        (lambda index: f"frame {index}", "tum", FRAMES, []),
        (lambda index: f"{index:06}", "kitti", FRAMES, []),
        (lambda index: f"{index:06}", "tum", 20, ["--rate", 8]),
    ],
)
def test_an_image_folder_is_paired_by_stamp_row_or_rate(
    replay, tmp_path, name, format, poses, options
):
    folder, path = images(tmp_path / "images", name), trajectory(tmp_path, format, poses)
    assert_is_the_walk(replay(folder, "--trajectory", path, "--out", tmp_path, *options))
    np.testing.assert_array_equal(Image.open(tmp_path / "keyframes/10.png"), PIXELS[10])


def test_what_cannot_be_paired_is_refused(replay, tmp_path):
    folder = images(tmp_path / "images", str)
    assert "no poses: pass a file of them as --trajectory" in replay(folder)
    assert "12 images without stamps for 20 poses" in replay(
        folder, "--trajectory", trajectory(tmp_path, "tum", 20)
    )


def test_eight_columns_in_nanoseconds_without_a_header_are_ambiguous(replay, tmp_path):
    path = trajectory(tmp_path, "euroc")
    path.write_text(path.read_text().partition("\n")[2])
    assert "--trajectory-format euroc" in replay(path)
    assert_is_the_walk(replay(path, "--trajectory-format", "euroc"))


def test_euroc_mounts_the_camera_on_the_body(replay, tmp_path):
    folder = images(tmp_path / "cam0/data", lambda index: START + index * STEP)
    sensor = f"%YAML:1.0\nT_BS:\n  data: {MOUNT.ravel().tolist()}\nintrinsics: [40, 41, 16, 12]\n"
    (tmp_path / "cam0/sensor.yaml").write_text(sensor)
    assert_is_the_walk(
        replay(folder, "--trajectory", trajectory(tmp_path, "euroc", mount=np.eye(4)))
    )


@pytest.mark.parametrize("poses", [FRAMES, 20])
def test_a_video_is_paired_by_row_or_by_time(replay, tmp_path, poses):
    video = cv2.VideoWriter(
        str(tmp_path / "walk.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 8, (32, 24)
    )
    for index in range(FRAMES):
        video.write(np.full((24, 32, 3), (0, 20 * index, 250), np.uint8))
    video.release()
    path = (tmp_path / "walk.avi").rename(tmp_path / "walk: 100%d.avi")
    assert_is_the_walk(
        replay(path, "--trajectory", trajectory(tmp_path, "tum", poses), "--out", tmp_path)
    )
    assert np.asarray(Image.open(tmp_path / "keyframes/5.png"))[9, 9] == pytest.approx(
        [250, 100, 0], abs=6
    )


@pytest.mark.slow
def test_a_broken_video_gets_one_message(tmp_path):
    video = tmp_path / "walk.mp4"
    video.write_bytes(b"no video")
    command = [*KEEPSAKE, "replay", video, "--trajectory", trajectory(tmp_path, "tum")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == f"keepsake: {video} is not a video that can be decoded\n"


def test_a_bag_can_take_its_poses_from_a_file(replay, tmp_path):
    bag = Messages().images().write_mcap(tmp_path / "run.mcap")
    assert_is_the_walk(replay(bag, "--trajectory", trajectory(tmp_path, "tum")))


@pytest.mark.parametrize(("name", "frames"), [("memcam_test", 7601), ("tum_vi_room1", 16541)])
@pytest.mark.slow
def test_public_trajectories_replay(replay, shared, name, frames):
    result = replay(shared / f"data/trajectories/{name}.txt")
    assert (result["frames_read"], len(result["retained"])) == (frames, 32)
    assert result["dropped"].keys() == {"redundant", "rate_limited"}
