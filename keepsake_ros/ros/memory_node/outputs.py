"""Publishes the retained set and its changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.memory.memory import Memory
from keepsake_ros.msg import KeyframeSet, MemoryEvent
from keepsake_ros.ros import qos
from keepsake_ros.ros.clouds import cloud_message
from keepsake_ros.ros.convert import keyframe_message
from keepsake_ros.ros.resources import RosResources

# RViz draws only float32 positions. The exact ones are in the other outputs.
_POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("id", "<u4"), ("generated", "<u4")])


class Outputs:
    def __init__(self, resources: RosResources, memory: Memory) -> None:
        self._clock = resources.node.get_clock()
        self._memory = memory
        self._events = resources.publisher(MemoryEvent, "~/events", qos.EVENTS)
        self._changes = resources.publisher(MemoryEvent, "~/changes", qos.EVENTS)
        self._set = resources.publisher(KeyframeSet, "~/keyframes", qos.LATCHED)
        self._poses = resources.publisher(PoseArray, "~/keyframe_poses", qos.LATCHED)
        self._cloud = resources.publisher(PointCloud2, "~/keyframe_cloud", qos.LATCHED)
        self._publish_set(self.header())

    def header(self) -> Any:
        return Header(stamp=self._clock.now().to_msg(), frame_id=self._memory.world_frame)

    def publish(self, change: Change) -> None:
        """Call it on the thread that made the change, before the next one."""
        header = self.header()
        if change.changed:
            if self._events.get_subscription_count():
                self._events.publish(self._event(header, change, with_pixels=True))
            if self._changes.get_subscription_count():
                self._changes.publish(self._event(header, change, with_pixels=False))
        # A budget that evicts nothing leaves the bank as it was, but the set states the budget.
        if change.changed or self._memory.settings.budget != self._published_budget:
            self._publish_set(header)

    def _event(self, header: Any, change: Change, *, with_pixels: bool) -> Any:
        admitted = [self._memory[id] for id in change.admitted]
        return MemoryEvent(
            header=header,
            instance=self._memory.instance,
            version=change.version,
            admitted=[keyframe_message(keyframe, with_pixels=with_pixels) for keyframe in admitted],
            evicted=change.evicted,
        )

    def _publish_set(self, header: Any) -> None:
        bank = self._memory.bank
        self._published_budget = self._memory.settings.budget
        keyframes = [keyframe_message(keyframe, with_pixels=False) for keyframe in bank.keyframes]
        self._set.publish(
            KeyframeSet(
                header=header,
                instance=bank.instance,
                version=bank.version,
                budget=self._published_budget,
                pinned=self._memory.pinned,
                keyframes=keyframes,
            )
        )
        # The standard types have no room for a version. They share the header's stamp instead.
        self._poses.publish(PoseArray(header=header, poses=[each.pose for each in keyframes]))
        self._cloud.publish(_positions(header, bank.keyframes))


def _positions(header: Any, keyframes: Sequence[Keyframe]) -> Any:
    rows = [
        (*keyframe.pose[:3, 3], keyframe.id % 2**32, keyframe.origin == "generated")
        for keyframe in keyframes
    ]
    return cloud_message(header, np.array(rows, dtype=_POINT))
