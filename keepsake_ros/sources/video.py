"""A video's real frames and their times. What its header declares is only an estimate."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND, LazyImage, Pixels

# FFmpeg's own assumption for a stream that states no rate.
_USUAL_RATE = 25


class Video:
    """Raises InputError if no frame of the file can be decoded."""

    def __init__(self, path: Path, *, upright: bool) -> None:
        """With `upright`, frames are turned as a player would turn them."""
        # Here, since it is slow to load.
        import av

        self._av: Any = av
        self.path = path
        # The prefix keeps FFmpeg from reading a name as an address or a pattern.
        self._address = f"file:{path.absolute()}"
        # Each frame's number by its presentation time. Empty if the file has no such times.
        self._numbers: dict[int, int] = {}
        # Each frame's time, in the order in which they are shown.
        self.times_ns = self._survey()
        self._quarter_turns = self._clockwise_degrees() // 90 if upright else 0

    def frames(self) -> Iterator[LazyImage | None]:
        """One for each of `times_ns`: None for a frame that is corrupt."""
        expected = 0
        for frame in self._decoded():
            number = self._numbers.get(frame.pts, -1) if self._numbers else expected
            if expected <= number < len(self.times_ns):
                yield from [None] * (number - expected)
                yield self._lazy(frame)
                expected = number + 1
        yield from [None] * (len(self.times_ns) - expected)

    def _survey(self) -> list[int]:
        with self._opened() as stream:
            # A cut without encoding keeps the packets before it, marked to be discarded.
            shown = [each.pts for each in self._packets(stream) if not each.is_discard]
            time_base, rate = stream.time_base, stream.average_rate or _USUAL_RATE
            # An AVI holds only the order of decoding.
            is_reordered_avi = stream.container.format.name == "avi" and (
                stream.codec_context.has_b_frames
            )
        first = next(self._decoded(), None)
        if first is None:
            raise self._refusal()
        check_image_size(first.width, first.height)
        has_times = None not in shown and len(set(shown)) == len(shown) and first.pts in shown
        if is_reordered_avi or not has_times:
            return [round(number * SECOND / rate) for number, _ in enumerate(self._decoded())]
        # Packets before the first key frame give no picture.
        times = sorted(time for time in shown if time >= first.pts)
        self._numbers = {time: number for number, time in enumerate(times)}
        return [round(time * time_base * SECOND) for time in times]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            # A playlist must not lead anywhere but to other files.
            options = {"protocol_whitelist": "file"}
            container = self._av.open(self._address, options=options)
        except (self._av.FFmpegError, UnicodeError):
            raise self._refusal() from None
        with container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise self._refusal()
            yield container.streams.video[0]

    def _packets(self, stream: Any) -> Iterator[Any]:
        # A file that was cut short is read up to the cut.
        with suppress(self._av.FFmpegError):
            yield from (packet for packet in stream.container.demux(stream) if packet.size)

    def _decoded(self) -> Iterator[Any]:
        with self._opened() as stream:
            stream.codec_context.thread_type = "AUTO"
            for packet in self._packets(stream):
                with suppress(self._av.FFmpegError):
                    yield from stream.codec_context.decode(packet)
            with suppress(self._av.FFmpegError):
                yield from stream.codec_context.decode(None)

    def _clockwise_degrees(self) -> int:
        """Older versions of PyAV do not give a phone's note of how it was held."""
        capture = cv2.VideoCapture(self._address, cv2.CAP_FFMPEG)
        degrees = capture.get(cv2.CAP_PROP_ORIENTATION_META) if capture.isOpened() else 0
        capture.release()
        return round(degrees)

    def _lazy(self, frame: Any) -> LazyImage:
        def decode() -> Pixels:
            pixels = frame.to_ndarray(format="rgb24")
            return np.ascontiguousarray(np.rot90(pixels, -self._quarter_turns))

        if self._quarter_turns % 2:
            return LazyImage(frame.height, frame.width, decode)
        return LazyImage(frame.width, frame.height, decode)

    def _refusal(self) -> InputError:
        return InputError(f"{self.path} is not a video that can be decoded")
