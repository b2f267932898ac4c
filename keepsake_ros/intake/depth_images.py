"""Depth as an Image, as compressedDepth or as a file's bytes, in metres."""

import struct
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.depth import in_metres
from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.intake.images import encoding_of, load_picture, open_picture, samples_of
from keepsake_ros.intake.messages import DepthImage, Metres, stamp_and_frame

DEPTH_DTYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4", "64fc1": "f8"}
# In ROS, floats are metres and integers millimetres (REP 118).
MILLIMETRES = 1000.0
# compressedDepth starts with a format code and the two constants that quantised float depth.
_HEADER = struct.Struct("<iff")
_RVL_SIZE = struct.Struct("<II")


def from_depth(message: Any, units_per_metre: float = MILLIMETRES) -> DepthImage:
    """From an Image or a CompressedImage. Nothing is checked until it is decoded."""

    def decode() -> Metres:
        samples = _decompressed(message) if hasattr(message, "format") else _raw(message)
        return as_metres(samples, units_per_metre)

    return DepthImage(*stamp_and_frame(message), len(message.data), decode)


def decode_depth_file(data: bytes, units_per_metre: float) -> Metres:
    """From a 16-bit PNG or a float TIFF."""
    return as_metres(_picture_samples(data), units_per_metre)


def as_metres(samples: NDArray[Any], units_per_metre: float) -> Metres:
    if samples.dtype.kind == "f":
        return in_metres(torch.from_numpy(samples.astype(np.float32))).numpy()
    as_if_millimetres = in_metres(torch.from_numpy(samples.astype(np.int32)))
    return (as_if_millimetres * (MILLIMETRES / units_per_metre)).numpy()


def _raw(message: Any) -> NDArray[Any]:
    dtype = DEPTH_DTYPES.get(encoding_of(message))
    if dtype is None:
        raise InputError(f"depth should be 16UC1, mono16 or 32FC1, not {message.encoding!r}")
    return samples_of(message, dtype, channels=1)[..., 0]


def _decompressed(message: Any) -> NDArray[Any]:
    data = bytes(message.data)
    if "compressedDepth" not in message.format:
        return _picture_samples(data)
    if len(data) < _HEADER.size + _RVL_SIZE.size:
        raise InputError(f"the compressedDepth image has only {len(data)} bytes")
    payload = data[_HEADER.size :]
    samples = _rvl_samples(payload) if "rvl" in message.format else _picture_samples(payload)
    if encoding_of(message) != "32fc1":
        return samples
    # Float depth was stored as its quantised inverse, with 0 for unknown.
    _, scale, offset = _HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(samples > 0, scale / (samples.astype(np.float32) - offset), np.nan)


def _picture_samples(data: bytes) -> NDArray[Any]:
    picture = open_picture(data)
    if not picture.mode.startswith(("I", "F")):
        raise InputError(f"depth needs one channel of 16 bits or more, not {picture.mode} pixels")
    load_picture(picture)
    return np.asarray(picture)


def _rvl_samples(data: bytes) -> NDArray[np.uint16]:
    """RVL (Wilson, 2017) repeats: a count of zeros, a count of other pixels, and their steps."""
    width, height = _RVL_SIZE.unpack_from(data)
    check_image_size(width, height)
    numbers = _rvl_numbers(data[_RVL_SIZE.size :])
    is_known = np.zeros(width * height, bool)
    is_step = np.zeros(len(numbers), bool)
    pixel = position = 0
    while pixel < len(is_known) and position + 2 <= len(numbers):
        zeros, known = numbers[position : position + 2].tolist()
        if zeros < 0 or known < 0 or zeros + known == 0:
            break
        is_known[pixel + zeros : pixel + zeros + known] = True
        is_step[position + 2 : position + 2 + known] = True
        pixel += zeros + known
        position += 2 + known
    if pixel != len(is_known) or position > len(numbers):
        raise InputError("the RVL depth image is corrupt")
    # Even numbers are steps up, and odd ones steps down.
    zigzag = numbers[is_step]
    samples = np.zeros(width * height, np.uint16)
    samples[is_known] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return samples.reshape(height, width)


def _rvl_numbers(data: bytes) -> NDArray[np.int64]:
    """Each nibble has three bits of a number, lowest first, and a top bit if more follow."""
    words = np.frombuffer(data, "<u4", len(data) // 4)
    octets = words.astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 0b1111], axis=1).ravel()
    is_first = np.concatenate([[True], nibbles[:-1] < 0b1000])[: len(nibbles)]
    starts = np.flatnonzero(is_first)
    places = np.arange(len(nibbles)) - starts[np.cumsum(is_first) - 1]
    return np.add.reduceat((nibbles & 0b111).astype(np.int64) << (3 * places), starts)
