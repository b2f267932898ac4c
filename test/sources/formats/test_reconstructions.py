"""COLMAP, nerfstudio, RealEstate10K and NumPy's arrays."""

import json
import math
import struct

import numpy as np
import pytest
from scenes import (
    COUNT,
    EPOCH,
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

from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.sources import SourceOptions, open_recording


def colmap(model, binary=False, name="{}.png", kept=range(COUNT), camera=("PINHOLE", 1, PINHOLE)):
    """As COLMAP does, it lists the images in no useful order."""
    kind, number, parameters = camera
    poses = {index: wxyz(np.linalg.inv(POSES[index])) for index in reversed(kept)}
    rows = [
        [index + 50, *pose[3:], *pose[:3], 7, name.format(index)] for index, pose in poses.items()
    ]
    if not binary:
        write_rows(model / "cameras.txt", [[7, kind, 32, 24, *parameters]], header="# Cameras")
        points = [[], [1.5, 2.5, -1], [1.5, 2.5, 3] * 4]
        write_rows(
            model / "images.txt", (each for row in rows for each in (row, points[row[0] % 3]))
        )
        return model
    model.mkdir(parents=True, exist_ok=True)
    layout = f"<QIiQQ{len(parameters)}d"
    (model / "cameras.bin").write_bytes(struct.pack(layout, 1, 7, number, 32, 24, *parameters))
    data = struct.pack("<Q", len(rows))
    for *numbers, image in rows:
        data += struct.pack("<I7dI", *numbers) + image.encode() + b"\0"
        data += struct.pack("<Qddq", 1, 1.5, 2.5, -1)
    (model / "images.bin").write_bytes(data)
    return model


def calibration_of(path):
    messages = open_recording(path, SourceOptions()).messages()
    return next(each for each in messages if isinstance(each, Calibration))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ["{}.png", "left/my photo {}.png"])
def test_colmap_pairs_the_registered_images_by_name(every_frame, tmp_path, binary, name):
    images = write_images(tmp_path / "images", name)
    model = colmap(tmp_path / "sparse/0", binary, name, without(0, 5))
    for arguments in ([tmp_path], [model], [images, "--trajectory", model.parent]):
        assert_is_the_scene(every_frame(*arguments), without(0, 5))


def test_smaller_copies_of_the_images_get_smaller_intrinsics(every_frame, tmp_path):
    images = write_images(tmp_path / "images_2", "{}.jpg", (16, 12))
    result = every_frame(images, "--trajectory", colmap(tmp_path / "sparse"))
    assert_is_the_scene(result, pinhole=np.divide(PINHOLE, 2))


def test_a_model_without_its_images_gives_its_poses_and_says_so(every_frame, tmp_path):
    result = every_frame(colmap(tmp_path / "a/b/c/sparse"))
    np.testing.assert_allclose([each.pose for each in result["memory"]], POSES, atol=1e-9)
    assert "are missing, so only the poses are used" in result["notes"]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("camera", "fy", "model", "distortion"),
    [
        (("SIMPLE_PINHOLE", 0, (40, 16, 12)), 40, "", ()),
        (("SIMPLE_RADIAL", 2, (40, 16, 12, 0.1)), 40, "plumb_bob", (0.1,)),
        (("OPENCV", 4, (40, 41, 16, 12, 1, 2, 3, 4)), 41, "plumb_bob", (1, 2, 3, 4)),
        (("RADIAL_FISHEYE", 9, (40, 16, 12, 1, 2)), 40, "equidistant", (1, 2)),
    ],
)
def test_colmaps_camera_models(tmp_path, binary, camera, fy, model, distortion):
    write_images(tmp_path / "images", count=1)
    found = calibration_of(colmap(tmp_path, binary, camera=camera))
    assert found.raw == (40, fy, 16, 12, 32, 24)
    assert (found.distortion_model, found.distortion) == (model, distortion)


def test_a_damaged_model_is_refused_with_the_cause(replay, tmp_path):
    images = colmap(tmp_path / "binary", binary=True) / "images.bin"
    images.write_bytes(images.read_bytes()[:150])
    assert "images.bin is cut short" in replay(images)
    assert "have the parameters fx fy cx cy" in replay(colmap(tmp_path, camera=("PINHOLE", 1, [9])))
    write_rows(tmp_path / "cameras.txt", [[1, "PINHOLE", 32, 24, *PINHOLE]])
    assert "lacks camera 7, of 0.png" in replay(tmp_path)


def transforms(folder, scene, frame):
    frames = [{"transform_matrix": (POSES[i] @ OPENGL).tolist()} | frame(i) for i in range(COUNT)]
    (folder / "transforms.json").write_text(json.dumps(scene | {"frames": frames[::-1]}))
    return folder / "transforms.json"


def test_nerfstudio_with_depth_a_lost_pose_and_a_frames_own_camera(every_frame, tmp_path):
    def frame(index):
        own = {"fl_x": 40 + index, "depth_file_path": f"depths/{index}.png"}
        lost = {"transform_matrix": [[math.nan] * 4] * 4} if index == 1 else {}
        return {"file_path": f"images\\{index}.png"} | own | lost

    write_images(tmp_path / "images")
    write_depths(tmp_path / "depths")
    transforms(tmp_path, {"fl_x": 9, "fl_y": 41, "cx": 15.5, "cy": 11.5, "w": 32, "h": 24}, frame)
    result = every_frame(tmp_path)
    assert_is_the_scene(result, without(1), None, has_depth=True)
    assert [each.intrinsics.fx - 40 for each in result["memory"]] == without(1)


def test_blenders_scenes_give_an_angle_and_no_suffix(every_frame, tmp_path):
    write_images(tmp_path / "train", "r_{}.png")
    scene = {"camera_angle_x": 2 * math.atan(16 / 40)}
    path = transforms(tmp_path, scene, lambda index: {"file_path": f"./train/r_{index}"})
    assert_is_the_scene(every_frame(path), pinhole=(40, 40, 16, 12))


@pytest.mark.parametrize(
    ("model", "expected"),
    [("OPENCV", ("plumb_bob", (1, 2, 5, 6, 3))), ("OPENCV_FISHEYE", ("equidistant", (1, 2, 3, 4)))],
)
def test_nerfstudios_distortion(tmp_path, model, expected):
    write_images(tmp_path, count=1)
    scene = {
        "camera_model": model,
        "fl_x": 40,
        "k1": 1,
        "k2": 2,
        "k3": 3,
        "k4": 4,
        "p1": 5,
        "p2": 6,
    }
    found = calibration_of(transforms(tmp_path, scene, lambda i: {"file_path": f"{i}.png"}))
    assert (found.distortion_model, found.distortion) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "lacks 'frames'"),
        ('{"frames": []}', "has no poses"),
        ("[1", "line 1"),
        ("7", "not a"),
    ],
)
def test_other_json_is_refused(replay, tmp_path, text, message):
    (tmp_path / "transforms.json").write_text(text)
    assert message in replay(tmp_path)


def clip(folder):
    shares = np.divide(PINHOLE, (32, 24, 32, 24))
    rows = [
        [100_000 * (i + 3), *shares, 0, 0, *np.linalg.inv(POSES[i])[:3].ravel()] for i in range(9)
    ]
    rows[4][1:] = [math.nan] * 18
    return write_rows(folder / "0a1b.txt", rows, header="https://video.example/watch?v=a-Z")


def test_realestate10k_with_the_frames_of_its_own_loader(every_frame, tmp_path):
    for index in without(6):
        save(tmp_path / f"a-Z/a-Z_{100_000 * (index + 3)}.jpg", pixels(index))
    kept = [0, 1, 2, 3, 5, 7, 8]
    assert_is_the_scene(every_frame(clip(tmp_path)), kept)
    assert_is_the_scene(every_frame(tmp_path / "a-Z", "--trajectory", clip(tmp_path / "far")), kept)


def test_realestate10k_is_on_its_videos_clock(every_frame, tmp_path):
    write_video(tmp_path / "0a1b.mp4", range(-3, 11), first=3)
    assert_is_the_scene(every_frame(clip(tmp_path)), [0, 1, 2, 3, 5, 6, 7, 8])


def llff(pose):
    right, down, forward, position = pose[:3].T
    return [*np.stack([down, right, -forward, position, (48, 64, 80)], axis=1).ravel(), 1, 9]


@pytest.mark.parametrize(
    ("name", "poses"),
    [
        ("poses.npy", POSES.astype(np.float32)),
        ("c2w.npy", POSES[:, :3]),
        ("w2c.npy", np.linalg.inv(POSES).reshape(-1, 16)),
        ("poses.npy", [[EPOCH + index / 4, *xyzw(pose)] for index, pose in enumerate(POSES)]),
    ],
)
def test_an_array_of_poses_with_what_lies_beside_it(every_frame, tmp_path, name, poses):
    write_images(tmp_path / "images")
    write_depths(tmp_path / "depth", "{}.npy")
    save(tmp_path / "intrinsics.npy", K)
    save(tmp_path / name, poses)
    assert_is_the_scene(every_frame(tmp_path), has_depth=True)


def test_llffs_poses_and_bounds(every_frame, tmp_path):
    write_images(tmp_path / "images")
    path = save(tmp_path / "poses_bounds.npy", list(map(llff, POSES)))
    assert_is_the_scene(every_frame(path), pinhole=(40, 40, 16, 12))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((5, 3)), "has the shape (5, 3)"),
        (np.array([{"pose": 1}]), "is not an array of numbers"),
        (POSES.transpose(0, 2, 1), "row 0: pose 0 should end in 0 0 0 1"),
        (np.zeros((0, 4, 4)), "poses.npy"),
    ],
)
def test_other_arrays_are_refused(replay, tmp_path, array, message):
    assert message in replay(save(tmp_path / "poses.npy", array))
