"""Runs a recording through the same intake as the live node, without ROS."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tqdm import tqdm

from keepsake_ros.errors import InputError
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.corrections import correction_from
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.messages import (
    CameraImage,
    CorrectedPath,
    DepthCalibration,
    DepthImage,
    Message,
    Transform,
)
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.queues import queue_bytes
from keepsake_ros.memory.memory import Memory
from keepsake_ros.settings.combined import ReplaySettings
from keepsake_ros.sources import Recording
from keepsake_ros.sources.conventions import with_conventions


class Account(NamedTuple):
    frames_read: int
    dropped: dict[str, int]
    # The recording's notes, and the first cause of each kind of fault.
    notes: list[str]
    # Among those that passed the gate.
    frames_with_depth: int = 0


def replay(
    recording: Recording,
    settings: ReplaySettings,
    on_chunk: Callable[[list[PosedFrame]], Any],
    memory: Memory | None = None,
    on_frame: Callable[[PosedFrame, bool], object] | None = None,
) -> Account:
    """Reads the whole recording. Raises InputError if no frame of it can be used.

    `on_chunk` gets the chunks that the node would give its memory. Before that, `on_frame` gets
    every frame that has a pose, and whether it passed the gate. Corrected paths and resets apply
    to `memory`, if there is one.
    """
    recording, settings = with_conventions(recording, settings)
    faults: dict[str, str] = {}

    def report(kind: str, cause: str) -> None:
        faults.setdefault(kind, f"{kind}: {cause}")

    counts = FrameCounts(report)
    poses = PoseSource(settings.replace(world_frame=recording.world_frame, camera_frame=""))
    camera = CameraIntake(poses, counts, on_chunk)
    camera.most_bytes = queue_bytes(settings) / 2
    camera.on_frame = on_frame
    camera.depth.expects_images = recording.has_depth
    if memory is not None:
        camera.on_reset = memory.reset
    for message in with_progress(recording):
        if isinstance(message, Transform):
            poses.add_transform(message, report)
            camera.poll()
        elif isinstance(message, CameraImage):
            camera.add_image(message)
        elif isinstance(message, DepthImage):
            camera.add_depth(message)
        elif isinstance(message, DepthCalibration):
            camera.add_depth_calibration(message.calibration)
        elif not isinstance(message, CorrectedPath):
            camera.add_calibration(message)
        elif memory is not None and (correction := correction_from(message.message, poses, report)):
            camera.prepare_for(correction)
            try:
                correction.apply(memory)
            except InputError as error:
                report("path", str(error))
    camera.flush()

    if counts.received == counts.dropped.total():
        causes = "; ".join([*faults.values(), *recording.notes])
        raise InputError(f"none of the {counts.received} frames could be used: {causes}")
    if recording.has_depth and not counts.with_depth:
        report("depth", "no frame had a depth image within max_depth_gap of its stamp")
    dropped = {str(reason): count for reason, count in counts.dropped.items()}
    notes = [*recording.notes, *faults.values()]
    return Account(counts.received, dropped, notes, counts.with_depth)


def with_progress(recording: Recording) -> Iterator[Message]:
    """The bar shows only on a terminal."""
    with tqdm(total=recording.frames, unit="frame", disable=None, leave=False) as bar:
        for message in recording.messages():
            yield message
            if isinstance(message, CameraImage):
                bar.update()
