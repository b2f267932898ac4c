"""EuRoC and VINS, whose poses are not the camera's."""

import numpy as np
import pytest
from scenes import EPOCH, PINHOLE, POSES, assert_is_the_scene, pixels, save, write_rows, wxyz, xyzw
from support import camera

MOUNT = camera(0.1, 0.2, 0.3, yaw=20)
MARKER = camera(0.07, -0.02, -0.12, yaw=70, pitch=30)
BODY = POSES @ np.linalg.inv(MOUNT)
STAMPS = [EPOCH * 10**9 + index * 125_000_000 for index in range(len(POSES))]
HEADER = (
    "#timestamp [ns],p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []"
)


def stamped_images(folder):
    for index, stamp in enumerate(STAMPS):
        save(folder / f"{stamp}.png", pixels(index))
    return folder


def sensor(folder, pose, rest=""):
    (folder / "sensor.yaml").write_text(f"T_BS:\n  data: {pose.ravel().tolist()}\n{rest}")


def rows(poses, *rest, order=wxyz):
    return [[stamp, *order(pose), *rest] for stamp, pose in zip(STAMPS, poses, strict=True)]


@pytest.fixture
def euroc(tmp_path):
    stamped_images(tmp_path / "mav0/cam0/data")
    sensor(tmp_path / "mav0/cam0", MOUNT, f"intrinsics: {list(PINHOLE)}")
    return tmp_path


def test_eurocs_folder_alone(every_frame, euroc):
    assert "has images but no poses" in every_frame(euroc)
    truth = euroc / "mav0/state_groundtruth_estimate0"
    write_rows(truth / "data.csv", rows(BODY, *[0] * 9), ",", HEADER)
    sensor(truth, np.eye(4))
    assert_is_the_scene(every_frame(euroc))


def test_vicon_tracks_a_marker_on_the_body(every_frame, euroc):
    vicon = write_rows(euroc / "mav0/vicon0/data.csv", rows(BODY @ MARKER), ",", HEADER)
    arguments = euroc / "mav0/cam0/data", "--trajectory", vicon
    assert "tracks a marker, whose place on the body needs" in every_frame(*arguments)
    sensor(vicon.parent, MARKER)
    assert_is_the_scene(every_frame(*arguments))


@pytest.mark.parametrize(("poses", "options"), [(POSES, []), (BODY, ["--pose-frame", "body"])])
def test_orb_slams_rows_track_the_camera_or_the_body(every_frame, euroc, poses, options):
    written = [[f"{stamp}.000000", *rest] for stamp, *rest in rows(poses, order=xyzw)]
    path = write_rows(euroc / "CameraTrajectory.txt", written)
    assert_is_the_scene(every_frame(euroc, "--trajectory", path, *options))


@pytest.mark.parametrize(("name", "velocity"), [("run.csv", [1, 2, 3]), ("vio_loop.csv", [])])
def test_vins_on_euroc_takes_its_mounting(every_frame, euroc, name, velocity):
    path = write_rows(euroc / name, rows(BODY, *velocity, ""), ",")
    assert_is_the_scene(every_frame(euroc / "mav0", "--trajectory", path))


def matrix(name, values):
    shape = f"  rows: {values.shape[0]}\n  cols: {values.shape[1]}\n  dt: d"
    return f"{name}: !!opencv-matrix\n{shape}\n  data: {values.ravel().tolist()}\n"


@pytest.mark.parametrize("system", ["mono", "fusion"])
def test_vins_takes_the_configuration_beside_it(every_frame, tmp_path, system):
    lens = "model_type: PINHOLE\nimage_width: 32\nimage_height: 24\nprojection_parameters:\n"
    lens += "  fx: 40\n  fy: 41\n  cx: 15.5\n  cy: 11.5\n"
    config = matrix("extrinsicRotation", MOUNT[:3, :3])
    config += matrix("extrinsicTranslation", MOUNT[:3, 3:]) + lens
    if system == "fusion":
        config = matrix("body_T_cam0", MOUNT) + 'cam0_calib: "left.yaml"\n'
        (tmp_path / "left.yaml").write_text(f"%YAML:1.0\n---\n{lens}")
    path = write_rows(tmp_path / "vio.csv", rows(BODY, 0, 0, 0, ""), ",")
    arguments = stamped_images(tmp_path / "images"), "--trajectory", path
    assert "nothing says where the camera is mounted" in every_frame(*arguments)["notes"]
    (tmp_path / "config.yaml").write_text(f"%YAML:1.0\n\n{config}")
    assert_is_the_scene(every_frame(*arguments))
    (tmp_path / "config.yaml").write_text("%YAML:1.0\nbody_T_cam0: [")
    assert "is not a VINS configuration" in every_frame(*arguments)


def test_vins_stamps_that_were_cut_to_seconds_are_refused(replay, tmp_path):
    written = [[stamp // 10**9, *rest] for stamp, *rest in rows(BODY, 0, 0, 0)]
    assert "whole seconds" in replay(write_rows(tmp_path / "vio.csv", written, ","))
