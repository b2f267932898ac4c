"""A COLMAP model, as text or binary: world-to-camera poses for images that it names."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keepsake_ros.errors import InputError
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.sources.dataset import Dataset, Shot
from keepsake_ros.sources.formats.matrices import camera_of, from_quaternion, unstamped
from keepsake_ros.sources.image_files import first_existing
from keepsake_ros.sources.recording import PoseFile, SourceOptions, natural_key
from keepsake_ros.sources.table import NUMBER, Row, Table

_WRITTEN = PoseFile(quaternion_order="wxyz", direction="world-to-camera")
_PLACES = (".", "sparse/0", "sparse", "colmap/sparse/0", "0")
_FILES = [
    f"{name}{suffix}" for name in ("images", "cameras", "points3D") for suffix in (".bin", ".txt")
]
_IMAGE_ROW = "'IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME'"
_IMAGE_FIELDS = 10
# In the order of their numbers: the parameters, and the distortion's name in ROS. A name that the
# intake does not know makes it say that the distortion is not undone.
_MODELS = {
    "SIMPLE_PINHOLE": ("f cx cy", ""),
    "PINHOLE": ("fx fy cx cy", ""),
    "SIMPLE_RADIAL": ("f cx cy k1", "plumb_bob"),
    "RADIAL": ("f cx cy k1 k2", "plumb_bob"),
    "OPENCV": ("fx fy cx cy k1 k2 p1 p2", "plumb_bob"),
    "OPENCV_FISHEYE": ("fx fy cx cy k1 k2 k3 k4", "equidistant"),
    "FULL_OPENCV": ("fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6", "rational_polynomial"),
    "FOV": ("fx fy cx cy omega", "FOV"),
    "SIMPLE_RADIAL_FISHEYE": ("f cx cy k1", "equidistant"),
    "RADIAL_FISHEYE": ("f cx cy k1 k2", "equidistant"),
    "THIN_PRISM_FISHEYE": ("fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1", "THIN_PRISM_FISHEYE"),
}
_POINT_BYTES = 24


class _Image(NamedTuple):
    name: str
    camera: int
    # qw, qx, qy, qz, tx, ty, tz.
    pose: Sequence[float]


def find(folder: Path) -> Path | None:
    # Other data sets have an images.txt too.
    models = (first_existing(folder / place, ("cameras.bin", "cameras.txt")) for place in _PLACES)
    return next((model for model in models if model and recognises(model)), None)


def recognises(path: Path) -> bool:
    return path.name in _FILES and path.with_stem("images").is_file()


def read(path: Path, options: SourceOptions) -> Dataset:
    images_file = path.with_stem("images") if path.name in _FILES else path
    cameras_file = path.with_stem("cameras")
    is_binary = path.suffix == ".bin"
    listed = list((_binary_images if is_binary else _text_images)(images_file))
    listed.sort(key=lambda image: natural_key(image.name))
    placements = [from_quaternion([*i.pose[4:], *i.pose[1:4], i.pose[0]], _WRITTEN) for i in listed]
    trajectory = unstamped(placements, [images_file], _WRITTEN, options)
    stamped = list(zip(trajectory.stamps.tolist(), listed, strict=True))

    cameras = []
    if cameras_file.exists():
        known = dict((_binary_cameras if is_binary else _text_cameras)(cameras_file))
        if unknown := [image for image in listed if image.camera not in known]:
            raise InputError(
                f"{cameras_file} lacks camera {unknown[0].camera}, of {unknown[0].name}"
            )
        cameras = [(stamp_ns, known[image.camera]) for stamp_ns, image in stamped]
    folder = _images_folder(path, listed)
    return Dataset(
        trajectory,
        [Shot(stamp_ns, folder / image.name) for stamp_ns, image in stamped],
        cameras=cameras,
        files=[cameras_file],
        notes=["a COLMAP model is in metres only if it was scaled to them"],
    )


def _images_folder(model: Path, listed: list[_Image]) -> Path:
    """The model lies up to three folders below the one that holds images/."""
    above = list(model.resolve().parents)[:4]
    places = [folder / name for folder in above for name in ("images", ".")]
    found = (place for place in places if any((place / image.name).is_file() for image in listed))
    return next(found, places[0])


def _camera(
    place: object, model: str, size: Sequence[float], values: Sequence[float]
) -> Calibration:
    if model not in _MODELS:
        raise InputError(f"{place}: the camera model {model} is not one of {', '.join(_MODELS)}")
    names, distortion_model = _MODELS[model]
    if len(values) != len(names.split()):
        raise InputError(f"{place}: a {model} camera should have the parameters {names}")
    if names.startswith("f "):
        values = [values[0], *values]
    return camera_of(place, values[:4], size, distortion_model, values[4:])


def _text_cameras(path: Path) -> Iterator[tuple[int, Calibration]]:
    for row in Table(path).rows():
        if len(row.fields) < 4 or not row.fields[0].isdigit():
            raise row.refuse("'CAMERA_ID MODEL WIDTH HEIGHT PARAMS...'")
        numbers = row.numbers(range(2, len(row.fields)))
        yield int(row.fields[0]), _camera(row.place, row.fields[1], numbers[:2], numbers[2:])


def _text_images(path: Path) -> Iterator[_Image]:
    for row in Table(path, most_fields=_IMAGE_FIELDS).rows():
        if _lists_points(row):
            continue
        if len(row.fields) != _IMAGE_FIELDS or not row.fields[8].isdigit():
            raise row.refuse(_IMAGE_ROW)
        yield _Image(row.fields[9].replace("\\", "/"), int(row.fields[8]), row.numbers(range(1, 8)))


def _lists_points(row: Row) -> bool:
    """Each image's second line. Tools that write a model often leave it out, or empty."""
    words = row.text.split()
    return len(words) % 3 == 0 and bool(NUMBER.fullmatch(words[-1]))


class _Binary:
    """Reads little-endian records. Mapping the file skips each image's points unread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.offset = 0
        try:
            with path.open("rb") as file:
                self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path}: {error}") from None

    def take(self, layout: str) -> tuple[Any, ...]:
        start = self.offset
        self.offset += struct.calcsize(f"<{layout}")
        if self.offset > len(self._data):
            raise InputError(f"{self._path} is cut short, or is not part of a COLMAP model")
        return struct.unpack_from(f"<{layout}", self._data, start)

    def name(self) -> str:
        length = max(self._data.find(b"\0", self.offset) - self.offset, 0)
        return str(self.take(f"{length}sx")[0], errors="surrogateescape").replace("\\", "/")


def _binary_cameras(path: Path) -> Iterator[tuple[int, Calibration]]:
    file = _Binary(path)
    for _ in range(*file.take("Q")):
        camera, number, *size = file.take("IiQQ")
        model = dict(enumerate(_MODELS)).get(number, f"number {number}")
        count = len(_MODELS[model][0].split()) if model in _MODELS else 0
        yield camera, _camera(path, model, size, file.take(f"{count}d"))


def _binary_images(path: Path) -> Iterator[_Image]:
    file = _Binary(path)
    for _ in range(*file.take("Q")):
        _, *pose, camera = file.take("I7dI")
        yield _Image(file.name(), camera, pose)
        (points,) = file.take("Q")
        file.offset += points * _POINT_BYTES
