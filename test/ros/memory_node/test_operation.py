import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from graph import chunk_of, image, set_parameter, tf
from nav_msgs.msg import Path
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Trigger
from support import camera, random_images, random_poses
from tf2_msgs.msg import TFMessage

from keepsake_ros import Intrinsics, Memory
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.msg import KeyframeSet, Status
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import pose_message, time_message
from keepsake_ros.ros.player import camera_info_message
from keepsake_ros.srv import EditKeyframes, ForgetBetween, UseSnapshot


@pytest.mark.slow
def test_an_operator_pins_forgets_pauses_and_changes_the_budget(graph):
    sets = graph.listen(KeyframeSet, "keepsake/keyframes")
    graph.start(budget=6, policy="fifo", observed_share=0)
    graph.add(chunk_of(random_poses(4), stamp=time_message(SECOND)))
    assert graph.call(EditKeyframes, "pin", ids=[0, 1]).status.code == Status.OK
    assert graph.call(EditKeyframes, "pin", ids=[9]).status.code == Status.INVALID
    assert graph.call(EditKeyframes, "forget", ids=[0], instance="old").status.code == Status.STALE
    graph.add(chunk_of(random_poses(6), stamp=time_message(5 * SECOND)))
    assert "2 pinned keyframes" in set_parameter(graph, "budget", 1).reason
    assert set_parameter(graph, "budget", 4).successful
    graph.wait(lambda: sets and sets[-1].budget == 4)
    assert (graph.ids(), list(sets[-1].pinned)) == ([0, 1, 8, 9], [0, 1])
    graph.call(EditKeyframes, "unpin", ids=[1])
    assert list(graph.call(EditKeyframes, "forget", ids=[8]).evicted) == [8]
    early = graph.call(ForgetBetween, "forget_between", end=time_message(2 * SECOND))
    assert list(early.evicted) == [0, 1]

    assert graph.call(Trigger, "pause").success
    graph.publisher(Image, "image").publish(image(1))
    assert "paused" in graph.add(chunk_of([camera()])).status.message
    assert graph.drops_after(12) == {"paused": 2}
    graph.call(Trigger, "resume")
    assert set_parameter(graph, "query_only", True).successful
    assert graph.add(chunk_of([camera()])).status.code == Status.QUERY_ONLY
    assert not graph.call(Trigger, "reset").success
    assert graph.retrieve(random_poses(6)[5]).ids[0] == 9
    set_parameter(graph, "query_only", False)
    assert graph.call(Trigger, "reset").success
    assert (list(graph.add(chunk_of([camera()])).ids), graph.ids()) == ([10], [10])


def test_it_saves_by_itself_and_on_shutdown_and_resumes(graph, tmp_path):
    options = {"snapshot_folder": tmp_path / "maps", "map_id": "lab", "use_camera": False}
    graph.start(snapshot_period=0.2, **options).add(chunk_of(random_poses(3)))
    graph.wait((tmp_path / "maps/auto+lab.keepsake").exists)
    assert graph.call(UseSnapshot, "save", name="three").status.code == Status.OK
    assert "not a path" in graph.call(UseSnapshot, "save", name="../x").status.message
    graph.process.kill()
    graph.process.wait()

    graph.start(**options).readings(keyframes=3)
    added = graph.add(chunk_of(random_poses(2)))
    assert list(added.ids) == [3, 4]
    set_parameter(graph, "query_only", True)
    assert graph.stop() == 0
    assert Memory.load(tmp_path / "maps/auto+lab.keepsake").ids == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_what_query_only_mode_found_is_saved_and_nothing_after_it(graph, tmp_path):
    options = {"snapshot_folder": tmp_path, "map_id": "lab", "use_camera": False}
    graph.start(**options).add(chunk_of(random_poses(3)))
    graph.call(UseSnapshot, "save", name="three")
    graph.call(UseSnapshot, "load", name="three")
    graph.add(chunk_of(random_poses(2)))
    set_parameter(graph, "query_only", True)
    for _ in range(2):
        assert graph.call(UseSnapshot, "load", name="three").status.code == Status.OK
        set_parameter(graph, "budget", 2)
        graph.readings(keyframes=2)
        assert graph.stop() == 0
        (automatic,) = tmp_path.glob("auto+*")
        assert Memory.load(automatic).ids == [0, 1, 2, 3, 4]
        graph.start(query_only=True, **options).readings(keyframes=5)

    set_parameter(graph, "query_only", False)
    graph.add(chunk_of([camera()]))
    assert graph.stop() == 0
    assert Memory.load(tmp_path / "auto+lab+2.keepsake").ids == [0, 1, 2, 3, 4, 5]


@pytest.mark.slow
def test_loading_starts_a_new_instance_and_a_failed_save_is_an_error(graph, tmp_path):
    folder = tmp_path / "maps"
    for name in ("lab", "attic"):
        memory = Memory(map_id=name, encoder="none")
        memory.update(random_poses(2), random_images(2))
        memory.save(folder / f"{name}.keepsake")
    graph.start(snapshot_folder=folder, map_id="lab", snapshot_period=0.2, use_camera=False)
    added = graph.add(chunk_of(random_poses(5)))
    assert "of the map 'attic'" in graph.call(UseSnapshot, "load", name="attic").status.message
    assert graph.call(UseSnapshot, "load", name="lab").instance not in ("", added.instance)
    assert graph.ids() == [0, 1]
    folder.rename(tmp_path / "moved")
    folder.write_text("in the way")
    assert list(graph.add(chunk_of([camera()])).ids) == [5]
    graph.wait(lambda: "cannot save" in graph.readings().get("last_fault.snapshot", ""))
    assert graph.statuses[-1].status[0].level == graph.statuses[-1].status[0].ERROR
    assert graph.retrieve(camera()).found[0]


@pytest.mark.slow
def test_two_cameras_follow_a_loop_closure_and_a_new_world(graph, tmp_path):
    graph.start(
        more_images="[rear/image]",
        path_frame="base",
        on_clock_jump="reset",
        snapshot_folder=tmp_path,
    )
    lens = Intrinsics(30.0, 31.0, 15.0, 11.0, 32, 24)
    graph.node.create_publisher(CameraInfo, "rear/camera_info", qos.LATCHED).publish(
        camera_info_message(lens)
    )
    mounts = TFMessage(
        transforms=[*tf(0, 1, "base").transforms, *tf(0, -1, "base", "rear").transforms]
    )
    graph.node.create_publisher(TFMessage, "/tf_static", qos.LATCHED).publish(mounts)
    tree, paths = graph.publisher(TFMessage, "/tf"), graph.publisher(Path, "corrected_path")
    front, rear = graph.publisher(Image, "image"), graph.publisher(Image, "rear/image")

    def drive(seconds, x, drift=0):
        tree.publish(tf(seconds, drift, "map", "odom"))
        tree.publish(tf(seconds, x, "odom", "base"))
        front.publish(image(seconds))
        rear.publish(image(seconds, frame="rear"))

    def places():
        return sorted((k.pose.position.x, k.intrinsics.fy) for k in graph.keyframes().keyframes)

    drive(100, 0)
    drive(100.5, 10)
    assert graph.drops_after(4) == {}
    tree.publish(tf(101, 3, "map", "odom"))
    graph.wait(lambda: "map -> odom jumped 3.00 m" in graph.log)
    np.testing.assert_allclose(places(), [(-1, 31), (1, 16), (9, 31), (11, 16)])
    poses = [PoseStamped(pose=pose_message(np.eye(4))) for _ in range(2)]
    for pose, seconds, x in zip(poses, (100, 101), (0.0, 26.0), strict=True):
        pose.header.stamp, pose.pose.position.x = time_message(seconds * SECOND), x
    paths.publish(Path(poses=poses))
    graph.wait(lambda: places()[-1][0] == pytest.approx(14))
    np.testing.assert_allclose(places(), [(-1, 31), (1, 16), (12, 31), (14, 16)])

    for step in range(4):
        drive(5 + step / 2, 50 + step)
        graph.readings(frames_received=6 + 2 * step)
    graph.readings(frames_pending=0)
    assert min(places())[0] >= 49
    (backup,) = tmp_path.glob("backup++1+clock_jump+*")
    assert {-1, 1, 12, 14} <= {round(keyframe.pose[0, 3]) for keyframe in Memory.load(backup)}
    graph.call(Trigger, "reset")
    drive(7, 53)
    graph.wait(lambda: len(places()) == 2)
