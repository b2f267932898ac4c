"""Gives the follower what a SLAM system says on corrected_path."""

import importlib
import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseArray
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message
from visualization_msgs.msg import MarkerArray

from keepsake_ros.errors import InputError
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.slam.follower import POLL_SECONDS, Follower
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.ros import qos
from keepsake_ros.ros.memory_node.subscription import MatchedSubscription
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.topics import is_remapped

_NAME = "corrected_path"
# A graph grows without end, so it is read less often as it does, to leave the cameras the rest.
_MOST_SHARE_OF_TIME = 0.1
# slam_toolbox sends its graph every 5 or 10 s.
_SILENT_TICKS = round(15 / POLL_SECONDS)
# cuVSLAM logs every request.
_TICKS_PER_REQUEST = round(5 / POLL_SECONDS)


class SlamInput:
    def __init__(
        self,
        resources: RosResources,
        follower: Follower,
        may_edit: Callable[[], bool],
        report: Report,
    ) -> None:
        self._follower = follower
        self._may_edit = may_edit
        self._report = report
        node = resources.node
        is_service = node.resolve_service_name(_NAME).endswith("/get_all_poses")
        self._source = _AllPoses(resources) if is_service else _Topic(resources)
        self._is_awaited = is_remapped(node, _NAME)
        self._ticks = 0
        self._rest_until = 0.0
        resources.every(POLL_SECONDS, self._tick)

    def _tick(self) -> None:
        self._source.refresh()
        self._ticks += 1
        if self._source.has_message:
            self._is_awaited = False
        elif self._is_awaited and self._ticks % _SILENT_TICKS == 0:
            silence = f"nothing has arrived on {self._source.name}: {self._source.why_silent()}"
            self._report("path", silence)
        if not self._may_edit():
            self._follower.keep_up()
            return
        if not self._source.has_message or time.monotonic() < self._rest_until:
            self._follower.poll()
            return
        started = time.thread_time()
        try:
            self._follower.add_message(self._source.take())
        except InputError as error:
            self._report("path", str(error))
        self._follower.poll()
        self._rest_until = time.monotonic() + (time.thread_time() - started) / _MOST_SHARE_OF_TIME


class _Topic:
    """Most messages are replaced unread, so they stay serialised."""

    def __init__(self, resources: RosResources) -> None:
        self._latest: tuple[bytes, Any] | None = None
        types = (Path, MarkerArray, PoseArray)
        self._subscription = MatchedSubscription(
            resources.node, _NAME, types, qos.LATEST, self._keep, raw=True
        )
        resources.callback(self._subscription.close)
        self.name = self._subscription.name

    @property
    def has_message(self) -> bool:
        return self._latest is not None

    def refresh(self) -> None:
        self._subscription.refresh()

    def why_silent(self) -> str:
        return self._subscription.why_silent()

    def take(self) -> Any:
        assert self._latest is not None
        data, message_type = self._latest
        self._latest = None
        try:
            return deserialize_message(data, message_type)
        except RuntimeError as error:
            raise InputError(f"a message on {self.name} is malformed: {error}") from None

    def _keep(self, data: bytes) -> None:
        self._latest = data, self._subscription.message_type


class _AllPoses:
    """cuVSLAM's service, whose type comes with cuVSLAM and is no dependency of ours."""

    def __init__(self, resources: RosResources) -> None:
        node = resources.node
        self.name = node.resolve_service_name(_NAME)
        try:
            services = importlib.import_module("isaac_ros_visual_slam_interfaces.srv")
        except ImportError:
            raise InputError(
                f"to call {self.name}, source a workspace that has isaac_ros_visual_slam_interfaces"
            ) from None
        self._request = services.GetAllPoses.Request(max_count=MAX_PATH_POSES)
        self._client = node.create_client(services.GetAllPoses, _NAME)
        resources.callback(node.destroy_client, self._client)
        self._reply: Any = None
        self._ticks = 0

    @property
    def has_message(self) -> bool:
        return self._reply is not None and self._reply.done() and self._reply.result().success

    def refresh(self) -> None:
        self._ticks += 1
        is_due = self._ticks >= _TICKS_PER_REQUEST and not self.has_message
        if is_due and self._client.service_is_ready():
            if self._reply is not None:
                self._client.remove_pending_request(self._reply)
            self._reply = self._client.call_async(self._request)
            self._ticks = 0

    def why_silent(self) -> str:
        if self._client.service_is_ready():
            return "cuVSLAM has no poses. Is enable_localization_n_mapping set?"
        return "nothing serves it"

    def take(self) -> Any:
        reply, self._reply = self._reply, None
        return reply.result()
