"""Where a generator's node gets its targets: a simulator, or a planner's path."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.errors import InputError
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.generation.settings import GeneratorNodeSettings
from keepsake_ros.geometry.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import frame_name, nanoseconds
from keepsake_ros.ros.convert import intrinsics_from, poses_from, tensor_from
from keepsake_ros.ros.service_caller import ServiceCaller
from keepsake_ros.ros.status import raise_for
from keepsake_ros.rotations import OPTICAL_IN_BODY
from keepsake_ros.srv import Step

_POLL = 0.05
# A simulator that stays silent for longer has restarted, and is asked again.
_PATIENCE = 60.0


class SimulatorClient:
    def __init__(self, node: Any, name: str, on_idle: Callable[[], None]) -> None:
        self._services, self._on_idle = ServiceCaller(node, name, {"step": Step}), on_idle
        self.finished, self.frame_id = False, ""

    def step(self, count: int) -> Targets | None:
        """None once the path has ended."""
        while not self.finished:
            reply = self._ask(count)
            self.finished, frames = reply.finished, reply.chunk.frames
            if not frames:
                time.sleep(_POLL)
                continue
            self.frame_id = reply.chunk.header.frame_id
            depths = [tensor_from(t).numpy() for f in frames for t in f.tensors if t.name == DEPTH]
            return Targets(
                poses_from([frame.pose for frame in frames]),
                intrinsics_from(frames[0].intrinsics),
                np.array([nanoseconds(frame.stamp) for frame in frames]),
                np.stack([open_raw(frame.image).decode() for frame in frames]),
                np.stack(depths) if depths else None,
            )
        return None

    def close(self) -> None:
        self._services.close()

    def _ask(self, count: int) -> Any:
        services = self._services
        while True:
            if services.is_ready("step"):
                with services.request("step", Step.Request(frames=count)) as pending:
                    deadline = time.monotonic() + _PATIENCE
                    while time.monotonic() < deadline and services.is_ready("step"):
                        if reply := pending.within(_POLL):
                            raise_for(reply.status)
                            return reply
                        self._on_idle()
            time.sleep(_POLL)
            self._on_idle()


def planned(path: Any, settings: GeneratorNodeSettings) -> list[Targets]:
    """A nav_msgs/Path of camera poses, in chunks."""
    if not path.poses:
        raise InputError("the path has no poses")
    if {frame_name(p.header.frame_id) for p in path.poses} - {"", frame_name(path.header.frame_id)}:
        raise InputError(f"every pose should be in the path's frame, {path.header.frame_id!r}")
    poses = poses_from([each.pose for each in path.poses])
    if settings.camera_axes == "body":
        poses = poses @ OPTICAL_IN_BODY
    own = (nanoseconds(each.header.stamp) for each in path.poses)
    stamps = np.array([stamp or nanoseconds(path.header.stamp) for stamp in own])
    size = np.array([[settings.width, settings.height]], np.float64)
    camera = Intrinsics.from_row(intrinsics_rows(None, 1, size, settings.fov_deg)[0])
    step = settings.frames_per_chunk
    return [
        Targets(poses[start : start + step], camera, stamps[start : start + step])
        for start in range(0, len(poses), step)
    ]
