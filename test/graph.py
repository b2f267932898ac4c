"""The real node in its own process, and a real rclpy client to talk to it."""

import signal
import subprocess
import sys
import time
import uuid

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from support import random_images
from tf2_msgs.msg import TFMessage

from keepsake_ros.intake.messages import SECOND, Transform
from keepsake_ros.msg import Frame, FrameChunk, Query
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import image_message, pose_message, time_message
from keepsake_ros.ros.player import transform_message
from keepsake_ros.srv import AddFrames, GetKeyframes, Retrieve

PATIENCE = 60
UPRIGHT = (0.0, 0.0, 0.0, 1.0)
PIXELS = random_images(1)[0]


class Graph:
    """Each has its own namespace, which also takes in /tf and /diagnostics."""

    def __init__(self, folder):
        self.namespace = f"/test_{uuid.uuid4().hex[:8]}"
        self.arguments = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        for topic in ("/tf", "/tf_static", "/diagnostics", "/clock"):
            self.arguments += ["-r", f"{topic}:={self.namespace}{topic}"]
        self.node = rclpy.create_node("client", cli_args=self.arguments)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._log = folder / f"{self.namespace[1:]}.log"
        self._clients = {}
        self.process = None
        self._others = []
        self.statuses = self.listen(DiagnosticArray, "/diagnostics", qos.DIAGNOSTICS)

    def start(
        self,
        *extra,
        command=(sys.executable, "-m", "keepsake_ros.cli.node"),
        env=None,
        **parameters,
    ):
        """Runs on poses alone, unless an encoder is named or None asks for the default."""
        given = {n: v for n, v in ({"encoder": "none"} | parameters).items() if v is not None}
        self._log.write_text("")
        self.process = self._spawn([*command, *self.arguments, *extra], given, env)
        return self

    def launch(self, *command, remap=(), **parameters):
        """Another process, which shares the log. The first remapping of a name wins."""
        first = ["--ros-args", *(part for rule in remap for part in ("-r", rule))]
        self._others.append(self._spawn([*map(str, command), *first, *self.arguments], parameters))
        return self._others[-1]

    def _spawn(self, command, parameters, env=None):
        flags = [part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")]
        with self._log.open("a") as log:
            return subprocess.Popen(
                [*command, *flags], stdout=log, stderr=log, env=env, cwd=self._log.parent
            )

    @property
    def log(self):
        return self._log.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE)

    def close(self):
        for other in self._others:
            other.terminate()
            other.wait(PATIENCE)
        if self.process:
            self.stop()
        self._executor.shutdown()
        self.node.destroy_node()

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, (self.log, self.statuses[-1:])
            self._executor.spin_once(timeout_sec=0.02)
        return result

    def wait_for_exit(self, condition):
        """For what the node sends as it stops."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.log
            self._executor.spin_once(timeout_sec=0.02)
        assert self.process.wait(PATIENCE) == 0, self.log

    def listen(self, message_type, topic, profile=qos.LATCHED):
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, profile)
        return messages

    def publisher(self, message_type, topic, profile=qos.IMAGES):
        publisher = self.node.create_publisher(message_type, topic, profile)
        self.connect(publisher.get_subscription_count)
        return publisher

    def connect(self, is_heard):
        """Our side of a match can come first, so also wait for the node's next sign of life."""
        self.wait(is_heard)
        time.sleep(0.25)
        self.readings()

    def request(self, service, name, /, **fields):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(
                service, f"keepsake/{name}", qos_profile=qos.REQUESTS
            )
        self.wait(self._clients[name].service_is_ready)
        return self._clients[name].call_async(service.Request(**fields))

    def call(self, service, name, /, **fields):
        future = self.request(service, name, **fields)
        self.wait(future.done)
        return future.result()

    def add(self, chunk):
        return self.call(AddFrames, "add_frames", chunk=chunk)

    def retrieve(self, *poses, **fields):
        query = Query(poses=[pose_message(pose) for pose in poses], **fields)
        return self.call(Retrieve, "retrieve", query=query).retrieval

    def keyframes(self, **fields):
        return self.call(GetKeyframes, "get_keyframes", **fields)

    def ids(self):
        return [keyframe.id for keyframe in self.keyframes().keyframes]

    def readings(self, **expected):
        """The next diagnostics that have the expected values."""
        self.statuses.clear()

        def matching():
            if not self.statuses:
                return None
            values = {each.key: each.value for each in self.statuses[-1].status[0].values}
            return all(values.get(key) == str(value) for key, value in expected.items()) and values

        return self.wait(matching)

    def drops_after(self, frames):
        """The drops by reason, once that many frames have arrived and all are accounted for."""
        readings = self.readings(frames_received=frames, frames_pending=0)
        drops = {
            key.removeprefix("dropped."): int(value)
            for key, value in readings.items()
            if key.startswith("dropped.") and value != "0"
        }
        assert int(readings["frames_considered"]) + sum(drops.values()) == frames
        return drops


def chunk_of(poses, images=None, **fields):
    images = random_images(len(poses)) if images is None else images
    pairs = zip(poses, images, strict=True)
    return FrameChunk(
        frames=[Frame(pose=pose_message(p), image=image_message(i), **fields) for p, i in pairs]
    )


def tf(seconds, x, parent="map", child="camera"):
    transform = Transform(round(seconds * SECOND), parent, child, (float(x), 0.0, 0.0), UPRIGHT)
    return TFMessage(transforms=[transform_message(transform)])


def image(seconds, pixels=PIXELS, frame="camera"):
    return image_message(pixels, time_message(round(seconds * SECOND)), frame)


def set_parameter(graph, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    return graph.call(SetParameters, "set_parameters", parameters=parameters).results[0]
