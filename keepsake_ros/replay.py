"""Runs a recording through the same intake as the live node, without ROS."""

from collections.abc import Iterable
from typing import NamedTuple

from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.chunker import PosedFrame, remember
from keepsake_ros.intake.ledger import Ledger
from keepsake_ros.intake.messages import CameraImage, Message, Transform
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.memory import Memory
from keepsake_ros.settings import ReplaySettings


class Replay(NamedTuple):
    memory: Memory
    ledger: Ledger
    # The first cause of each kind of fault.
    faults: dict[str, str]


def replay(messages: Iterable[Message], settings: ReplaySettings) -> Replay:
    memory = Memory(settings)
    faults: dict[str, str] = {}

    def report(kind: str, cause: str) -> None:
        faults.setdefault(kind, cause)

    def update(chunk: list[PosedFrame]) -> None:
        remember(memory, chunk)

    ledger, poses = Ledger(report), PoseSource(settings)
    camera = CameraIntake(poses, ledger, update)
    for message in messages:
        if isinstance(message, Transform):
            poses.add_transform(message)
            camera.poll()
        elif isinstance(message, CameraImage):
            camera.add_image(message)
        else:
            camera.add_calibration(message)
    camera.flush()
    return Replay(memory, ledger, faults)
