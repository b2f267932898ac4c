import json

import numpy as np
import pytest
from PIL import Image
from support import camera
from textured_room import FROM_OPTICAL, LENS, RATE, pictures, stroll, view, write_walk

from keepsake_ros import InputError, Intrinsics, Settings
from keepsake_ros.evaluation.replay import replay
from keepsake_ros.rotations import placement_of, pose_matrix
from keepsake_ros.sources import SourceOptions, open_recording

WALK = stroll()
PICTURES = pictures(WALK)
FLAT = [np.full_like(each, 90) for each in PICTURES]
COUNT = len(WALK)


def read(path, settings=None, **options):
    """The frames, and the notes as one text."""
    frames = []
    recording = open_recording(path, SourceOptions(**{"intrinsics": LENS} | options))
    notes = replay(recording, Settings(**{"gate": False} | (settings or {})), frames.extend).notes
    return frames, "\n".join(notes)


def assert_poses(frames, poses):
    np.testing.assert_allclose([frame.pose for frame in frames], poses, atol=1e-6)


def written(poses, axes="optical", inverted=False):
    poses = np.array(poses) @ FROM_OPTICAL[axes]
    return np.linalg.inv(poses) if inverted else poses


@pytest.mark.parametrize(
    ("axes", "w_first", "inverted", "option"),
    [
        ("opengl", False, False, "--camera-axes opengl"),
        ("body", False, False, "--camera-axes body"),
        ("frd", False, False, "--camera-axes frd"),
        ("optical", True, False, "--quaternion-order wxyz"),
        ("optical", False, True, "--pose-direction world-to-camera"),
        (
            "opengl",
            True,
            True,
            "--camera-axes opengl --quaternion-order wxyz --pose-direction world-to-camera",
        ),
    ],
)
def test_the_images_show_a_files_convention_for_every_frame(
    tmp_path, keepsake, axes, w_first, inverted, option
):
    poses = written(WALK, axes, inverted)
    frames, notes = read(write_walk(tmp_path, poses, PICTURES, w_first))
    assert_poses(frames, WALK)
    assert notes.endswith(f"under {option}")

    # The option that it names gives the same without the images' help.
    write_walk(tmp_path, poses, FLAT, w_first)
    everything = "--encoder", "none", "--no-gate", "--policy", "unbounded"
    result = keepsake("replay", tmp_path, *option.split(), *everything)
    found = [pose_matrix(each["position"], each["orientation"]) for each in result["retained"]]
    np.testing.assert_allclose(found, WALK, atol=1e-5)


def test_right_poses_are_confirmed_in_silence(tmp_path):
    frames, notes = read(write_walk(tmp_path, WALK, PICTURES))
    assert_poses(frames, WALK)
    assert notes == ""


@pytest.mark.parametrize(
    ("poses", "settings", "options"),
    [
        (written(WALK, "opengl"), {"camera_axes": "optical"}, {}),
        (written(WALK, inverted=True), {}, {"pose_direction": "camera-to-world"}),
    ],
)
def test_an_explicit_option_wins_over_the_images(tmp_path, poses, settings, options):
    frames, notes = read(write_walk(tmp_path, poses, PICTURES), settings, **options)
    assert_poses(frames, poses)
    assert "is kept, but the images contradict it" in notes


def test_poses_on_another_clock_are_said_to_disagree(tmp_path):
    late = stroll(COUNT + 9)[9:]
    frames, notes = read(write_walk(tmp_path, late, PICTURES))
    assert_poses(frames, late)
    assert "the poses and the images disagree" in notes
    assert "clocks" in notes


def blank_walls():
    noise = np.random.default_rng(0).normal(120, 4, np.shape(PICTURES))
    return WALK, list(noise.astype(np.uint8))


def moving_scene(poses, across, down):
    """All that the camera sees slides past, whatever it does."""
    return poses, [np.roll(PICTURES[0], (down * i, across * i), (0, 1)) for i in range(COUNT)]


def passing_lorry():
    images = [each.copy() for each in PICTURES]
    for index, image in enumerate(images):
        image[:, :100] = np.roll(PICTURES[0], -9 * index, axis=1)[:, :100]
    return WALK, images


def filmed(poses):
    return poses, pictures(poses)


TURNING = [camera(yaw=5 * step) for step in range(COUNT)]
STRAIGHT = [camera(x=0.12 * step - 2) for step in range(COUNT)]
SIDEWAYS = [camera(x=2, y=0.12 * step - 2) for step in range(COUNT)]
SCENES = {
    "blank walls": blank_walls,
    "pure rotation": lambda: filmed(TURNING),
    "straight travel": lambda: filmed(STRAIGHT),
    "sideways travel": lambda: filmed(SIDEWAYS),
    "a scene that recedes": lambda: (STRAIGHT, pictures(STRAIGHT[::-1])),
    "a scene that slides past": lambda: moving_scene(STRAIGHT, 4, 0),
    "a scene that slides against the turn": lambda: moving_scene(TURNING, -11, 0),
    "a scene that falls during a turn": lambda: moving_scene(TURNING, 0, 11),
    "a passing lorry": passing_lorry,
}


@pytest.mark.parametrize("intrinsics", [LENS, None])
@pytest.mark.parametrize("scene", SCENES)
def test_right_poses_are_never_changed(tmp_path, scene, intrinsics):
    poses, images = SCENES[scene]()
    frames, notes = read(write_walk(tmp_path, poses, images), intrinsics=intrinsics)
    assert_poses(frames, poses)
    if "scene" not in scene and "lorry" not in scene:
        assert "disagree" not in notes
        assert "another convention" not in notes
    # Nor is a focal length made up.
    assert frames[0].intrinsics.fx in (0, pytest.approx(LENS.fx, rel=0.05))


@pytest.mark.parametrize(
    "wrong", [Intrinsics(65, 65, 79.5, 59.5), Intrinsics(520, 520, 319.5, 239.5)]
)
def test_wrong_intrinsics_change_no_pose_and_are_kept_with_a_note(tmp_path, wrong):
    frames, notes = read(write_walk(tmp_path, WALK, PICTURES), intrinsics=wrong)
    assert_poses(frames, WALK)
    assert frames[0].intrinsics == wrong
    assert "intrinsics are kept, but look wrong: the images show a focal length of 130" in notes


def test_straight_travel_under_other_axes_names_the_choices(tmp_path):
    poses = written(STRAIGHT, "body")
    frames, notes = read(write_walk(tmp_path, poses, pictures(STRAIGHT)))
    assert_poses(frames, poses)
    assert "--camera-axes body" in notes
    assert "not clear enough" in notes


def test_the_focal_length_is_found_along_with_the_axes_and_places_the_depth(tmp_path):
    write_walk(tmp_path, written(WALK, "opengl"), PICTURES)
    # Each depth image comes later than its picture, so it is reprojected.
    later = [pose @ camera(yaw=0).T @ camera(yaw=1.5) for pose in WALK]
    listed = []
    rows = []
    for index, (pose, moved) in enumerate(zip(WALK, later, strict=True)):
        Image.fromarray((5000 * view(moved)[1]).astype(np.uint16)).save(tmp_path / f"d{index}.png")
        listed.append(f"{100.05 + index / RATE:.6f} d{index}.png\n")
        for delay, each in ((0, pose), (0.05, moved)):
            position, quaternion = placement_of(each @ FROM_OPTICAL["opengl"])
            values = 100 + delay + index / RATE, *position, *quaternion
            rows.append(" ".join(f"{value:.9f}" for value in values) + "\n")
    (tmp_path / "depth.txt").write_text("".join(listed))
    (tmp_path / "groundtruth.txt").write_text("".join(rows))

    frames, notes = read(tmp_path, intrinsics=None)
    assert_poses(frames, WALK)
    assert frames[0].intrinsics == pytest.approx(LENS, rel=0.011)
    assert "a view of 63°, which is used for all frames" in notes
    assert np.nanmean(np.abs(frames[0].depth / view(WALK[0])[1] - 1)) < 0.003


def test_an_explicit_field_of_view_wins(tmp_path):
    frames, notes = read(write_walk(tmp_path, WALK, PICTURES), {"fov_deg": 90}, intrinsics=None)
    assert frames[0].intrinsics.fx == 0
    assert "fov_deg applies" in notes


def test_flat_pictures_leave_a_note_or_for_a_doubtful_file_a_choice(tmp_path):
    write_walk(tmp_path, written(WALK, "opengl"), FLAT, w_first=True)
    assert "too little motion to confirm" in read(tmp_path)[1]

    commas = (tmp_path / "groundtruth.txt").read_text().replace(" ", ",")
    (tmp_path / "groundtruth.txt").write_text(commas)
    with pytest.raises(InputError, match=r"commas.*--quaternion-order wxyz.*--camera-axes opengl"):
        read(tmp_path)
    assert_poses(read(tmp_path, {"camera_axes": "opengl"}, quaternion_order="wxyz")[0], WALK)

    write_walk(tmp_path, [], PICTURES)
    (tmp_path / "groundtruth.txt").write_text(commas)
    assert_poses(read(tmp_path)[0], WALK)


def test_a_lost_pose_still_costs_one_frame(tmp_path):
    write_walk(tmp_path, written(WALK, inverted=True), PICTURES)
    rows = (tmp_path / "groundtruth.txt").read_text().splitlines()
    rows[3] = rows[3].split()[0] + " nan" * 7
    (tmp_path / "groundtruth.txt").write_text("\n".join(rows))
    assert_poses(read(tmp_path)[0], WALK[:3] + WALK[4:])


@pytest.mark.parametrize(("case", "axes"), [("nerfstudio_json", "opengl"), ("tartanair", "frd")])
def test_naming_a_formats_own_axes_does_not_apply_them_twice(shared, case, axes):
    folder = shared / "cases" / case
    expected = json.loads((folder / "expected.json").read_text())
    poses = [pose_matrix(each["position"], each["orientation"]) for each in expected["frames"]]
    for settings in ({}, {"camera_axes": axes}):
        assert_poses(read(folder / expected["arguments"][0], settings)[0], poses)


def test_the_order_cannot_be_given_for_a_bags_own_poses(shared):
    with pytest.raises(InputError, match="for poses from a file"):
        read(shared / "cases/nv12/bag", quaternion_order="wxyz")


@pytest.mark.parametrize(("name", "focal"), [("hololens_000", 495.5), ("tum_fr1_rpy", 516.9)])
def test_real_recordings_show_their_axes_and_focal_length(shared, tmp_path, name, focal):
    rows = np.loadtxt(shared / "data" / name / "groundtruth.txt")
    for row in rows:
        pose = pose_matrix(row[1:4], row[4:]) @ FROM_OPTICAL["opengl"]
        row[4:] = placement_of(pose)[1]
    np.savetxt(tmp_path / "opengl.txt", rows, "%.9f")
    folder = shared / "data" / name
    plain = {"intrinsics": None, "no_depth": True}
    right, notes = read(folder, {"gate": True}, **plain)
    assert "convention" not in notes
    assert right[0].intrinsics.fx == pytest.approx(focal, rel=0.05)
    frames, notes = read(folder, {"gate": True}, trajectory=tmp_path / "opengl.txt", **plain)
    assert "--camera-axes opengl" in notes
    np.testing.assert_allclose(frames[0].pose, right[0].pose, atol=1e-4)
