"""Groups camera frames into updates, by count or by stamp and never by load."""

import math
from collections.abc import Callable
from typing import NamedTuple

from keepsake_ros.bank.change import Change
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND, Pixels
from keepsake_ros.memory.memory import Memory
from keepsake_ros.settings.camera import CameraSettings

# Bounds a chunk whose stamps barely advance.
_MOST_FRAMES_PER_SPAN = 128


class PosedFrame(NamedTuple):
    stamp_ns: int
    pose: Floats
    intrinsics: Intrinsics
    pixels: Pixels
    # The camera's pose in path_frame, if that is set.
    mount: Floats | None = None


class Chunker:
    def __init__(self, settings: CameraSettings, emit: Callable[[list[PosedFrame]], None]) -> None:
        self._most = settings.chunk or _MOST_FRAMES_PER_SPAN
        self._span_ns = math.inf if settings.chunk else round(settings.chunk_span * SECOND)
        self._emit = emit
        self._last_ns = self.nbytes = 0
        self.frames: list[PosedFrame] = []

    def advance(self, stamp_ns: int) -> None:
        """Takes every image's stamp, so that a chunk closes even if the gate skips the rest."""
        jumped_back, self._last_ns = stamp_ns < self._last_ns, stamp_ns
        if self.frames and (jumped_back or stamp_ns - self.frames[0].stamp_ns >= self._span_ns):
            self.close()

    def add(self, frame: PosedFrame, most_bytes: float = math.inf) -> None:
        self.frames.append(frame)
        self.nbytes += frame.pixels.nbytes
        if len(self.frames) >= self._most or self.nbytes + frame.pixels.nbytes > most_bytes:
            self.close()

    def close(self) -> None:
        frames, self.frames, self.nbytes = self.frames, [], 0
        if frames:
            self._emit(frames)


def remember(memory: Memory, chunk: list[PosedFrame]) -> Change:
    stamps, poses, intrinsics, images, mounts = zip(*chunk, strict=True)
    return memory.update(
        poses,
        images if images[0].size else None,
        intrinsics=intrinsics,
        stamps=stamps,
        mounts=None if mounts[0] is None else mounts,
    )
