"""Where a generator's node gets its targets: a simulator, or a planner's path."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keepsake_ros.depth import DEPTH
from keepsake_ros.errors import InputError
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.generation.settings import GeneratorNodeSettings
from keepsake_ros.geometry import OPTICAL_IN_BODY
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import frame_name, nanoseconds
from keepsake_ros.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.ros.convert import intrinsics_from, poses_from, tensor_from
from keepsake_ros.ros.link import Link
from keepsake_ros.ros.status import raise_for
from keepsake_ros.srv import Step

_POLL = 0.05
# A simulator that stays silent for longer has restarted, and is asked again.
_PATIENCE = 60.0


def simulated(
    link: Link, frames_per_chunk: int, on_idle: Callable[[], None]
) -> Iterator[tuple[str, Targets]]:
    """The frame that the poses are in, and the targets: one at first, and then chunks."""
    count, finished = 1, False
    while not finished:
        reply = _step(link, count, on_idle)
        finished, frames = reply.finished, reply.chunk.frames
        if not frames:
            time.sleep(_POLL)
            continue
        count = frames_per_chunk
        depths = [tensor_from(t).numpy() for f in frames for t in f.tensors if t.name == DEPTH]
        targets = Targets(
            poses_from([frame.pose for frame in frames]),
            intrinsics_from(frames[0].intrinsics),
            np.array([nanoseconds(frame.stamp) for frame in frames]),
            np.stack([open_raw(frame.image).decode() for frame in frames]),
            np.stack(depths) if depths else None,
        )
        yield reply.chunk.header.frame_id, targets


def _step(link: Link, frames: int, on_idle: Callable[[], None]) -> Any:
    while True:
        if link.is_ready("step"):
            with link.request("step", Step.Request(frames=frames)) as pending:
                deadline = time.monotonic() + _PATIENCE
                while time.monotonic() < deadline and link.is_ready("step"):
                    if reply := pending.within(_POLL):
                        raise_for(reply.status)
                        return reply
                    on_idle()
        time.sleep(_POLL)
        on_idle()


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
