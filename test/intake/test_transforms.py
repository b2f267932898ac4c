import csv

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.intake.messages import SECOND, Transform, from_tf
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.rotations import pose_matrix

UPRIGHT = (0, 0, 0, 1)


def history_of(*links):
    history = TransformHistory(max_gap=1.5)
    for seconds, parent, child, x, *quaternion in links:
        stamp = round((seconds or 0) * SECOND)
        history.add(
            Transform(stamp, parent, child, (x, 0, 0), quaternion or UPRIGHT, seconds is None)
        )
    return history


def test_matches_tf2_on_a_real_robot(shared):
    with AnyReader([shared / "data/bags/nav2_turtlebot.mcap"]) as bag:
        topics = [
            connection for connection in bag.connections if connection.topic.startswith("/tf")
        ]
        transforms = [
            from_tf(stamped, static=connection.topic == "/tf_static")
            for connection, _, data in bag.messages(topics)
            for stamped in bag.deserialize(data, connection.msgtype).transforms
        ]
    transforms.sort(
        key=lambda transform: 0 if transform.static else transform.stamp_ns, reverse=True
    )
    history = TransformHistory()
    with (shared / "conformance/tf2_lookups.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    for stamp, *values in rows:
        while transforms and (
            transforms[-1].static or transforms[-1].stamp_ns < int(stamp) + 5 * SECOND
        ):
            history.add(transforms.pop())
        lookup = "map", "oakd_rgb_camera_optical_frame", int(stamp)
        if values[0]:
            numbers = list(map(float, values))
            np.testing.assert_allclose(
                history.lookup(*lookup), pose_matrix(numbers[:3], numbers[3:]), atol=1e-6
            )
        else:
            with pytest.raises(TransformError):
                history.lookup(*lookup)
    assert len(rows) > 200


def test_interpolates_the_short_way_whatever_the_sign_and_order():
    history = history_of((2, "map", "base", 4, 0, 0, -0.72, -0.72), (1, "map", "base", 0))
    quarter = np.radians(22.5) / 2
    expected = pose_matrix((1, 0, 0), (0, 0, np.sin(quarter), np.cos(quarter)))
    np.testing.assert_allclose(history.lookup("map", "base", 5 * SECOND // 4), expected, atol=1e-12)


def test_relates_frames_on_different_branches_at_the_latest_common_stamp():
    history = history_of(
        (1, "map", "a", 1),
        (2, "map", "a", 3),
        (1, "map", "b", 10),
        (1.5, "map", "b", 20),
        (None, "b", "c", 5),
    )
    assert history.lookup("a", "c", None)[0, 3] == pytest.approx(23)


@pytest.mark.parametrize(
    ("target", "seconds", "cause", "may_arrive"),
    [
        ("map", 9, "covers 1.000 to 5.000 s$", True),
        ("map", 0.5, "covers 1.000 to 5.000 s$", False),
        ("map", 3, "gap of 3.000 s", False),
        ("map", 1.7e9, "wall time and the poses' like simulated time", True),
        ("map", 0, "an unset one", False),
        ("world", 1, "'world' is not in the tf tree, whose frames are a, b, base, map", True),
        ("a", 1, "separate tf trees", True),
    ],
)
def test_a_failed_lookup_says_why(target, seconds, cause, may_arrive):
    history = history_of(
        *((t, "map", "base", 0) for t in (1, 2, 5)), (1, "a", "b", 0), (1, "b", "a", 0)
    )
    with pytest.raises(TransformError, match=cause) as raised:
        history.lookup(target, "base", round(seconds * SECOND))
    assert raised.value.may_arrive == may_arrive


def test_a_bad_static_transform_leaves_the_good_one():
    history = history_of((None, "base", "camera", 2))
    with pytest.raises(InputError, match=r"base -> camera.*quaternion"):
        history.add(Transform(0, "base", "camera", (0, 0, 0), (0, 0, 0, 0), static=True))
    assert history.lookup("base", "camera", 7)[0, 3] == 2


def test_old_samples_expire():
    history = history_of(*((t, "map", "base", t) for t in range(100)))
    assert history.lookup("map", "base", 75 * SECOND)[0, 3] == 75
    with pytest.raises(TransformError, match=r"covers 68\.000 to 99\.000"):
        history.lookup("map", "base", 50 * SECOND)
