"""Publishes the retained set and its changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.memory.memory import Memory
from keepsake_ros.msg import KeyframeSet, MemoryEvent
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import byte_array, keyframe_message
from keepsake_ros.ros.resources import RosResources

# RViz draws only float32 positions. The exact ones are in the other outputs.
_POINT = np.dtype([*((axis, "<f4") for axis in "xyz"), ("id", "<u4"), ("generated", "<u4")])
_POINT_FIELDS = [
    PointField(
        name=name,
        offset=4 * index,
        datatype=PointField.FLOAT32 if index < 3 else PointField.UINT32,
        count=1,
    )
    for index, name in enumerate(_POINT.names or ())
]


class Outputs:
    def __init__(self, resources: RosResources, memory: Memory, world_frame: str) -> None:
        self._clock = resources.node.get_clock()
        self._memory, self._world_frame = memory, world_frame
        self._events = resources.publisher(MemoryEvent, "~/events", qos.EVENTS)
        self._set = resources.publisher(KeyframeSet, "~/keyframes", qos.LATCHED)
        self._poses = resources.publisher(PoseArray, "~/keyframe_poses", qos.LATCHED)
        self._cloud = resources.publisher(PointCloud2, "~/keyframe_cloud", qos.LATCHED)
        self._publish_set(self.header())

    def header(self) -> Any:
        return Header(stamp=self._clock.now().to_msg(), frame_id=self._world_frame)

    def publish(self, change: Change) -> None:
        """Call on the thread that made the change, before the next one."""
        memory, header = self._memory, self.header()
        if self._events.get_subscription_count():
            event = MemoryEvent(header=header, instance=memory.instance, version=change.version)
            event.admitted = [
                keyframe_message(memory[id], with_pixels=True) for id in change.admitted
            ]
            event.evicted = change.evicted
            self._events.publish(event)
        self._publish_set(header)

    def _publish_set(self, header: Any) -> None:
        # The standard types have no room for a version. They share this header's stamp instead.
        memory, bank = self._memory, self._memory.bank
        message = KeyframeSet(header=header, instance=memory.instance, version=bank.version)
        message.budget, message.pinned = memory.settings.budget, memory.pinned
        message.keyframes = [keyframe_message(each, with_pixels=False) for each in bank.keyframes]
        self._set.publish(message)
        self._poses.publish(PoseArray(header=header, poses=[k.pose for k in message.keyframes]))
        self._cloud.publish(_cloud(header, bank.keyframes))


def _cloud(header: Any, keyframes: Sequence[Keyframe]) -> Any:
    rows = [(*k.pose[:3, 3], k.id % 2**32, k.origin == "generated") for k in keyframes]
    points = np.array(rows, dtype=_POINT)
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=_POINT_FIELDS,
        point_step=_POINT.itemsize,
        row_step=points.nbytes,
        data=byte_array(points),
        is_dense=True,
    )
