"""Runs a recording through the same intake as the live node, without ROS."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tqdm import tqdm

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.chunker import PosedFrame
from keepsake_ros.intake.corrections import correction_from
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.messages import CameraImage, Message, Transform
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.queues import queue_bytes
from keepsake_ros.memory.memory import Memory
from keepsake_ros.settings.combined import ReplaySettings
from keepsake_ros.sources import Recording


class Account(NamedTuple):
    frames_read: int
    dropped: dict[str, int]
    # The recording's notes, and the first cause of each kind of fault.
    notes: list[str]


def replay(
    recording: Recording,
    settings: ReplaySettings,
    on_chunk: Callable[[list[PosedFrame]], Any],
    memory: Memory | None = None,
) -> Account:
    """Corrected paths and resets apply to `memory`, if there is one."""
    faults: dict[str, str] = {}

    def report(kind: str, cause: str) -> None:
        faults.setdefault(kind, f"{kind}: {cause}")

    frame_counts = FrameCounts(report)
    poses = PoseSource(settings.replace(world_frame=recording.world_frame, camera_frame=""))
    camera = CameraIntake(poses, frame_counts, on_chunk)
    camera.most_bytes = queue_bytes(settings) / 2
    if memory is not None:
        camera.on_reset = memory.reset
    for message in with_progress(recording):
        if isinstance(message, Transform):
            poses.add_transform(message, report)
            camera.poll()
        elif isinstance(message, CameraImage):
            camera.add_image(message)
        elif isinstance(message, Intrinsics):
            camera.add_calibration(message)
        elif memory is not None and (correct := correction_from(message.message, poses, report)):
            camera.flush(await_poses=True)
            try:
                correct(memory)
            except InputError as error:
                report("path", str(error))
    camera.flush()
    if frame_counts.received == frame_counts.dropped.total():
        causes = "; ".join([*faults.values(), *recording.notes])
        raise InputError(f"none of the {frame_counts.received} frames could be used: {causes}")
    dropped = {str(reason): count for reason, count in frame_counts.dropped.items()}
    return Account(frame_counts.received, dropped, [*recording.notes, *faults.values()])


def with_progress(recording: Recording) -> Iterator[Message]:
    """The bar shows only on a terminal."""
    with tqdm(total=recording.frames, unit="frame", disable=None, leave=False) as bar:
        for message in recording.messages():
            yield message
            if isinstance(message, CameraImage):
                bar.update()
