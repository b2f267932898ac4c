"""7-Scenes, ScanNet, TartanAir, Stray Scanner and ARKit's logger."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from scenes import (
    COUNT,
    EPOCH,
    METRES,
    OPENGL,
    PINHOLE,
    POSES,
    K,
    assert_is_the_scene,
    pixels,
    save,
    without,
    write_depths,
    write_images,
    write_rows,
    write_video,
    wxyz,
    xyzw,
)

K4 = np.eye(4)
K4[:3, :3] = K
LOST = np.full((4, 4), -np.inf)
# Columns: forward, right and down, in optical axes.
FRD = np.array([[0.0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
STRAY_HEADER = "timestamp, frame, x, y, z, qx, qy, qz, qw"


def seven_scenes(folder, size=(32, 24), count=COUNT):
    write_images(folder, "frame-{:06}.color.png", size, count)
    write_depths(folder, "frame-{:06}.depth.png", size, count)
    for index in range(count):
        save(folder / f"frame-{index:06}.pose.txt", POSES[index])
    return folder


def test_seven_scenes_with_its_scenes_intrinsics_at_the_defaults(replay, tmp_path):
    folder = seven_scenes(tmp_path / "seq-01")
    save(tmp_path / "camera-intrinsics.txt", K)
    save(folder / "frame-000004.pose.txt", LOST)
    result = replay(folder)
    assert_is_the_scene(result, without(4), has_depth=True)
    assert result["dropped"] == {"bad_pose": 1}
    seven_scenes(tmp_path / "seq-02", count=1)
    assert f"Name one: {folder} {tmp_path / 'seq-02'}" in replay(tmp_path)


def test_the_kinects_narrower_depth_covers_the_middle_of_the_colour(replay, tmp_path):
    result = replay(seven_scenes(tmp_path, (640, 480), count=1))
    assert_is_the_scene(result, [0], (525, 525, 320, 240), has_depth=True)
    known = result["memory"][0].tensors["depth"].isfinite().float().mean()
    assert known == pytest.approx((525 / 585) ** 2, abs=0.01)


def scannet(folder):
    write_images(folder / "color", "{}.jpg")
    write_depths(folder / "depth", size=(16, 12))
    for index, pose in enumerate(POSES):
        save(folder / f"pose/{index}.txt", LOST if index == 3 else pose)
    save(folder / "intrinsic/intrinsic_color.txt", K4)
    save(folder / "intrinsic/intrinsic_depth.txt", np.diag([0.5, 0.5, 1, 1]) @ K4)
    return folder


def test_scannet_is_paired_by_name_when_files_are_missing(every_frame, tmp_path):
    scene = scannet(tmp_path)
    (scene / "pose/7.txt").unlink()
    (scene / "color/10.jpg").unlink()
    for arguments in ([scene], [scene / "color", "--trajectory", scene / "pose"]):
        assert_is_the_scene(every_frame(*arguments), without(3, 7, 10), has_depth=True)


def test_scannets_intrinsics_follow_a_resized_export(every_frame, tmp_path):
    save(scannet(tmp_path) / "intrinsic/intrinsic_color.txt", np.diag([40.5, 968 / 24, 1, 1]) @ K4)
    assert_is_the_scene(every_frame(tmp_path), without(3), has_depth=True)


def test_a_data_set_keeps_its_intrinsics_and_depth_under_other_poses(every_frame, tmp_path):
    rows = ([EPOCH + index, *xyzw(pose)] for index, pose in enumerate(POSES))
    poses = write_rows(tmp_path / "slam.txt", rows)
    result = every_frame(scannet(tmp_path / "scene"), "--trajectory", poses)
    assert_is_the_scene(result, has_depth=True)
    assert result["memory"][1].stamp_ns == (EPOCH + 1) * 10**9


def test_frames_numbered_from_one_are_not_shifted_against_their_poses(every_frame, tmp_path):
    for index in range(COUNT):
        save(tmp_path / f"frames/{index + 1}.png", pixels(index))
    result = every_frame(tmp_path / "frames", "--trajectory", scannet(tmp_path / "s") / "pose")
    assert_is_the_scene(result, without(3), has_depth=True)


def test_a_sens_file_is_read_up_to_a_cut(every_frame, tmp_path):
    def floats(matrix):
        return matrix.astype("<f4").tobytes()

    data = struct.pack("<IQ", 4, 6) + b"sensor" + (floats(K4) + floats(np.eye(4))) * 2
    data += struct.pack("<2i4IfQ", 2, 1, 32, 24, 32, 24, 1000, COUNT)
    for index, pose in enumerate(POSES):
        jpeg = io.BytesIO()
        Image.fromarray(pixels(index)).save(jpeg, "JPEG")
        depth = zlib.compress(np.full((24, 32), 1000 * METRES[index], "<u2").tobytes())
        data += floats(LOST if index == 3 else pose)
        data += struct.pack("<4Q", 0, 0, jpeg.tell(), len(depth)) + jpeg.getvalue() + depth
    path = tmp_path / "scene0000_00.sens"
    path.write_bytes(data)
    assert_is_the_scene(every_frame(tmp_path), without(3), has_depth=True)
    path.write_bytes(data[:-9])
    result = every_frame(path)
    assert_is_the_scene(result, without(3, 11), has_depth=True)
    assert "ends after 11 of its 12 frames" in result["notes"]
    path.write_bytes(data[:99])
    assert "ends inside its header" in every_frame(path)


@pytest.mark.parametrize("side", ["left", "lcam_front"])
def test_tartanair_in_both_versions(every_frame, tmp_path, side):
    rows = [xyzw(pose @ FRD) for pose in POSES]
    rows[2] = [np.nan] * 7
    write_rows(tmp_path / f"pose_{side}.txt", rows)
    write_images(tmp_path / f"image_{side}", f"{{:06}}_{side}.png")
    (tmp_path / f"depth_{side}").mkdir()
    for index in range(COUNT):
        depth = np.full((24, 32), METRES[index], "<f4")
        depth[:16] = 10_000
        name = tmp_path / f"depth_{side}/{index:06}_{side}_depth"
        if side == "left":
            np.save(name, depth)
        else:
            cv2.imwrite(f"{name}.png", depth[..., None].view(np.uint8))
    assert_is_the_scene(every_frame(tmp_path), without(2), (16, 16, 16, 12), has_depth=True)


def test_seven_columns_under_another_name_need_their_format(every_frame, tmp_path):
    poses = write_rows(tmp_path / "poses.txt", (xyzw(pose @ FRD) for pose in POSES))
    arguments = write_images(tmp_path / "images"), "--trajectory", poses
    assert "pass --trajectory-format tartanair" in every_frame(*arguments)
    assert_is_the_scene(every_frame(*arguments, "--trajectory-format", "tartanair"), pinhole=None)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stray_scanner_in_each_version(every_frame, tmp_path, version):
    write_video(tmp_path / "rgb.mp4", rate=60)
    save(tmp_path / "camera_matrix.csv", K)
    write_depths(tmp_path / "depth", "{:06}.npy" if version == 1 else "{:06}.png", (16, 12))
    rows = [[500 + index / 5, f"{index:06}", *xyzw(pose)] for index, pose in enumerate(POSES)]
    header = STRAY_HEADER
    if version == 1:
        rows, header = [row[2:] for row in rows], "x, y, z, qx, qy, qz, qw"
    if version == 3:
        header += ", fx, fy, cx, cy, distortion_center_x, distortion_center_y"
        rows = [[*row, 40 + index, *PINHOLE[1:], "", ""] for index, row in enumerate(rows)]
    write_rows(tmp_path / "odometry.csv", rows, ", ", header)
    confidence = np.full((12, 16), 2, np.uint8)
    confidence[:3] = 0
    save(tmp_path / "confidence/000001.png", confidence)

    result = every_frame(tmp_path)
    assert_is_the_scene(result, pinhole=None if version == 3 else PINHOLE, has_depth=True)
    np.testing.assert_array_equal(result["memory"][1].tensors["depth"].isnan(), confidence == 0)
    if version == 3:
        assert [each.intrinsics.fx for each in result["memory"]] == list(range(40, 40 + COUNT))


def test_arkits_frames_have_their_own_stamps_and_intrinsics(every_frame, tmp_path):
    kept = range(2, COUNT)
    write_video(tmp_path / "Frames.m4v", kept)
    write_rows(tmp_path / "Frames.txt", ([EPOCH + i / 4, i, *PINHOLE] for i in kept), ",")
    rows = ([EPOCH + index / 4, *wxyz(pose @ OPENGL)] for index, pose in enumerate(POSES))
    poses = write_rows(tmp_path / "ARposes.txt", rows, ",")
    assert_is_the_scene(every_frame(tmp_path), kept)
    renamed = poses.rename(tmp_path / "log.csv")
    options = "--trajectory", renamed, "--trajectory-format", "arkit"
    assert_is_the_scene(every_frame(tmp_path / "Frames.m4v", *options), kept)
