"""sensor_msgs/Image and CompressedImage as uint8 RGB. Nothing here imports ROS."""

import io
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.intake.levels import FULL_RANGE, Levels, Window
from keepsake_ros.intake.messages import LazyImage, Pixels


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
# A plane of brightness, then one of colour pairs: nv24 has a pair per pixel, the others per 2x2.
_TWO_PLANES = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "nv24": cv2.COLOR_YUV2RGB_NV12,
}
_DEPTH_ENCODINGS = ("16uc1", "32fc1", "64fc1")
_FILE_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")


def encoding_of(message: Any) -> str:
    """An Image's encoding in lower case, or the one that a CompressedImage had before."""
    encoding = message.format if hasattr(message, "format") else message.encoding
    return str(encoding).partition(";")[0].strip().lower()


def open_raw(message: Any, levels: Levels | None = None) -> LazyImage:
    """Checks an Image. Without a stream's `levels`, 16-bit samples keep their high byte."""
    _refuse_depth(message.encoding)
    if message.encoding.lower() in _TWO_PLANES:
        return _open_two_planes(message)
    layout = _LAYOUTS.get(message.encoding.lower())
    if layout is None:
        known = ", ".join([*_LAYOUTS, *_TWO_PLANES])
        raise InputError(f"the image encoding {message.encoding!r} is not one of {known}")
    samples = samples_of(message, f"u{layout.bytes_per_channel}", layout.channels)
    if layout.channels == 2 and message.width % 2:
        raise InputError(f"{_described(message)} needs an even width")
    window = _window(samples, layout, levels)
    return LazyImage(message.width, message.height, lambda: _to_rgb(samples, layout, window))


def _open_two_planes(message: Any) -> LazyImage:
    encoding = message.encoding.lower()
    width, height = message.width, message.height
    check_image_size(width, height)
    has_full_colour = encoding == "nv24"
    if not has_full_colour and (width % 2 or height % 2):
        raise InputError(f"{_described(message)} needs an even width and height")
    rows = 3 * height if has_full_colour else 3 * height // 2
    data = np.frombuffer(message.data, np.uint8)
    # Some drivers give the step as the bytes of both planes over the height.
    is_whole_step = len(data) == message.step * height and len(data) % rows == 0
    step = len(data) // rows if is_whole_step else message.step
    if step < width or len(data) < step * rows:
        needed = max(step, width) * rows
        raise InputError(f"{_described(message)} needs {needed} bytes, but has {len(data)}")

    def decode() -> Pixels:
        planes = data[: step * rows].reshape(rows, step)
        if has_full_colour:
            # OpenCV has no nv24, so this is taken as an nv12 image of twice the size.
            brightness = planes[:height, :width].repeat(2, axis=0).repeat(2, axis=1)
            colour = planes[height:].reshape(height, 2 * step)[:, : 2 * width]
            doubled = cv2.cvtColor(np.vstack([brightness, colour]), _TWO_PLANES[encoding])
            return np.ascontiguousarray(doubled[::2, ::2], np.uint8)
        return np.asarray(cv2.cvtColor(planes[:, :width], _TWO_PLANES[encoding]), np.uint8)

    return LazyImage(width, height, decode)


def samples_of(message: Any, dtype: str, channels: int) -> NDArray[Any]:
    """An (H,W,channels) view of an Image's data, in its own byte order and without its padding."""
    width, height, step = message.width, message.height, message.step
    check_image_size(width, height)
    sample = np.dtype(dtype).newbyteorder(">" if message.is_bigendian else "<")
    row_bytes = width * channels * sample.itemsize
    if step < row_bytes:
        raise InputError(f"{_described(message)} needs a step of {row_bytes}, but declares {step}")
    if len(message.data) < step * (height - 1) + row_bytes:
        raise InputError(
            f"{_described(message)} needs {step * height} bytes, but has {len(message.data)}"
        )
    strides = step, channels * sample.itemsize, sample.itemsize
    return np.ndarray((height, width, channels), sample, message.data, strides=strides)


def open_compressed(data: Any, format: str = "", levels: Levels | None = None) -> LazyImage:
    """`format` is a CompressedImage's. The bytes, not its wording, say which codec it is."""
    original = format.partition(";")[0].strip().lower()
    _refuse_depth(original)
    picture = open_picture(data)
    is_mosaic = original.startswith("bayer") and original in _LAYOUTS
    layout = _LAYOUTS[original if is_mosaic else "mono8"]
    if picture.mode.startswith("I"):
        # The levels must follow every image, whichever of them pass the gate.
        load_picture(picture)
        samples = np.array(picture, np.uint16)
        window = _window(samples, layout, levels)
        return LazyImage(*picture.size, lambda: _to_rgb(samples, layout, window))

    def decode() -> Pixels:
        load_picture(picture)
        if picture.mode == "L":
            return _to_rgb(np.array(picture), layout, FULL_RANGE)
        return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))

    return LazyImage(*picture.size, decode)


def open_picture(data: Any) -> Image.Image:
    """Reads only the header of an image file's bytes."""
    try:
        picture = Image.open(io.BytesIO(data), formats=_FILE_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is too large: {error}") from None
    except (OSError, ValueError):
        raise InputError(f"the data ({len(data)} bytes) is not a JPEG or PNG image") from None
    check_image_size(*picture.size)
    return picture


def load_picture(picture: Image.Image) -> None:
    try:
        picture.load()
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the {picture.format} image is corrupt: {error}") from None


def _described(message: Any) -> str:
    return f"a {message.width}x{message.height} {message.encoding} image"


def _refuse_depth(encoding: str) -> None:
    if encoding.lower() in _DEPTH_ENCODINGS:
        raise InputError(f"{encoding.upper()} is a depth image: use the camera's colour topic")


def _window(samples: NDArray[Any], layout: _Layout, levels: Levels | None) -> Window:
    if levels is None or samples.itemsize == 1:
        return FULL_RANGE
    # Alpha may fill all 16 bits, whatever the colours use.
    colours = samples[..., :3] if layout.channels > 1 else samples
    return levels.window_for(colours, is_grey=layout.to_rgb == cv2.COLOR_GRAY2RGB)


def _to_rgb(samples: NDArray[Any], layout: _Layout, window: Window) -> Pixels:
    pixels = np.ascontiguousarray(window.applied(samples) if samples.itemsize == 2 else samples)
    if layout.to_rgb is None:
        return pixels
    return np.asarray(cv2.cvtColor(pixels, layout.to_rgb), dtype=np.uint8)
