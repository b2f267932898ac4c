"""ScanNet as downloaded: one .sens file of JPEG colour, zlib depth and poses."""

import struct
import zlib
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from keepsake_ros.bank.frames import check_image_size
from keepsake_ros.errors import InputError
from keepsake_ros.intake.depth_images import as_metres
from keepsake_ros.intake.messages import Metres
from keepsake_ros.sources.dataset import Dataset, Depth, Shot
from keepsake_ros.sources.formats.matrices import (
    MATRICES,
    camera_in_matrix,
    from_matrix,
    unstamped,
)
from keepsake_ros.sources.image_files import files_in
from keepsake_ros.sources.recording import SourceOptions

_VERSION = 4
# The version, and the length of the sensor's name, which follows.
_START = struct.Struct("<IQ")
# Intrinsics, then extrinsics, which ScanNet's calibration leaves as the identity.
_CAMERA = struct.Struct("<16f64x")
# The codecs and sizes of colour and depth, depth's units in a metre, and the count of frames.
_STREAMS = struct.Struct("<2i4IfQ")
# The pose, two stamps that may be zero, and the sizes of the colour and the depth that follow.
_FRAME = struct.Struct("<16f16x2Q")
_ZLIB = 1


def find(folder: Path) -> Path | None:
    files = files_in(folder, (".sens",))
    return files[0] if len(files) == 1 else None


def recognises(path: Path) -> bool:
    return path.suffix == ".sens" and not path.is_dir()


def read(path: Path, options: SourceOptions) -> Dataset:
    try:
        with path.open("rb") as file:
            return _read(file, path, options)
    except (struct.error, OverflowError):
        raise InputError(f"{path} ends inside its header") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read(file: BinaryIO, path: Path, options: SourceOptions) -> Dataset:
    def take(layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(file.read(layout.size))

    length = path.stat().st_size
    version, name_length = take(_START)
    if version != _VERSION or name_length > length:
        raise InputError(f"{path} is not a .sens file of version {_VERSION}")
    file.seek(_START.size + name_length)
    colour_matrix, depth_matrix = take(_CAMERA), take(_CAMERA)
    _, depth_codec, *sizes, units_per_metre, declared = take(_STREAMS)

    placements = []
    # The offset and size of each frame's colour, and of its depth.
    spans: list[tuple[tuple[int, int], tuple[int, int]]] = []
    while len(spans) < declared and file.tell() + _FRAME.size <= length:
        *pose, colour_size, depth_size = take(_FRAME)
        start = file.tell()
        if start + colour_size + depth_size > length:
            break
        placements.append(from_matrix(pose, f"{path} frame {len(spans)}", MATRICES))
        spans.append(((start, colour_size), (start + colour_size, depth_size)))
        file.seek(start + colour_size + depth_size)

    trajectory = unstamped(placements, [path], MATRICES, options)
    frames = list(zip(trajectory.stamps.tolist(), spans, strict=True))
    depth = None
    if depth_codec == _ZLIB and units_per_metre > 0:
        depth = Depth(
            [Shot(stamp_ns, path, *span) for stamp_ns, (_, span) in frames],
            partial(_read_depth, *sizes[2:]),
            units_per_metre,
            camera_in_matrix(depth_matrix, path, sizes[2:]),
        )
    is_cut = len(frames) < declared
    return Dataset(
        trajectory,
        [Shot(stamp_ns, path, *span) for stamp_ns, (span, _) in frames],
        cameras=[(0, camera_in_matrix(colour_matrix, path, sizes[:2]))],
        depth=depth,
        notes=[f"{path} ends after {len(frames)} of its {declared} frames"] if is_cut else [],
    )


def _read_depth(width: int, height: int, shot: Shot, units_per_metre: float) -> Metres:
    check_image_size(width, height)
    try:
        data = zlib.decompressobj().decompress(shot.data(), max_length=2 * width * height)
    except zlib.error as error:
        raise InputError(f"a depth image is corrupt: {error}") from None
    return as_metres(np.frombuffer(data, "<u2").reshape(height, width), units_per_metre)
