"""Publishes the retained set and its changes."""

from typing import Any

from std_msgs.msg import Header

from keepsake_ros.bank.change import Change
from keepsake_ros.memory.memory import Memory
from keepsake_ros.msg import MemoryEvent
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import keyframe_message
from keepsake_ros.ros.memory_node.outputs.retained_set import Listing, RetainedSet
from keepsake_ros.ros.resources import RosResources


class Outputs:
    def __init__(self, resources: RosResources, memory: Memory) -> None:
        self._clock = resources.node.get_clock()
        self._memory = memory
        self._events = resources.publisher(MemoryEvent, "~/events", qos.EVENTS)
        self._changes = resources.publisher(MemoryEvent, "~/changes", qos.EVENTS)
        self._set = RetainedSet(resources, self._listing(self.header()))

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
        if change.changed or self._memory.settings.budget != self._set.latest.budget:
            self._set.publish(self._listing(header))

    def _event(self, header: Any, change: Change, *, with_pixels: bool) -> Any:
        admitted = [self._memory[id] for id in change.admitted]
        return MemoryEvent(
            header=header,
            instance=self._memory.instance,
            version=change.version,
            admitted=[keyframe_message(keyframe, with_pixels=with_pixels) for keyframe in admitted],
            evicted=change.evicted,
        )

    def _listing(self, header: Any) -> Listing:
        return Listing(header, self._memory.bank, self._memory.settings.budget)
