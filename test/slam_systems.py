"""A drive whose odometry drifts, and what each SLAM system would publish of it.

The messages have the shapes that the systems' sources give them. None of the systems runs here.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from bags import START, Messages
from support import random_images
from transforms3d.euler import euler2mat

from keepsake_ros.geometry.poses import inverse
from keepsake_ros.intake.poses import motion_between
from keepsake_ros.rotations import OPTICAL_IN_BODY, pose_matrix

# tf's ticks in a second. The camera takes every tenth, between the nodes.
RATE = 20
TICK = 10**9 // RATE
LAP = 40 * RATE
END = LAP + 7 * RATE
# tf shows a correction this many ticks after the node that caused it.
LAG = 3
PIXELS = random_images(1)[0]


def planar(x=0.0, y=0.0, degrees=0.0):
    pose = np.eye(4)
    pose[:3, :3] = euler2mat(0, 0, np.radians(degrees))
    pose[:2, 3] = x, y
    return pose


MOUNT = planar(0.2) @ OPTICAL_IN_BODY
MOUNT[2, 3] = 0.5


class Drive(NamedTuple):
    """The base's pose at each tick."""

    truth: np.ndarray
    odometry: np.ndarray
    # What the SLAM system believes until it closes the loop.
    drifted: np.ndarray
    # The ticks of its nodes, and the one at which it closes the loop.
    nodes: list[int]
    closure: int

    def belief(self, now):
        return self.truth if now >= self.closure else self.drifted

    def nodes_at(self, now):
        return [node for node in self.nodes if node <= now]

    def map_to_odom(self, tick):
        node = (self.nodes_at(tick - LAG) or [0])[-1]
        return self.belief(tick - LAG)[node] @ inverse(self.odometry[node])

    def reported(self, tick):
        return self.map_to_odom(tick) @ self.odometry[tick]


@cache
def drive(seed=0, ticks=END):
    """Round a room, at a changing speed and with turns on the spot, and on past the start.

    By the end of the lap the SLAM system is about 0.8 m and 25 degrees off. The wheels are worse,
    so that map to odom changes a little with every node.
    """
    random = np.random.default_rng(seed)
    phase = random.uniform(0, 2 * np.pi)
    poses = [[np.eye(4)] for _ in range(3)]
    for tick in range(ticks):
        along = tick % (LAP // 4) / RATE
        is_turning = along >= 8
        ahead = 0 if is_turning else (0.33 + 0.1 * np.sin(tick / 30 + phase)) / RATE
        turn = (45 if is_turning else 8 * np.sin(along * np.pi / 2)) / RATE
        slip = random.normal(0, (2e-4, 2e-4, 0.02))
        drift = np.array([0.02 * ahead, 0, 25 / LAP * (tick < LAP)]) + slip
        wheels = (
            drift + np.array([0.02 * ahead, 0, 0.01 * turn]) + random.normal(0, (3e-4, 0, 0.03))
        )
        for path, error in zip(poses, (0, wheels, drift), strict=True):
            path.append(path[-1] @ planar(*np.array([ahead, 0, turn]) + error))
    return Drive(*map(np.array, poses), list(range(0, ticks, RATE)), LAP)


class Run(Messages):
    """A bag of a drive. Each system's method adds its topic, and gives the topic's name."""

    def __init__(self, drive, has_localiser=True):
        super().__init__()
        self.drive = drive
        self.ticks = len(drive.truth)
        self.link(0, "base_link", "optical", MOUNT, "/tf_static")
        if not has_localiser:
            self.link(0, "map", "odom", np.eye(4), "/tf_static")
        for tick in range(self.ticks):
            if has_localiser:
                self.link(tick, "map", "odom", drive.map_to_odom(tick))
            odometry = drive.odometry[tick] if has_localiser else drive.reported(tick)
            self.link(tick, "odom", "base_link", odometry)
            if tick % 10 == 2:
                fields = self.header(tick, "optical"), 24, 32, "rgb8", 0, 96, PIXELS.ravel()
                self.add(tick, "/image", self.make("sensor_msgs/Image", *fields))

    def stamp(self, index):
        return START + index * TICK

    def rtabmap(self):
        """Every pose has the newest one's stamp, and landmarks come first.

        Memory management drops old nodes, one of them with the closure, and brings one back.
        """
        for now in self.drive.nodes:
            gone = set(range(5, 15)) if now > 20 * RATE else set()
            if now >= self.drive.closure:
                gone = gone - {6} | {24}
            nodes = [node for node in self.drive.nodes_at(now) if node // RATE not in gone]
            belief = self.drive.belief(now)
            landmarks = [belief[node] @ planar(1, 1, 90) for node in (12 * RATE, 0) if node <= now]
            poses = [self._stamped(now, "map", pose) for pose in [*landmarks, *belief[nodes]]]
            self.add(now + 2, "/rtabmap/mapPath", self._path(now, "map", poses))
        return "/rtabmap/mapPath"

    def slam_toolbox(self):
        """Every 5 s, a sphere for each node, without a heading. Lifelong mapping drops some."""
        for now in range(7, self.ticks, 5 * RATE):
            belief = self.drive.belief(now)
            markers = [self._marker(now, "", 0, kind=0, action=3)]
            for id, node in enumerate(self.drive.nodes_at(now)):
                if now < 25 * RATE or id not in (11, 12, 19):
                    at = planar(*belief[node, :2, 3])
                    markers.append(self._marker(now, "slam_toolbox", id, kind=2, pose=at))
            ends = np.repeat(belief[self.drive.nodes_at(now), :3, 3], 2, axis=0)[1:-1]
            markers.append(self._marker(now, "slam_toolbox_edges", 0, kind=5, points=ends))
            markers.append(self._marker(now, "slam_toolbox_edges", 1, kind=5))
            self._markers(now, "/slam_toolbox/graph_visualization", markers)
        return "/slam_toolbox/graph_visualization"

    def cartographer(self):
        """A line through the nodes, in three pieces. Its trimmer drops the oldest."""
        for now in range(2, self.ticks, 8):
            nodes = self.drive.nodes_at(now)[2 * (now >= self.drive.closure) :]
            points = self.drive.belief(now)[nodes, :3, 3]
            middle = len(points) // 2
            pieces = points[:1], points[: middle + 1], points[middle:]
            lifted = np.eye(4)
            lifted[2, 3] = 0.05
            markers = [
                self._marker(now, "Trajectory 0", id, kind=4, pose=lifted, points=piece)
                for id, piece in enumerate(pieces)
            ]
            markers.append(self._marker(now, "Trajectory 0", 3, kind=4, action=2))
            self._markers(now, "/trajectory_node_list", markers)
        return "/trajectory_node_list"

    def lio_sam(self):
        """Stamped poses in odom. It has no localiser: odom to base_link jumps."""
        for now in range(2, self.ticks, 8):
            belief = self.drive.belief(now)
            poses = [self._stamped(node, "odom", belief[node]) for node in self.drive.nodes_at(now)]
            self.add(now, "/lio_sam/mapping/path", self._path(now, "odom", poses))
        return "/lio_sam/mapping/path"

    def cuvslam(self):
        """Poses alone, when the graph changes. Past its size limit it merges nodes."""
        topic = "/visual_slam/vis/pose_graph_nodes"
        for now in self.drive.nodes:
            nodes = [n for n in self.drive.nodes_at(now) if now < 30 * RATE or n % (7 * RATE) != 60]
            poses = [self.placed("Pose", "Point", pose) for pose in self.drive.belief(now)[nodes]]
            message = self.make("geometry_msgs/PoseArray", self.header(now, "map"), poses)
            self.add(now + 2, topic, message)
        return topic

    def cuvslam_slam_path(self):
        """It only appends the present pose."""
        poses = []
        for now in range(0, self.ticks, 10):
            poses.append(self._stamped(now, "map", self.drive.reported(now)))
            self.add(now, "/visual_slam/tracking/slam_path", self._path(now, "map", poses[-30:]))
        return "/visual_slam/tracking/slam_path"

    def _stamped(self, tick, frame, pose):
        pose = self.placed("Pose", "Point", pose)
        return self.make("geometry_msgs/PoseStamped", self.header(tick, frame), pose)

    def _path(self, tick, frame, poses):
        return self.make("nav_msgs/Path", self.header(tick, frame), poses)

    def _markers(self, tick, topic, markers):
        self.add(tick, topic, self.make("visualization_msgs/MarkerArray", markers))

    def _marker(self, tick, namespace, id, kind, action=0, pose=None, points=()):
        header, nothing = self.header(tick, "map" if namespace else ""), np.empty(0, np.uint8)
        return self.store.types["visualization_msgs/msg/Marker"](
            header=header,
            ns=namespace,
            id=id,
            type=kind,
            action=action,
            pose=self.placed("Pose", "Point", np.eye(4) if pose is None else pose),
            scale=self.make("geometry_msgs/Vector3", 0.1, 0.1, 0.1),
            color=self.make("std_msgs/ColorRGBA", 1, 0, 0, 1),
            lifetime=self.make("builtin_interfaces/Duration", 0, 0),
            frame_locked=False,
            points=[self.make("geometry_msgs/Point", *point) for point in points],
            colors=[],
            texture_resource="",
            texture=self.make("sensor_msgs/CompressedImage", header, "", nothing),
            uv_coordinates=[],
            text="",
            mesh_resource="",
            mesh_file=self.make("visualization_msgs/MeshFile", "", nothing),
            mesh_use_embedded_materials=False,
        )


SYSTEMS = ("rtabmap", "slam_toolbox", "cartographer", "lio_sam", "cuvslam")


def errors(drive, stamps, poses):
    """(N,2) metres and degrees by which cameras are off."""
    ticks = [(stamp - START) // TICK for stamp in stamps]
    pairs = zip(ticks, poses, strict=True)
    return np.array([motion_between(drive.truth[tick] @ MOUNT, pose) for tick, pose in pairs])


def errors_of(drive, result):
    """Of the keyframes in the result of `keepsake replay`."""
    keyframes = result["retained"]
    poses = [pose_matrix(each["position"], each["orientation"]) for each in keyframes]
    return errors(drive, [each["stamp_ns"] for each in keyframes], poses)


def assert_on_target(found):
    metres, degrees = np.median(found, axis=0)
    assert (metres < 0.03, degrees < 1.5, found[:, 0].max() < 0.15) == (True,) * 3, found.round(2)
