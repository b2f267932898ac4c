"""A memory node, as the loop uses it."""

from collections.abc import Sequence
from functools import partial

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.convert import CAMERA_ITSELF


class RemoteMemory:
    """The loop's poses are always a camera's, so the node must not take any for a robot's."""

    def __init__(self, client: MemoryClient) -> None:
        self._client = client
        self.update = client.update
        self.retrieve = partial(client.retrieve, pose_frame=CAMERA_ITSELF)
        self.render = partial(client.render, pose_frame=CAMERA_ITSELF)

    @property
    def recent(self) -> Sequence[Keyframe]:
        return self._client.recent
