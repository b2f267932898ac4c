"""Writes bags of every kind, with the libraries that people's tools use."""

import io
import sqlite3
from contextlib import closing

import numpy as np
from mcap.writer import Writer as McapWriter
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support import camera, random_images

from keepsake_ros.rotations import quaternion_of

START = 1_700_000_000 * 10**9
STEP = 125_000_000
FRAMES = 12
PIXELS = random_images(FRAMES)
TF = "tf2_msgs/msg/TFMessage"


def body_pose(index):
    return camera(x=0.2 * index, yaw=15 * index)


def shifted(x):
    pose = np.eye(4)
    pose[0, 3] = x
    return pose


MOUNT = shifted(0.25)


class Messages:
    """Each method adds (stamp, topic, message) rows, in the order of recording."""

    def __init__(self, ros1=False):
        self.ros1, self.rows = ros1, []
        self.store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
        if ros1:
            self.store.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF)
            )

    def make(self, name, *values):
        return self.store.types[name.replace("/", "/msg/")](*values)

    def stamp(self, index):
        return START + index * STEP

    def header(self, index, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(self.stamp(index), 10**9))
        return self.make("std_msgs/Header", *([0] if self.ros1 else []), stamp, frame)

    def add(self, index, topic, message):
        self.rows.append((self.stamp(index), topic, message))
        return self

    def placed(self, kind, point, pose):
        rotation = self.make("geometry_msgs/Quaternion", *quaternion_of(pose))
        return self.make(
            f"geometry_msgs/{kind}", self.make(f"geometry_msgs/{point}", *pose[:3, 3]), rotation
        )

    def link(self, index, parent, child, pose, topic="/tf"):
        transform = self.placed("Transform", "Vector3", pose)
        stamped = self.make(
            "geometry_msgs/TransformStamped", self.header(index, parent), child, transform
        )
        return self.add(index, topic, self.make("tf2_msgs/TFMessage", [stamped]))

    def images(self, topic="/cam/image_raw", frame="optical", encoding="rgb8"):
        for index, pixels in enumerate(PIXELS):
            header = self.header(index, frame)
            if topic.endswith("compressed"):
                file = io.BytesIO()
                Image.fromarray(pixels).save(file, "PNG")
                data = np.frombuffer(file.getvalue(), np.uint8)
                self.add(
                    index, topic, self.make("sensor_msgs/CompressedImage", header, "png", data)
                )
            else:
                self.add(
                    index,
                    topic,
                    self.make("sensor_msgs/Image", header, 24, 32, encoding, 0, 96, pixels.ravel()),
                )
        return self

    def depths(self, topic="/cam/depth/image_raw", frame="optical", encoding="16UC1", base=1000):
        """Frame i's depth is flat, at `base` plus 10 i millimetres."""
        for index in range(FRAMES):
            data = np.full(12 * 16, base + 10 * index, "<u2").view(np.uint8)
            header = self.header(index, frame)
            self.add(
                index, topic, self.make("sensor_msgs/Image", header, 12, 16, encoding, 0, 32, data)
            )
        return self

    def info(self, topic="/cam/camera_info", camera=(40, 41, 16, 12, 32, 24), d=(), r=None, p=None):
        fx, fy, cx, cy, width, height = camera
        k = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1], float)
        r, p = np.ravel(np.zeros(9) if r is None else r), np.array(p or [0] * 12, float)
        region = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        values = height, width, "plumb_bob", np.array(d, float), k, r, p, 0, 0, region
        return self.add(
            FRAMES, topic, self.make("sensor_msgs/CameraInfo", self.header(0, ""), *values)
        )

    def path(self, index, shift=0.0):
        """The body's poses up to that frame, as a SLAM system republishes them."""
        poses = [
            self.make(
                "geometry_msgs/PoseStamped",
                self.header(each, "odom"),
                self.placed("Pose", "Point", shifted(shift) @ body_pose(each)),
            )
            for each in range(index + 1)
        ]
        return self.add(
            index, "/path", self.make("nav_msgs/Path", self.header(index, "odom"), poses)
        )

    def mount(self, child="optical", pose=MOUNT):
        return self.link(FRAMES, "base", child, pose, "/tf_static")

    def tf(self, parent="odom"):
        for index in range(FRAMES):
            self.link(index, parent, "base", body_pose(index))
        return self

    def poses(self, topic, child=None, offset=MOUNT):
        """Odometry if it has a child. The offset is that of what it tracks, on the body."""
        for index in range(FRAMES):
            header, pose = (
                self.header(index, "world"),
                self.placed("Pose", "Point", body_pose(index) @ offset),
            )
            if child is None:
                self.add(index, topic, self.make("geometry_msgs/PoseStamped", header, pose))
                continue
            still = self.make("geometry_msgs/Vector3", 0, 0, 0)
            twist = self.make(
                "geometry_msgs/TwistWithCovariance",
                self.make("geometry_msgs/Twist", still, still),
                np.zeros(36),
            )
            pose = self.make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
            self.add(index, topic, self.make("nav_msgs/Odometry", header, child, pose, twist))
        return self

    def serialised(self, part=slice(None)):
        serialise = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        for stamp, topic, message in sorted(self.rows, key=lambda row: row[0])[part]:
            yield stamp, topic, message.__msgtype__, bytes(serialise(message, message.__msgtype__))

    def write(self, path, storage="SQLITE3", compression=None, part=slice(None)):
        if self.ros1:
            writer = rosbag1.Writer(path)
            if compression:
                writer.set_compression(writer.CompressionFormat[compression])
        else:
            writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
            if compression:
                writer.set_compression(
                    rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
                )
        with writer:
            connections = {}
            for stamp, topic, name, data in self.serialised(part):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, name, typestore=self.store)
                writer.write(connections[topic], stamp, data)
        return path

    def write_mcap(self, path, part=slice(None), rows=None, **options):
        with path.open("wb") as file:
            writer, channels = McapWriter(file, **{"chunk_size": 4000} | options), {}
            writer.start(profile="ros1" if self.ros1 else "ros2")
            for stamp, topic, name, data in rows or self.serialised(part):
                if topic not in channels:
                    spelt = name.replace("/msg/", "/") if self.ros1 else name
                    schema = writer.register_schema(
                        spelt, "ros1msg" if self.ros1 else "ros2msg", b""
                    )
                    channels[topic] = writer.register_channel(
                        topic, "ros1" if self.ros1 else "cdr", schema
                    )
                writer.add_message(channels[topic], stamp, data, stamp)
            writer.finish()
        return path

    def write_humble(self, path):
        """A bare database of schema 3, which has no message definitions."""
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(
                "CREATE TABLE schema(schema_version INTEGER PRIMARY KEY, ros_distro TEXT);"
                "INSERT INTO schema VALUES(3, 'humble');"
                "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT UNIQUE, type TEXT,"
                " serialization_format TEXT, offered_qos_profiles TEXT);"
                "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER,"
                " timestamp INTEGER, data BLOB);"
            )
            for stamp, topic, name, data in self.serialised():
                database.execute(
                    "INSERT OR IGNORE INTO topics VALUES(NULL, ?, ?, 'cdr', '')", (topic, name)
                )
                database.execute(
                    "INSERT INTO messages SELECT NULL, id, ?, ? FROM topics WHERE name = ?",
                    (stamp, data, topic),
                )
        return path


def robot(ros1=False):
    """Its CameraInfo and its static transform are recorded last."""
    return Messages(ros1).images().tf().info().mount()


def with_depth_camera(messages):
    """One with a wider view of its own, 0.1 m behind the colour camera along the optical axis."""
    behind = MOUNT.copy()
    behind[2, 3] = -0.1
    messages.depths(frame="depth_optical").mount("depth_optical", behind)
    return messages.info("/cam/depth/camera_info", (12, 12, 7.5, 5.5, 16, 12))


def assert_is_the_walk(result, frames=FRAMES):
    assert not isinstance(result, str), result
    assert [k["stamp_ns"] for k in result["retained"]] == [START + i * STEP for i in range(frames)]
    for index, keyframe in enumerate(result["retained"]):
        expected = body_pose(index) @ MOUNT
        np.testing.assert_allclose(keyframe["position"], expected[:3, 3], atol=1e-5)
        assert abs(np.dot(keyframe["orientation"], quaternion_of(expected))) > 1 - 1e-9
