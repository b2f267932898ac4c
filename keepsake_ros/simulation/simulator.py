"""A camera that follows a path through a building."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.generation.protocol import Targets
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.level_views import z_up
from keepsake_ros.intake.messages import SECOND, Pixels
from keepsake_ros.simulation.building import ROOM, boxes_around
from keepsake_ros.simulation.paths import camera_path, is_named
from keepsake_ros.simulation.renderer import Renderer
from keepsake_ros.simulation.settings import RATE, SimulatorSettings

# A longer path gets larger rooms, not more.
_MOST_ROOMS_ACROSS = 5


class View(NamedTuple):
    image: Pixels
    # Metres along the optical axis.
    depth: NDArray[np.float32]


class Simulator:
    """The same settings give the same frames. Use it on one thread, in a `with` block."""

    def __init__(self, settings: SimulatorSettings) -> None:
        self.poses = camera_path(settings)
        self.stamps = SECOND + np.arange(len(self.poses)) * SECOND // RATE
        width, height = settings.width, settings.height
        # Pixel centres are at whole numbers, as in CameraInfo.
        centre = (width - 1) / 2, (height - 1) / 2
        self.camera = Intrinsics(width / 2, width / 2, *centre, width, height)
        self._in_building, self._scale = self.poses, 1.0
        if not is_named(settings.path):
            self._in_building = z_up(self.poses, settings.up_axis)
            positions = self._in_building[:, :, 3]
            self._scale = max(np.ptp(positions, axis=0).max() / (_MOST_ROOMS_ACROSS * ROOM), 1.0)
            middle = (positions.min(0) + positions.max(0)) / 2
            positions[:] = (positions - middle) / self._scale + (ROOM / 2, ROOM / 2, 0)
        random = np.random.default_rng([settings.seed, 0])
        boxes = boxes_around(self._in_building[:, :3, 3], random)
        self._renderer = Renderer(boxes, self.camera, random)

    def view(self, frame: int) -> View:
        image, depth = self._renderer.render(self._in_building[frame])
        return View(image, depth * np.float32(self._scale))

    def targets(self, start: int, count: int) -> Targets:
        """Up to that many frames, with what the camera really sees."""
        frames = range(len(self.poses))[start : start + count]
        images, depths = map(np.stack, zip(*map(self.view, frames), strict=True))
        return Targets(self.poses[frames], self.camera, self.stamps[frames], images, depths)

    def __enter__(self) -> "Simulator":
        return self

    def __exit__(self, *exception: object) -> None:
        self._renderer.close()
