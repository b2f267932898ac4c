import shlex

import numpy as np
import pytest
from bags import FRAMES, MOUNT, PIXELS, Messages, assert_is_the_walk, body_pose, robot, shifted
from mcap.writer import CompressionType
from PIL import Image

from keepsake_ros import Intrinsics
from keepsake_ros.sources import SourceOptions, open_recording


@pytest.fixture
def replay(keepsake):
    return lambda *arguments: keepsake("replay", *arguments, "--encoder", "none")


def split(folder, ros1=False):
    """Eleven parts, so that the order of their names is not the order of the parts."""
    folder.mkdir()
    for index in range(11):
        part = slice(2 * index, 2 * index + 2 if index < 10 else None)
        if ros1:
            robot(ros1).write(folder / f"2024-01-02-03-04-{index:02}_{index}.bag", part=part)
        else:
            robot().write_mcap(folder / f"run_{index}.mcap", part)
    return folder


def topic_by_topic(folder):
    rows = sorted(robot().serialised(), key=lambda row: row[1])
    return robot().write_mcap(folder / "run.mcap", rows=rows)


KINDS = {
    "sqlite": lambda f: robot().write(f / "run"),
    "mcap": lambda f: robot().write(f / "run", "MCAP"),
    "its metadata file": lambda f: robot().write(f / "run") / "metadata.yaml",
    "bare db3": lambda f: robot().write(f / "run") / "run.db3",
    "humble with an awkward name": lambda f: robot().write_humble(f / "run #1?%41.db3"),
    "compressed files": lambda f: robot().write(f / "run", compression="FILE"),
    "compressed messages": lambda f: robot().write(f / "run", compression="MESSAGE"),
    "bare mcap": lambda f: robot().write_mcap(f / "run.mcap"),
    "unchunked mcap": lambda f: robot().write_mcap(f / "run.mcap", use_chunking=False),
    "mcap written topic by topic": topic_by_topic,
    "split": lambda f: split(f / "run"),
    "ros1": lambda f: robot(ros1=True).write(f / "run.bag"),
    "ros1 lz4": lambda f: robot(ros1=True).write(f / "run.bag", compression="LZ4"),
    "ros1 bz2": lambda f: robot(ros1=True).write(f / "run.bag", compression="BZ2"),
    "ros1 split": lambda f: split(f / "run", ros1=True),
    "mcap with the ros1 profile": lambda f: robot(ros1=True).write_mcap(f / "run.mcap"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_bag_gives_the_same_keyframes(replay, tmp_path, kind):
    path = KINDS[kind](tmp_path)
    result = replay(path, "--out", tmp_path / "out")
    assert_is_the_walk(result)
    assert (result["world_frame"], result["dropped"]) == ("odom", {})
    np.testing.assert_array_equal(Image.open(tmp_path / "out/keyframes/7.png"), PIXELS[7])
    assert next(open_recording(path, SourceOptions()).messages()).intrinsics == Intrinsics(
        40, 41, 16, 12, 32, 24
    )


def test_missing_metadata_and_missing_parts_are_said(replay, tmp_path):
    folder = robot().write(tmp_path / "run")
    metadata = folder / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("  - run.db3", "  - run.db3\n  - run_1.db3"))
    assert "lacks run_1.db3" in replay(folder)["notes"][0]
    metadata.unlink()
    result = replay(folder)
    assert_is_the_walk(result)
    assert "no usable metadata.yaml" in result["notes"][0]


@pytest.mark.parametrize(
    "options",
    [{}, {"use_chunking": False}, {"chunk_size": 10**6, "compression": CompressionType.NONE}],
)
def test_an_mcap_cut_short_is_read_up_to_the_cut(replay, tmp_path, options):
    path = Messages().images().poses("/pose").write_mcap(tmp_path / "run.mcap", **options)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    result = replay(path)
    assert 3 <= len(result["retained"]) < FRAMES
    assert_is_the_walk(result, len(result["retained"]))
    assert "cut short" in " ".join(result["notes"])
    path.write_bytes(whole[:30])
    assert "cannot be read as a bag" in replay(path)


@pytest.mark.parametrize("share", [0.6, 0.75, 0.9])
def test_a_database_cut_short_is_read_up_to_the_cut(replay, tmp_path, share):
    path = Messages().images().poses("/pose").write_humble(tmp_path / "run.db3")
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    result = replay(path, "--out", tmp_path)
    count = len(result["retained"])
    assert 3 <= count < FRAMES
    assert_is_the_walk(result, count)
    last = Image.open(tmp_path / f"keyframes/{count - 1}.png")
    np.testing.assert_array_equal(last, PIXELS[count - 1])
    assert "cut short" in " ".join(result["notes"])


@pytest.mark.parametrize("name", ["run.mcap", "run.db3", "run.bag", "run.db3.zstd"])
@pytest.mark.parametrize("content", [b"", b"not a bag, but long enough to be looked at" * 9])
def test_a_file_that_is_no_bag_is_refused(replay, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert f"{name} cannot be read as a bag" in replay(tmp_path / name)


def test_a_malformed_message_is_counted(replay, tmp_path):
    rows = list(robot().serialised())
    last = max(index for index, row in enumerate(rows) if row[1] == "/cam/image_raw")
    rows[last] = (*rows[last][:3], rows[last][3][:40])
    result = replay(robot().write_mcap(tmp_path / "run.mcap", rows=rows))
    assert_is_the_walk(result, FRAMES - 1)
    assert result["dropped"] == {"bad_image": 1}


@pytest.mark.parametrize(
    ("messages", "world"),
    [
        (
            lambda: robot().images("/cam/image_raw/compressed").images("/depth", encoding="16UC1"),
            "odom",
        ),
        (lambda: Messages().images("/cam/compressed", "/optical").tf("map").mount(), "map"),
        (
            lambda: (
                robot()
                .link(0, "map", "odom", shifted(0), "/tf_static")
                .poses("/other", offset=shifted(9))
            ),
            "map",
        ),
        (lambda: Messages().images().poses("/pose"), "world"),
        (lambda: Messages().images(frame="").poses("/pose"), "world"),
        (lambda: Messages().images().mount().poses("/odom", "base", shifted(0)), "world"),
        (
            lambda: (
                Messages()
                .images()
                .mount()
                .mount("imu", shifted(2))
                .poses("/vio", "imu", shifted(2))
            ),
            "world",
        ),
    ],
)
def test_topics_and_the_world_are_picked_when_one_choice_is_sensible(
    replay, tmp_path, messages, world
):
    result = replay(messages().write_mcap(tmp_path / "run.mcap"))
    assert_is_the_walk(result)
    assert result["world_frame"] == world


def test_several_topics_give_choices_that_can_be_pasted(replay, tmp_path):
    messages = (
        Messages().images("/left").images("/right; ls").poses("/a", offset=shifted(3)).poses("/b")
    )
    arguments = [messages.write_mcap(tmp_path / "run.mcap")]
    for first in ("--image-topic /left", "--pose-topic /a"):
        choices = replay(*arguments).strip().partition("Choose one of:  ")[2].split("  ")
        assert (len(choices), choices[0]) == (2, first)
        arguments += shlex.split(choices[1])
    assert_is_the_walk(replay(*arguments))
    assert "no image topic /middle. Choose" in replay(arguments[0], "--image-topic", "middle")


def test_a_wrong_world_or_an_unknown_mounting_is_explained(replay, tmp_path):
    path = robot().write_mcap(tmp_path / "run.mcap")
    assert "whose frames are base, odom, optical" in replay(path, "--world-frame", "map")
    path = Messages().images().poses("/odom", "base").write_mcap(tmp_path / "loose.mcap")
    assert "pass --pose-frame optical" in replay(path)
    assert_is_the_walk(replay(path, "--pose-frame", "optical"))


@pytest.mark.parametrize(
    "names",
    [
        ("monday_0", "tuesday_0"),
        ("run_1", "run_2"),
        ("2024-05-01-10-00-00_0", "2024-06-09-16-00-00_0"),
    ],
)
def test_a_folder_of_unrelated_bags_is_not_run_together(replay, tmp_path, names):
    for name in names:
        robot().write_mcap(tmp_path / f"{name}.mcap")
    assert "holds several recordings" in replay(tmp_path)


@pytest.mark.parametrize(
    ("name", "lacks", "topic"),
    [
        ("aruco_images.bag", "has no poses", "/raspicam_node/image/compressed"),
        ("nav2_turtlebot.mcap", "has no images", "/amcl_pose"),
        ("tf_example", "has no images", "/tf_static"),
        ("tf_example/tf_example.db3", "has no images", "/tf_static"),
    ],
)
def test_public_bags_say_what_they_lack(replay, shared, name, lacks, topic):
    message = replay(shared / "data/bags" / name)
    assert lacks in message
    assert topic in message


def test_a_public_ros1_bag_replays(replay, shared):
    result = replay(shared / "data/bags/tiny_svo.bag", "--no-gate")
    assert (result["frames_read"], len(result["retained"]), result["world_frame"]) == (
        10,
        10,
        "world",
    )


def with_joints_on_tf(messages, neck_moves):
    """The camera ends up on its usual mounting, and there is no odom to base link."""
    for index in range(FRAMES):
        turn = 0.1 * index * neck_moves
        messages.link(index, "base", "neck", shifted(turn)).link(index, "base", "imu", shifted(2))
        messages.link(index, "neck", "optical", shifted(0.25 - turn))
    return messages


@pytest.mark.parametrize(
    ("neck_moves", "child", "offset"), [(False, "base", 0), (True, "base", 0), (False, "imu", 2)]
)
def test_odometry_is_used_where_tf_has_only_the_robots_joints(
    replay, tmp_path, neck_moves, child, offset
):
    messages = with_joints_on_tf(
        Messages().images().poses("/odom", child, shifted(offset)), neck_moves
    )
    assert_is_the_walk(replay(messages.write_mcap(tmp_path / "run.mcap")))


def test_a_namespaced_tf_topic_is_found(replay, tmp_path):
    messages = robot()
    messages.rows = [(s, "/robot1/tf" if t == "/tf" else t, m) for s, t, m in messages.rows]
    assert_is_the_walk(replay(messages.write_mcap(tmp_path / "run.mcap")))


def test_a_localiser_that_starts_late_is_pointed_out(replay, tmp_path):
    messages = robot().link(-30, "odom", "base", shifted(0))
    for index in range(8, FRAMES):
        messages.link(index, "map", "odom", shifted(0))
    result = replay(messages.write_mcap(tmp_path / "run.mcap"))
    assert result["dropped"] == {"no_pose": 8}
    assert "--world-frame odom keeps the frames" in result["notes"][0]


def test_replay_follows_a_corrected_path_and_saves_a_snapshot(keepsake, tmp_path):
    bag = robot()
    poses = [
        bag.make(
            "geometry_msgs/PoseStamped",
            bag.header(i, "odom"),
            bag.placed("Pose", "Point", shifted(i) @ body_pose(i)),
        )
        for i in range(FRAMES)
    ]
    bag.add(FRAMES, "/path", bag.make("nav_msgs/Path", bag.header(FRAMES, "odom"), poses))
    replay = "replay", bag.write(tmp_path / "bag"), "--encoder", "none", "--path-topic", "/path"
    unnamed = keepsake(*replay)
    assert_is_the_walk(unnamed)
    assert any("set path_frame" in note for note in unnamed["notes"])
    keepsake(*replay, "--path-frame", "base", "--save", tmp_path / "saved")
    saved = keepsake("inspect", tmp_path / "saved")
    assert saved["world_frame"] == "odom"
    expected = [(shifted(i) @ body_pose(i) @ MOUNT)[:3, 3] for i in range(FRAMES)]
    np.testing.assert_allclose([k["position"] for k in saved["retained"]], expected, atol=1e-6)
