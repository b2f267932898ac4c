"""Runs a recording through the same intake as the live node, without ROS."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tqdm import tqdm

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import InputError
from keepsake_ros.intake.camera import CameraIntake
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
from keepsake_ros.intake.slam.follower import Edit, Follower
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
    on_edit: Callable[[Change], object] | None = None,
) -> Account:
    """Reads the whole recording. Raises InputError if no frame of it can be used.

    `on_chunk` gets the chunks that the node would give its memory. Before that, `on_frame` gets
    every frame that has a pose, and whether it passed the gate. Loop closures and resets apply
    to `memory`, if there is one, and `on_edit` gets what each changed.
    """
    recording, settings = with_conventions(recording, settings)
    faults: dict[str, str] = {}

    def report(kind: str, cause: str) -> None:
        faults.setdefault(kind, f"{kind}: {cause}")

    def emit(chunk: list[PosedFrame]) -> None:
        if follower:
            follower.place(chunk)
        on_chunk(chunk)

    def apply(edit: Edit) -> None:
        try:
            change = edit()
        except InputError as error:
            report("path", str(error))
            return
        if on_edit and change.changed:
            on_edit(change)

    counts = FrameCounts(report)
    poses = PoseSource(settings.replace(world_frame=recording.world_frame, camera_frame=""))
    camera = CameraIntake(poses, counts, emit)
    camera.most_bytes = queue_bytes(settings) / 2
    camera.on_frame = on_frame
    camera.depth.expects_images = recording.has_depth
    follower = None
    if memory is not None:
        camera.on_reset = partial(apply, memory.reset)
        follower = Follower(poses, [camera], memory, apply, report)
    for message in with_progress(recording):
        if isinstance(message, Transform):
            poses.add_transform(message, report)
            camera.poll()
            if follower:
                follower.add_transform(message)
                if follower.is_due:
                    follower.poll()
        elif isinstance(message, CameraImage):
            camera.add_image(message)
        elif isinstance(message, DepthImage):
            camera.add_depth(message)
        elif isinstance(message, DepthCalibration):
            camera.add_depth_calibration(message.calibration)
        elif not isinstance(message, CorrectedPath):
            camera.add_calibration(message)
        elif follower:
            follower.add_message(message.message)
    camera.flush()
    if follower:
        follower.finish()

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
