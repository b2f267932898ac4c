"""7-Scenes and 3DMatch: frame-000000.color.png, .depth.png and .pose.txt in one folder."""

from pathlib import Path

from keepsake_ros.sources.dataset import Dataset, Shot
from keepsake_ros.sources.formats.matrices import (
    MATRICES,
    camera_in_matrix,
    camera_of,
    from_matrix,
    numbers_in,
    unstamped,
)
from keepsake_ros.sources.image_files import (
    depth_of,
    entries_of,
    files_in,
    first_existing,
    size_of_first,
)
from keepsake_ros.sources.recording import SourceOptions

_POSE = ".pose.txt"
_INTRINSICS = ("camera-intrinsics.txt", "../camera-intrinsics.txt")
# 7-Scenes has no file of intrinsics. It states those of its Kinect's depth. Those of the colour
# are the ones that work on this data set commonly uses.
_KINECT_SIZE = (640, 480)
_KINECT_COLOUR = (525, 525, 320, 240)
_KINECT_DEPTH = (585, 585, 320, 240)


def find(folder: Path) -> Path | None:
    return folder if any(folder.glob(f"[!.]*{_POSE}")) else None


def recognises(path: Path) -> bool:
    return find(path) is not None


def read(path: Path, options: SourceOptions) -> Dataset:
    folder = path if path.is_dir() else path.parent
    files = [each for each in entries_of(folder) if each.name.endswith(_POSE)]
    placements = [from_matrix(numbers_in(file), file, MATRICES) for file in files]
    trajectory = unstamped(placements, files or [path], MATRICES, options)
    colour = {image.stem: image for image in files_in(folder)}
    images, depths = [], []
    for stamp_ns, file in zip(trajectory.stamps.tolist(), files, strict=True):
        name = file.name.removesuffix(_POSE)
        images.append(Shot(stamp_ns, colour.get(f"{name}.color", folder / f"{name}.color.png")))
        depths.append(Shot(stamp_ns, folder / f"{name}.depth.png"))
    depth = depth_of(depths)

    if intrinsics := first_existing(folder, _INTRINSICS):
        camera = camera_in_matrix(numbers_in(intrinsics), intrinsics)
        return Dataset(trajectory, images, cameras=[(0, camera)], depth=depth, files=[intrinsics])
    if size_of_first(images) != _KINECT_SIZE:
        return Dataset(trajectory, images, depth=depth)
    return Dataset(
        trajectory,
        images,
        cameras=[(0, camera_of(folder, _KINECT_COLOUR, _KINECT_SIZE))],
        depth=depth and depth._replace(camera=camera_of(folder, _KINECT_DEPTH, _KINECT_SIZE)),
        notes=["without camera-intrinsics.txt, the focal lengths are 525, and 585 for depth"],
    )
