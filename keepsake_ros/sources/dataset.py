"""What every format on disk is read as, before its images are paired with its poses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.depth_images import MILLIMETRES
from keepsake_ros.intake.messages import Metres, Transform
from keepsake_ros.sources.recording import PoseFile


class Trajectory(NamedTuple):
    """Camera-to-world poses with optical axes, in the order of stamps. A lost pose is NaN."""

    stamps: NDArray[np.int64]
    # (N,7): the position, then the quaternion as x, y, z, w.
    placements: Floats
    files: list[Path]
    pose_file: PoseFile
    # Otherwise its rows have no stamps, and these only keep them in order.
    has_stamps: bool = True
    # The poses are those of a body that carries the camera.
    tracks_body: bool = False
    notes: tuple[str, ...] = ()

    def transforms(self, parent: str, child: str) -> Iterator[Transform]:
        for stamp, placement in zip(self.stamps, self.placements, strict=True):
            values = tuple(placement.tolist())
            yield Transform(int(stamp), parent, child, values[:3], values[3:])


class Shot(NamedTuple):
    """One colour or depth image on disk."""

    stamp_ns: int
    path: Path
    # Where it lies in a file that holds several. A size of -1 is the rest of the file.
    offset: int = 0
    size: int = -1

    def data(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                return file.read(self.size)
        except OSError as error:
            raise InputError(error.strerror or str(error)) from None


class Depth(NamedTuple):
    shots: Sequence[Shot]
    # Takes the units in a metre, which apply to integers. Raises ValueError for a bad file.
    read: Callable[[Shot, float], Metres]
    units_per_metre: float = MILLIMETRES
    # None if it covers the colour image's view.
    camera: Calibration | None = None


@dataclass(frozen=True)
class Dataset:
    """Its stamps are all on one clock. Whatever the files lack is left empty."""

    trajectory: Trajectory | None = None
    images: Sequence[Shot] = ()
    # The images' stamps are real. Otherwise they only tie the parts together.
    has_stamps: bool = False
    # In place of images.
    video: Path | None = None
    # The stamps of a video's frames, if they are not those of the poses.
    frame_stamps: Sequence[int] = ()
    # The stamp of a video's time zero, if the format fixes it.
    video_start_ns: int | None = None
    # Each holds from its stamp on, and the first also before. Sizes are fitted to the images.
    cameras: Sequence[tuple[int, Calibration]] = ()
    depth: Depth | None = None
    # The camera's pose in the body.
    mount: Floats | None = None
    # What was read, beside the trajectory and the images.
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()
