"""Groups camera frames into updates, by count or by stamp and never by load."""

import math
from collections.abc import Callable

from keepsake_ros.intake.messages import SECOND
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.settings.camera import CameraSettings

# Bounds a chunk whose stamps barely advance.
_MOST_FRAMES_PER_SPAN = 128


class Chunker:
    def __init__(self, settings: CameraSettings, emit: Callable[[list[PosedFrame]], None]) -> None:
        self._most_frames = settings.chunk or _MOST_FRAMES_PER_SPAN
        self._span_ns = math.inf if settings.chunk else round(settings.chunk_span * SECOND)
        self._emit = emit
        # The open chunk.
        self.frames: list[PosedFrame] = []
        self.nbytes = 0

    def advance(self, stamp_ns: int) -> None:
        """Takes every image's stamp, so that a chunk closes even if the gate skips the rest."""
        if self.frames and stamp_ns - self.frames[0].stamp_ns >= self._span_ns:
            self.close()

    def add(self, frame: PosedFrame, most_bytes: float = math.inf) -> None:
        self.frames.append(frame)
        self.nbytes += frame.nbytes
        has_room_for_another = self.nbytes + frame.nbytes <= most_bytes
        if len(self.frames) >= self._most_frames or not has_room_for_another:
            self.close()

    def close(self) -> None:
        chunk = self.frames
        self.frames = []
        self.nbytes = 0
        if chunk:
            self._emit(chunk)
