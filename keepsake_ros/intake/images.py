"""sensor_msgs/Image and CompressedImage as uint8 RGB. Nothing here imports ROS."""

import io
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import CameraImage, LazyImage, Pixels, frame_name, nanoseconds


class _Layout(NamedTuple):
    channels: int
    bytes_per_channel: int
    to_rgb: int | None


_COLOURS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # ROS names a Bayer pattern from its first row, and OpenCV from its second.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_LAYOUTS = {
    f"{name}{8 * size}": _Layout(channels, size, to_rgb)
    for name, (channels, to_rgb) in _COLOURS.items()
    for size in (1, 2)
}
_LAYOUTS |= {"8uc1": _LAYOUTS["mono8"], "8uc3": _LAYOUTS["bgr8"], "8uc4": _LAYOUTS["bgra8"]}
_LAYOUTS |= dict.fromkeys(("yuv422", "uyvy"), _Layout(2, 1, cv2.COLOR_YUV2RGB_UYVY))
_LAYOUTS |= dict.fromkeys(("yuv422_yuy2", "yuyv"), _Layout(2, 1, cv2.COLOR_YUV2RGB_YUY2))
_DEPTH_ENCODINGS = ("16uc1", "32fc1", "64fc1")


def from_image(message: Any) -> CameraImage:
    """From an Image or a CompressedImage."""

    def open_image() -> LazyImage:
        if hasattr(message, "format"):
            return open_compressed(message.data, message.format)
        return open_raw(message)

    header = message.header
    return CameraImage(nanoseconds(header.stamp), frame_name(header.frame_id), open_image)


def is_depth(message: Any) -> bool:
    encoding = message.format.partition(";")[0] if hasattr(message, "format") else message.encoding
    return encoding.strip().lower() in _DEPTH_ENCODINGS


def open_raw(message: Any) -> LazyImage:
    width, height, step = message.width, message.height, message.step
    _refuse_depth(message.encoding)
    layout = _LAYOUTS.get(message.encoding.lower())
    if layout is None:
        raise InputError(
            f"the image encoding {message.encoding!r} is not one of {', '.join(_LAYOUTS)}"
        )
    check_image_size(width, height)
    row = width * layout.channels * layout.bytes_per_channel
    described = f"a {width}x{height} {message.encoding} image"
    if step < row:
        raise InputError(f"{described} needs a step of {row}, but declares {step}")
    if len(message.data) < step * (height - 1) + row:
        raise InputError(f"{described} needs {step * height} bytes, but has {len(message.data)}")
    if layout.channels == 2 and width % 2:
        raise InputError(f"{described} needs an even width")

    def decode() -> Pixels:
        size = layout.bytes_per_channel
        high_byte = 0 if message.is_bigendian else size - 1
        shape, strides = (height, width, layout.channels), (step, layout.channels * size, size)
        return _to_rgb(np.ndarray(shape, np.uint8, message.data, high_byte, strides), layout)

    return LazyImage(width, height, decode)


def open_compressed(data: Any, format: str = "") -> LazyImage:
    """`format` is a CompressedImage's. The bytes, not its wording, say which codec it is."""
    original = format.partition(";")[0].strip().lower()
    _refuse_depth(original)
    try:
        image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP"))
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is too large: {error}") from None
    except (OSError, ValueError):
        raise InputError(f"the data ({len(data)} bytes) is not a JPEG or PNG image") from None
    check_image_size(*image.size)

    def decode() -> Pixels:
        try:
            image.load()
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"the {image.format} image is corrupt: {error}") from None
        if image.mode != "L" and not image.mode.startswith("I"):
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))
        grey = np.asarray(image) >> (0 if image.mode == "L" else 8)
        mosaic = original.startswith("bayer") and original in _LAYOUTS
        return _to_rgb(grey.astype(np.uint8), _LAYOUTS[original if mosaic else "mono8"])

    return LazyImage(*image.size, decode)


def _refuse_depth(encoding: str) -> None:
    if encoding.lower() in _DEPTH_ENCODINGS:
        raise InputError(f"{encoding.upper()} is a depth image: use the camera's colour topic")


def _to_rgb(pixels: Pixels, layout: _Layout) -> Pixels:
    pixels = np.ascontiguousarray(pixels)
    if layout.to_rgb is None:
        return pixels
    return np.asarray(cv2.cvtColor(pixels, layout.to_rgb), dtype=np.uint8)
