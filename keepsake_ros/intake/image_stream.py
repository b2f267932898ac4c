"""The messages of one camera topic as images, whether each stands alone or they form a video."""

from functools import partial
from typing import Any, NoReturn

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.intake.images import open_compressed, open_raw
from keepsake_ros.intake.levels import Levels
from keepsake_ros.intake.messages import CameraImage, LazyImage, stamp_and_frame

FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
VIDEO_TYPES = (FOXGLOVE_VIDEO, FFMPEG_PACKET)
# By a part of a format or of an encoder's name, such as libx264 or hevc_nvenc.
_CODECS = {"264": "h264", "265": "hevc", "hevc": "hevc"}
# A decoder holds back no more frames than this to reorder them.
_MOST_HELD_BACK = 16


class ImageStream:
    """Each message gives one image in the end, though a video's may come a few messages later."""

    def __init__(self) -> None:
        self._levels = Levels()
        self._video: _VideoDecoder | None = None
        self._last_stamp_ns = 0

    def images_in(self, message: Any) -> list[CameraImage]:
        """`message` may also be the InputError of one that could not be read."""
        if isinstance(message, InputError):
            return [_unreadable(self._last_stamp_ns, "", str(message))]
        stamp_ns, frame_id = stamp_and_frame(message)
        self._last_stamp_ns = stamp_ns
        format = message.format if hasattr(message, "format") else message.encoding
        codec = next((codec for part, codec in _CODECS.items() if part in format.lower()), None)
        if codec:
            images = []
            if self._video is None or self._video.codec != codec:
                images = self.finish()
                self._video = _VideoDecoder(codec)
            return images + self._video.decode(bytes(message.data), stamp_ns, frame_id)
        if hasattr(message, "step"):
            return [CameraImage(stamp_ns, frame_id, partial(open_raw, message, self._levels))]
        open_image = partial(open_compressed, message.data, format, self._levels)
        return [CameraImage(stamp_ns, frame_id, open_image)]

    def finish(self) -> list[CameraImage]:
        """The images that a video's decoder still holds."""
        video, self._video = self._video, None
        return video.finish() if video else []


class _VideoDecoder:
    """Every packet must be decoded, but only a frame that passes the gate is converted to RGB."""

    def __init__(self, codec: str) -> None:
        # Here, since few cameras need it and it is slow to load.
        import av

        self.codec = codec
        self._av: Any = av
        self._context = self._av.CodecContext.create(codec, "r")
        # Threads would each hold back a frame.
        self._context.thread_count = 1
        self._frame_id = ""
        # The stamps of the packets that have not given a frame yet.
        self._awaited: list[int] = []

    def decode(self, data: bytes, stamp_ns: int, frame_id: str) -> list[CameraImage]:
        self._frame_id = frame_id
        self._awaited.append(stamp_ns)
        images = []
        # An empty packet would end the stream.
        if data:
            packet = self._av.Packet(len(data))
            packet.update(data)
            packet.pts = stamp_ns
            images = self._images_from(packet)
        if len(self._awaited) > _MOST_HELD_BACK:
            images.append(self._failed(self._awaited.pop(0)))
        return images

    def finish(self) -> list[CameraImage]:
        images = self._images_from(None)
        return images + [self._failed(stamp_ns) for stamp_ns in self._awaited]

    def _images_from(self, packet: Any) -> list[CameraImage]:
        try:
            frames = self._context.decode(packet)
        except self._av.FFmpegError:
            return []
        images = []
        for frame in frames:
            if frame.pts not in self._awaited:
                continue
            # Frames leave in the order of their stamps, so earlier packets have given none.
            images += [self._failed(stamp) for stamp in self._awaited if stamp < frame.pts]
            self._awaited = [stamp for stamp in self._awaited if stamp >= frame.pts]
            self._awaited.remove(frame.pts)
            images.append(CameraImage(frame.pts, self._frame_id, partial(_open_frame, frame)))
        return images

    def _failed(self, stamp_ns: int) -> CameraImage:
        cause = f"a packet of {self.codec} gave no frame: it is corrupt, or came before a key frame"
        return _unreadable(stamp_ns, self._frame_id, cause)


def _open_frame(frame: Any) -> LazyImage:
    check_image_size(frame.width, frame.height)
    return LazyImage(frame.width, frame.height, lambda: frame.to_ndarray(format="rgb24"))


def _unreadable(stamp_ns: int, frame_id: str, cause: str) -> CameraImage:
    def refuse() -> NoReturn:
        raise InputError(cause)

    return CameraImage(stamp_ns, frame_id, refuse)
