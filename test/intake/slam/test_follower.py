"""Recordings of each SLAM system, through the same follower as the node's."""

import numpy as np
import pytest
from bags import START
from slam_systems import (
    LAP,
    RATE,
    SYSTEMS,
    TICK,
    Drive,
    Run,
    assert_on_target,
    drive,
    errors,
    errors_of,
    planar,
)

from keepsake_ros import Memory
from keepsake_ros.geometry.poses import inverse
from keepsake_ros.intake.poses import motion_between
from keepsake_ros.intake.slam import trail
from keepsake_ros.memory.policy_arrays import policy_arrays
from keepsake_ros.policies import make_policy

pytestmark = pytest.mark.slow


@pytest.fixture
def replay(keepsake, tmp_path):
    def replayed(run, topic, *options, frame="base_link", policy="unbounded"):
        bag = run.write_mcap(tmp_path / "run.mcap", chunk_size=1 << 20)
        source = ("--path-topic", topic) if topic else ()
        common = "--encoder", "none", "--no-gate", "--policy", policy, "--path-frame", frame
        result = keepsake("replay", bag, *common, *source, "--save", tmp_path / "saved", *options)
        assert not isinstance(result, str), result
        faults = [note for note in result["notes"] if note.startswith(("path:", "jump:"))]
        memory = Memory.load(tmp_path / "saved")
        (tmp_path / "saved").unlink()
        return result | {"faults": " ".join(faults), "memory": memory}

    return replayed


def recording(system, route):
    run = Run(route, has_localiser=system != "lio_sam")
    return run, getattr(run, system)()


class Kidnapping(Drive):
    """The robot is carried off at tick 300, and found again at the closure. No old node moves."""

    @classmethod
    def by(cls, carried):
        truth = drive().truth[:560].copy()
        odometry = truth.copy()
        truth[300:] = truth[300] @ carried @ inverse(truth[300]) @ truth[300:]
        return cls(truth, odometry, odometry, list(range(0, 560, RATE)), 360)

    def belief(self, now):
        return np.concatenate([self.odometry[: self.closure], self.truth[self.closure :]])


def outside_the_kidnapping(result):
    ticks = np.array([(each["stamp_ns"] - START) // TICK for each in result["retained"]])
    return (ticks < 300) | (ticks > 365)


def test_without_a_graph_the_drift_stays_and_is_reported(replay):
    metres, degrees = motion_between(drive().truth[LAP], drive().drifted[LAP])
    assert (metres, degrees) == pytest.approx((0.8, 25), rel=0.05)
    run, topic = recording("cuvslam", drive())
    result = replay(run, None)
    assert errors_of(drive(), result)[:, 0].max() > 0.8
    assert "map -> odom jumped 0.74 m and 24.9 degrees" in result["faults"]
    assert any(f"--path-topic {topic}" in note for note in result["notes"])


@pytest.mark.parametrize("system", SYSTEMS)
def test_keyframes_follow_a_loop_closure(replay, system):
    result = replay(*recording(system, drive()))
    assert (len(result["retained"]), result["faults"]) == (94, "")
    assert_on_target(errors_of(drive(), result))


def test_past_views_move_with_their_own_moment(replay, monkeypatch):
    # So that the trail is thinned on the way, as in a long run.
    monkeypatch.setattr(trail, "_KEPT", 128)
    result = replay(*recording("rtabmap", drive()), "--budget", 4, policy="keepsake_plus")
    assert_on_target(errors_of(drive(), result))
    arrays = policy_arrays(make_policy(result["memory"].settings), result["memory"].bank)
    stamps, poses = arrays["views.stamps"].tolist(), arrays["views.poses"].numpy()
    assert len(stamps) > 12
    assert_on_target(errors(drive(), stamps, poses))


def test_a_path_that_is_never_corrected_is_reported(replay):
    result = replay(*recording("cuvslam_slam_path", drive()))
    assert "no node on corrected_path moved with it" in result["faults"]
    assert "slam_path" in result["faults"]


def test_a_graph_of_another_frame_is_reported_and_moves_nothing(replay):
    route = Kidnapping.by(np.eye(4))
    run, topic = recording("rtabmap", route)
    result = replay(run, topic, frame="optical")
    assert "its nodes do not lie where tf puts 'optical'" in result["faults"]
    assert errors_of(route, result)[:, 0].max() < 1e-6


def test_markers_without_nodes_are_reported(replay):
    run, topic = recording("slam_toolbox", Kidnapping.by(np.eye(4)))
    for _, name, message in run.rows:
        if name == topic:
            message.markers[:] = message.markers[-2:]
    assert "interactive mode" in replay(run, topic)["faults"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_graph_that_agrees_with_tf_changes_nothing(replay, system):
    route = Kidnapping.by(np.eye(4))
    result = replay(*recording(system, route))
    # Each frame is an update of its own.
    assert result["updates"] == len(result["retained"]) == 56
    assert errors_of(route, result)[:, 0].max() < 1e-9


@pytest.mark.parametrize(
    ("system", "carried"),
    [*((each, planar(0.5, 0.6, 25)) for each in [*SYSTEMS, None]), ("rtabmap", planar(-6, 4, 170))],
)
def test_a_relocalisation_does_not_bend_the_good_part(replay, system, carried):
    route = Kidnapping.by(carried)
    result = replay(*recording(system, route)) if system else replay(Run(route), None)
    good = errors_of(route, result)[outside_the_kidnapping(result)]
    assert (good.max(axis=0) < (0.005, 0.2)).all(), good.round(2)


def test_after_a_jump_newer_views_replace_those_in_doubt(replay):
    """As with AMCL's first pose: a lap is believed to be somewhat off, and then driven again."""
    truth = drive(ticks=2 * LAP).truth
    believed = planar(0.2, 0.2, 3) @ truth
    route = Drive(truth, truth, believed, list(range(0, 2 * LAP, RATE)), LAP)
    result = replay(Run(route), None, "--budget", 12, policy="keepsake_plus")
    assert "earlier poses are in doubt" in result["faults"]
    assert (errors_of(route, result)[:, 0] < 0.01).sum() >= 11


def test_spreading_a_jump_helps_after_drift_but_harms_after_a_kidnapping(replay):
    spread = "--on-map-jump", "spread"
    metres, degrees = np.median(errors_of(drive(), replay(Run(drive()), None, *spread)), axis=0)
    assert (metres < 0.12, degrees < 1) == (True, True)
    route = Kidnapping.by(planar(0.5, 0.6, 25))
    result = replay(Run(route), None, *spread)
    assert errors_of(route, result)[outside_the_kidnapping(result), 0].max() > 0.3


def test_it_follows_again_after_the_clock_went_back(keepsake, tmp_path):
    first, _ = recording("rtabmap", Kidnapping.by(np.eye(4)))
    second, topic = recording("rtabmap", drive())
    rows = [*first.serialised(), *second.serialised()]
    # Recorded one after the other, with the same stamps.
    rows = [(index, *row[1:]) for index, row in enumerate(rows)]
    bag = second.write_mcap(tmp_path / "twice.mcap", rows=rows, chunk_size=1 << 20)
    options = "--encoder none --no-gate --policy unbounded --path-frame base_link"
    result = keepsake("replay", bag, *options.split(), "--path-topic", topic)
    found = errors_of(drive(), result)
    assert found[:56, 0].max() < 1e-6
    assert_on_target(found[56:])
