import pytest
from graph import chunk_of, set_parameter
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rosgraph_msgs.msg import Clock
from support import ROOT, camera, random_poses

from keepsake_ros import Settings
from keepsake_ros.msg import Status
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import time_message
from keepsake_ros.srv import AddFrames


def go(graph, *labels):
    for label in labels:
        assert graph.call(ChangeState, "change_state", transition=Transition(label=label)).success


def test_a_manager_drives_it_through_every_state(graph):
    graph.start(autostart=False)
    assert graph.call(GetState, "get_state").current_state.label == "unconfigured"
    instances = set()
    for budget in (3, 5):
        assert set_parameter(graph, "budget", budget).successful
        go(graph, "configure")
        graph.readings(budget=budget)
        assert graph.add(chunk_of([camera()])).status.code == Status.INACTIVE
        go(graph, "activate")
        added = graph.add(chunk_of(random_poses(8)))
        assert (added.ids[0], len(added.retained)) == (0, budget)
        assert "only while unconfigured" in set_parameter(graph, "policy", "fifo").reason
        go(graph, "deactivate")
        assert graph.retrieve(camera()).status.code == Status.INACTIVE
        go(graph, "activate")
        assert graph.ids() == list(added.retained)
        instances.add(added.instance)
        go(graph, "deactivate", "cleanup")
        graph.wait(lambda: not graph.node.count_publishers("keepsake/keyframes"))
    assert len(instances) == 2
    go(graph, "configure", "activate", "shutdown")
    assert graph.stop() == 0
    assert "Traceback" not in graph.log


@pytest.mark.slow
def test_an_impossible_transition_does_not_cost_the_memory(graph):
    graph.start().add(chunk_of([camera()]))
    graph.request(
        ChangeState, "change_state", transition=Transition(id=Transition.TRANSITION_CONFIGURE)
    )
    graph.readings()
    assert graph.ids() == [0]


@pytest.mark.slow
def test_parameters_are_described_and_checked(graph):
    graph.start(
        "--params-file",
        ROOT / "config/paper.yaml",
        autostart=False,
        scene_depth=3,
        up_axis="y",
        robot_name="r2",
    )
    described = graph.call(DescribeParameters, "describe_parameters", names=list(Settings.fields))
    descriptors = {descriptor.name: descriptor for descriptor in described.descriptors}
    assert [d.description for d in descriptors.values()] == [
        f.description for f in Settings.fields.values()
    ]
    assert descriptors["budget"].integer_range[0].to_value == 65536
    assert descriptors["pose_weight"].floating_point_range[0].to_value == 1
    values = graph.call(
        GetParameters, "get_parameters", names=["scene_depth", "up_axis", "chunk"]
    ).values
    assert (values[0].double_value, values[1].string_value, values[2].integer_value) == (3, "y", 76)

    assert set_parameter(graph, "pose_weight", 1).successful
    for name, value in [
        ("pose_weight", 2),
        ("pose_weight", "high"),
        ("budget", 0),
        ("rule", "best"),
    ]:
        result = set_parameter(graph, name, value)
        assert not result.successful
        assert name in result.reason
    assert "ignoring the parameter 'robot_name'" in graph.log


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bugdet": 3}, "the nearest is 'budget'"),
        ({"budget": -1}, "an integer from 1 to 65536"),
        ({"encoder": "/no/such/folder"}, "cannot load the encoder"),
    ],
)
@pytest.mark.slow
def test_a_bad_setting_stops_it_with_one_message(graph, parameters, message):
    assert graph.start(**parameters).process.wait(90) == 1
    assert message in graph.log
    assert graph.log.count("\n") == 1


@pytest.mark.slow
def test_a_parameter_change_cannot_name_code(graph, tmp_path):
    (tmp_path / "mine.py").write_text("open('imported', 'w').close()")
    graph.start(autostart=False)
    for name in ("policy", "rule"):
        result = set_parameter(graph, name, "mine:Mine")
        assert not result.successful
        assert "mine:Mine" in result.reason
    assert set_parameter(graph, "policy", "fifo").successful
    go(graph, "configure", "activate")
    assert list(graph.add(chunk_of([camera()])).retained) == [0]
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_a_parameter_file_for_another_namespace_is_reported(graph, tmp_path):
    files = {"wrong": "keepsake: {ros__parameters: {budget: 3}}"}
    files["right"] = "/**/keepsake: {ros__parameters: {device: cpu}}"
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    graph.start("--params-file", "wrong.yaml", "--params-file", "right.yaml").readings(budget=32)
    assert f"wrong.yaml sets nothing for {graph.namespace}/keepsake" in graph.log
    assert "right.yaml" not in graph.log


@pytest.mark.slow
def test_a_managed_node_keeps_the_bond_that_nav2_expects(graph):
    bond = pytest.importorskip("bond.msg", reason="bond is not installed")
    beats = graph.start(autostart=False).listen(bond.Status, "bond", qos.LATEST)
    go(graph, "configure", "activate")
    graph.wait(lambda: len(beats) > 2)
    assert {(beat.id, beat.active) for beat in beats} == {("keepsake", True)}
    go(graph, "deactivate")
    graph.wait(lambda: not graph.node.count_publishers("bond"))


@pytest.mark.slow
def test_simulated_time_stamps_its_outputs(graph):
    clock = graph.start(use_sim_time=True).publisher(Clock, "/clock")
    clock.publish(Clock(clock=time_message(42 * 10**9)))
    graph.wait(lambda: graph.keyframes().header.stamp.sec)
    assert graph.retrieve(camera()).header.stamp.sec == 42


@pytest.mark.slow
def test_cleanup_answers_the_chunks_that_are_waiting(graph, tiny_encoder):
    graph.start(encoder=tiny_encoder, encoder_size=700, shutdown_timeout=0)
    graph.add(chunk_of([camera()]))
    go(graph, "deactivate", "activate")
    calls = [
        graph.request(AddFrames, "add_frames", chunk=chunk_of(random_poses(80, s)))
        for s in range(3)
    ]
    graph.retrieve(camera())
    go(graph, "deactivate", "cleanup")
    graph.wait(lambda: all(call.done() for call in calls))
    assert calls[-1].result().status.code == Status.INACTIVE
    go(graph, "configure", "activate")
    assert list(graph.add(chunk_of([camera()])).ids) == [0]
    assert "Traceback" not in graph.log
