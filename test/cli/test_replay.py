import numpy as np
import pytest
from PIL import Image
from support import camera, random_images, write_tum

from keepsake_ros.rotations import pose_matrix


@pytest.fixture
def folder(tmp_path):
    return write_tum(tmp_path / "my recording")


@pytest.fixture
def replay(keepsake, folder):
    return lambda *options: keepsake("replay", folder, "--encoder", "none", *options)


def test_reports_and_writes_the_retained_frames(replay, tmp_path, tiny_encoder):
    result = replay(
        "--budget", 5, "--chunk", 4, "--no-gate", "--encoder", tiny_encoder, "--out", tmp_path
    )
    assert (result["frames_read"], result["dropped"], result["updates"]) == (12, {}, 3)
    assert len(result["retained"]) == len(list((tmp_path / "keyframes").iterdir())) == 5
    for keyframe in result["retained"]:
        id = keyframe["id"]
        assert keyframe["stamp_ns"] == 1_700_000_000 * 10**9 + id * 125_000_000
        pose = pose_matrix(keyframe["position"], keyframe["orientation"])
        np.testing.assert_allclose(pose, camera(x=0.2 * id, yaw=15 * id), atol=1e-5)
        np.testing.assert_array_equal(
            Image.open(tmp_path / f"keyframes/{id}.png"), random_images(12)[id]
        )


def test_earlier_output_is_not_overwritten(replay, tmp_path):
    assert replay("--out", tmp_path)["frames_read"] == 12
    assert "is not empty" in replay("--out", tmp_path)


def test_options_win_over_the_settings_file(replay, tmp_path):
    (tmp_path / "mine.yaml").write_text("budget: 3\nchunk: 6\n")
    result = replay("--config", tmp_path / "mine.yaml", "--budget", 4)
    assert (len(result["retained"]), result["updates"]) == (4, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("# ", "").replace(" ", ", "),
        lambda text: text.replace(" ", ";").replace("\n", ";\n;;\n\n"),
        lambda text: "Run 4 of the lab\n" + text.partition("\n")[2],
        lambda text: "\n".join(reversed(text.splitlines())),
    ],
)
def test_files_as_people_save_them_give_the_same_result(replay, folder, change):
    clean = replay()
    for path in folder.glob("*.txt"):
        path.write_bytes(change(path.read_text()).encode())
    assert replay() == clean
    assert len(clean["retained"]) == 12


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(".", ","), "line 2 should be written with decimal points"),
        (lambda text: text.replace("qx qy qz qw", "q1 q2 q3 q4"), "does not name one stamp"),
        (lambda text: text.replace(" 0.200000", " left"), "line 3: could not convert"),
        (lambda text: text.replace("1700000000.", "17000000000"), "too large to be in seconds"),
        (lambda text: text.replace("17000", "16000"), "none of the 12 frames could be used"),
        (lambda text: "", "has no rows"),
    ],
)
def test_a_bad_trajectory_gets_its_cause(replay, folder, change, message):
    path = folder / "groundtruth.txt"
    path.write_text(change(path.read_text()))
    assert message in replay()


def test_missing_and_corrupt_images_are_counted(replay, folder):
    (folder / "rgb/3.png").unlink()
    (folder / "rgb/5.png").write_bytes(b"not a picture")
    result = replay()
    assert (result["dropped"], len(result["retained"])) == ({"bad_image": 2}, 10)


def test_bad_arguments_get_one_message(keepsake, replay, folder):
    assert "the nearest is --budget" in replay("--bugdet", 3)
    assert "an integer from 1 to 65536" in replay("--budget", 0)
    assert "cannot load the encoder" in replay("--encoder", folder / "nothing")
    assert "focal lengths" in replay("--intrinsics", -1, 1, 1, 1)
    assert "does not exist" in keepsake("replay", folder / "nothing")
    (folder / "empty").mkdir()
    assert "has no data set, bag or images" in keepsake("replay", folder / "empty")


def test_a_real_walk_fills_the_budget(keepsake, shared):
    result = keepsake("replay", shared / "data/hololens_000", "--encoder", "none")
    assert (result["frames_read"], len(result["retained"])) == (373, 32)
    assert result["dropped"].keys() == {"redundant", "rate_limited"}
    assert result["frames_considered"] + sum(result["dropped"].values()) == 373
