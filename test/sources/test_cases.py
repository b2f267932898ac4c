"""The shared field cases, each against its expected.json."""

import json
import re

import numpy as np
import pytest

from keepsake_ros.rotations import pose_matrix

BAGS = [
    *("body_frame_in_header", "db3_cut", "h264_compressed_image", "mcap_cut_in_first_chunk"),
    *("mocap_transform_topic", "mono16_ten_bits", "nv12", "realsense_viewer_bag"),
    *("rectified_topic", "right_camera_baseline", "robot_pose_topic_with_static_tf"),
]
FILES = [
    *("nanosecond_tum_rows", "video_cut_without_encoding", "video_tracked_late"),
    "video_with_longer_sound",
]
# With what else names each by itself.
DATA_SETS = {
    "arkit_logger": [".", "ARposes.txt", "Frames.m4v"],
    "colmap_text": [".", "sparse", "sparse/images.txt", "images"],
    "nerfstudio_json": [".", "transforms.json", "images"],
    "realestate10k": [".", "clip.txt", "images"],
    "scannet": [".", "scene", "scene/color", "scene/pose"],
    "seven_scenes": ["."],
    "stray_scanner": [".", "odometry.csv", "rgb.mp4"],
    "tartanair": [".", "pose_left.txt", "image_left"],
}
CASES = [*BAGS, *FILES, *DATA_SETS]


def test_no_case_is_left_out(shared):
    assert {path.parent.name for path in shared.glob("cases/*/expected.json")} == set(CASES)


@pytest.mark.parametrize(
    ("case", "alone"),
    [(case, alone) for case in CASES for alone in (None, *DATA_SETS.get(case, ()))],
)
def test_a_case_gives_its_expected_keyframes(every_frame, shared, monkeypatch, case, alone):
    monkeypatch.chdir(shared / "cases" / case)
    expected = json.loads((shared / "cases" / case / "expected.json").read_text())
    arguments = [alone] if alone else expected["arguments"]
    result = every_frame(*arguments)
    if case == "video_tracked_late":
        assert "tracking may have begun late" in result
        result = every_frame(*arguments, *re.search(r"--start \d+", result)[0].split())

    for keyframe, frame in zip(result["memory"], expected["frames"], strict=True):
        assert frame["stamp_ns"] in (keyframe.stamp_ns, None)
        pose = pose_matrix(frame["position"], frame["orientation"])
        # Frames between the tracked ones have interpolated poses.
        tolerance = 0.02 if case == "video_tracked_late" else 1e-6
        np.testing.assert_allclose(keyframe.pose, pose, atol=tolerance)
        if expected["intrinsics"]:
            assert keyframe.intrinsics[:4] == pytest.approx(expected["intrinsics"])
        if frame["rgb"]:
            pixel = keyframe.image[tuple(expected["pixel"])]
            np.testing.assert_allclose(pixel, frame["rgb"], atol=7)
        else:
            assert np.ptp(keyframe.image.numpy()) >= expected["least_contrast"]
