"""Runs a recording through the same intake as the live node, without ROS."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tqdm import tqdm

from keepsake_ros.errors import InputError
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.chunker import PosedFrame
from keepsake_ros.intake.ledger import Ledger
from keepsake_ros.intake.messages import CameraImage, Message, Transform
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.settings import CameraSettings
from keepsake_ros.sources import Recording


class Account(NamedTuple):
    frames_read: int
    dropped: dict[str, int]
    # The recording's notes, and the first cause of each kind of fault.
    notes: list[str]


def replay(
    recording: Recording, settings: CameraSettings, on_chunk: Callable[[list[PosedFrame]], Any]
) -> Account:
    faults: dict[str, str] = {}

    def report(kind: str, cause: str) -> None:
        faults.setdefault(kind, f"{kind}: {cause}")

    ledger = Ledger(report)
    poses = PoseSource(settings.replace(world_frame=recording.world_frame, camera_frame=""))
    camera = CameraIntake(poses, ledger, on_chunk)
    for message in with_progress(recording):
        if isinstance(message, Transform):
            try:
                poses.history.add(message)
            except InputError as error:
                report("bad_pose", str(error))
            camera.poll()
        elif isinstance(message, CameraImage):
            camera.add_image(message)
        else:
            camera.add_calibration(message)
    camera.flush()
    if ledger.received == ledger.dropped.total():
        causes = "; ".join([*faults.values(), *recording.notes])
        raise InputError(f"none of the {ledger.received} frames could be used: {causes}")
    dropped = {str(reason): count for reason, count in ledger.dropped.items()}
    return Account(ledger.received, dropped, [*recording.notes, *faults.values()])


def with_progress(recording: Recording) -> Iterator[Message]:
    """The bar shows only on a terminal."""
    with tqdm(total=recording.frames, unit="frame", disable=None, leave=False) as bar:
        for message in recording.messages():
            yield message
            if isinstance(message, CameraImage):
                bar.update()
