"""Where a generator's node gets its targets: a simulator, or a planner's path.

Both give camera poses in the memory's world frame, where its keyframes are.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.errors import InputError
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.generation.settings import GeneratorNodeSettings
from keepsake_ros.geometry.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.convert import CAMERA_ITSELF, intrinsics_from, tensor_from
from keepsake_ros.ros.service_caller import ServiceCaller
from keepsake_ros.ros.status import raise_for
from keepsake_ros.rotations import OPTICAL_IN_BODY
from keepsake_ros.srv import Step

_POLL_SECONDS = 0.05
# A simulator that stays silent for longer has restarted or cannot be heard, and is asked again.
_PATIENCE_SECONDS = 60.0


class SimulatorClient:
    def __init__(self, node: Any, name: str, on_idle: Callable[[], None]) -> None:
        """`on_idle` is called while it waits, and may raise to give up."""
        self._services = ServiceCaller(node, name, {"step": Step})
        self._on_idle = on_idle
        self.finished = False

    def step(self, count: int, memory: MemoryClient) -> Targets | None:
        """The next frames, or None once the path has ended."""
        while not self.finished:
            if (reply := self._ask(count)) is not None:
                self.finished = reply.finished
                if reply.chunk.frames:
                    return _targets_in(reply.chunk, memory)
            time.sleep(_POLL_SECONDS)
            self._on_idle()
        return None

    def close(self) -> None:
        self._services.close()

    def _ask(self, count: int) -> Any:
        """The reply, or None if the simulator is absent or silent."""
        if not self._services.is_ready("step"):
            return None
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with self._services.request("step", Step.Request(frames=count)) as pending:
            while (reply := pending.within(_POLL_SECONDS)) is None:
                self._on_idle()
                if not self._services.is_ready("step"):
                    return None
                if time.monotonic() > deadline:
                    break
        if reply is None:
            self._services.reconnect()
        else:
            raise_for(reply.status)
        return reply


def planned(path: Any, settings: GeneratorNodeSettings, memory: MemoryClient) -> list[Targets]:
    """A nav_msgs/Path in chunks. For a robot's path, the memory applies the camera's mounting."""
    if not path.poses:
        raise InputError("the path has no poses")
    if settings.camera_axes == "body" and not settings.pose_frame:
        poses = memory.camera_poses(path, pose_frame=CAMERA_ITSELF) @ OPTICAL_IN_BODY
    else:
        poses = memory.camera_poses(path, pose_frame=settings.pose_frame, camera=settings.camera)
    path_stamp = nanoseconds(path.header.stamp)
    stamps = np.array([nanoseconds(pose.header.stamp) or path_stamp for pose in path.poses])
    size = np.array([[settings.width, settings.height]], np.float64)
    camera = Intrinsics.from_row(intrinsics_rows(None, 1, size, settings.fov_deg)[0])
    step = settings.frames_per_chunk
    return [
        Targets(poses[start : start + step], camera, stamps[start : start + step])
        for start in range(0, len(poses), step)
    ]


def _targets_in(chunk: Any, memory: MemoryClient) -> Targets:
    frames = chunk.frames
    path = Path(header=chunk.header, poses=[PoseStamped(pose=frame.pose) for frame in frames])
    tensors = [tensor for frame in frames for tensor in frame.tensors]
    depths = [tensor_from(tensor).numpy() for tensor in tensors if tensor.name == DEPTH]
    return Targets(
        memory.camera_poses(path, pose_frame=CAMERA_ITSELF),
        intrinsics_from(frames[0].intrinsics),
        np.array([nanoseconds(frame.stamp) for frame in frames]),
        np.stack([open_raw(frame.image).decode() for frame in frames]),
        np.stack(depths) if depths else None,
    )
