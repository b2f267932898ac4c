"""ScanNet as exported: color/0.jpg, depth/0.png, pose/0.txt and intrinsic/."""

from pathlib import Path

from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.sources.dataset import Dataset, Shot
from keepsake_ros.sources.formats.matrices import (
    MATRICES,
    camera_in_matrix,
    from_matrix,
    numbers_in,
    unstamped,
)
from keepsake_ros.sources.image_files import depth_of, files_in, first_existing, size_of_first
from keepsake_ros.sources.recording import SourceOptions

_SENSOR_SIZES = ((1296, 968), (640, 480))
# A principal point lies within this share of the width from the middle of its image.
_NEAR_THE_MIDDLE = 0.1


def find(folder: Path) -> Path | None:
    names = ("pose", "poses")
    places = [folder] if folder.resolve().name in names else [folder / name for name in names]
    return next(filter(recognises, places), None)


def recognises(path: Path) -> bool:
    """A folder with a numbered file for each pose."""
    return any(file.stem.isdigit() for file in path.glob("*.txt"))


def read(path: Path, options: SourceOptions) -> Dataset:
    folder = path if path.is_dir() else path.parent
    scene = folder.resolve().parent
    files = [file for file in files_in(folder, (".txt",)) if file.stem.isdigit()]
    placements = [from_matrix(numbers_in(file), file, MATRICES) for file in files]
    trajectory = unstamped(placements, files or [path], MATRICES, options)
    colour_folder = first_existing(scene, ("color", "rgb", "images")) or scene / "color"
    colour = {image.stem: image for image in files_in(colour_folder)}
    images, depths = [], []
    for stamp_ns, file in zip(trajectory.stamps.tolist(), files, strict=True):
        images.append(Shot(stamp_ns, colour.get(file.stem, colour_folder / f"{file.stem}.jpg")))
        depths.append(Shot(stamp_ns, scene / "depth" / f"{file.stem}.png"))

    colour_file, depth_file = (
        # The second is the layout of the scannet_frames_25k subset.
        first_existing(scene, (f"intrinsic/intrinsic_{kind}.txt", f"intrinsics_{kind}.txt"))
        for kind in ("color", "depth")
    )
    depth = depth_of(depths)
    if depth and depth_file:
        depth = depth._replace(camera=_camera(depth_file, depths))
    return Dataset(
        trajectory,
        images,
        cameras=[(0, _camera(colour_file, images))] if colour_file else [],
        depth=depth,
        files=[file for file in (colour_file, depth_file) if file],
    )


def _camera(path: Path, shots: list[Shot]) -> Calibration:
    """The exporter can resize the images, but leaves the intrinsics as the sensor's."""
    numbers = numbers_in(path)
    camera = camera_in_matrix(numbers, path).raw
    for width, height in filter(None, (size_of_first(shots), *_SENSOR_SIZES)):
        offset = max(abs(camera.cx - width / 2), abs(camera.cy - height / 2))
        if offset < _NEAR_THE_MIDDLE * width:
            return camera_in_matrix(numbers, path, (width, height))
    return Calibration(camera)
