"""A camera that follows a path through a building."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.errors import InputError
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.level_views import z_up
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND, Pixels
from keepsake_ros.measures.revisits import retraced
from keepsake_ros.simulation.building import ROOM, boxes_around
from keepsake_ros.simulation.paths import camera_path, is_named
from keepsake_ros.simulation.renderer import Renderer
from keepsake_ros.simulation.settings import RATE, SimulatorSettings

# Three of colour and four of depth.
BYTES_PER_PIXEL = 7
# A longer path gets larger rooms, not more.
_MOST_ROOMS_ACROSS = 5


class View(NamedTuple):
    image: Pixels
    # (H,W) metres along the optical axis.
    depth: NDArray[np.float32]


class Simulator:
    """The same settings give the same frames. Use it on one thread, in a `with` block.

    Attributes:
        poses: (N,4,4) camera-to-world.
        stamps: (N,) nanoseconds.
        camera: The intrinsics of every frame.
    """

    def __init__(self, settings: SimulatorSettings, cache_mb: float = 0) -> None:
        """The latest `cache_mb` of views are kept, so that they need not be drawn again."""
        path = camera_path(settings)
        frames = np.arange(0, len(path), settings.every)
        if len(frames) < 2 or (retraced(path) and frames[-1] != len(path) - 1):
            raise InputError(f"every should divide the path's {len(path) - 1} steps")
        self.poses = path[frames]
        self.stamps = SECOND + frames * SECOND // RATE
        width, height = settings.width, settings.height
        # Pixel centres are at whole numbers, as in CameraInfo.
        centre = (width - 1) / 2, (height - 1) / 2
        self.camera = Intrinsics(width / 2, width / 2, *centre, width, height)

        self._scale = 1.0
        if not is_named(settings.path):
            path, self._scale = _fitted(z_up(path, settings.up_axis))
        self._poses_in_building = path[frames]
        random = np.random.default_rng([settings.seed, 0])
        self._renderer = Renderer(boxes_around(path[:, :3, 3], random), self.camera, random)
        self._first_at_pose = {again: first for first, again in retraced(self.poses)}
        cached_views = int(cache_mb * 1e6) // (BYTES_PER_PIXEL * width * height)
        self._cached_view = lru_cache(cached_views)(self._draw)

    def view(self, frame: int) -> View:
        """What the camera really sees. The arrays may be shared: copy before changing them."""
        return self._cached_view(self._first_at_pose.get(frame, frame))

    def targets(self, start: int, count: int) -> Targets:
        """Up to that many frames, with what the camera really sees."""
        frames = range(len(self.poses))[start : start + count]
        views = [self.view(frame) for frame in frames]
        images = np.stack([view.image for view in views])
        depths = np.stack([view.depth for view in views])
        return Targets(self.poses[frames], self.camera, self.stamps[frames], images, depths)

    def _draw(self, frame: int) -> View:
        image, depth = self._renderer.render(self._poses_in_building[frame])
        return View(image, depth * np.float32(self._scale))

    def __enter__(self) -> "Simulator":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cached_view.cache_clear()
        self._renderer.close()


def _fitted(path: Floats) -> tuple[Floats, float]:
    """The path around the first room's centre, shrunk if it is large, and by what factor."""
    positions = path[:, :3, 3]
    scale = max(np.ptp(positions, axis=0).max() / (_MOST_ROOMS_ACROSS * ROOM), 1.0)
    middle = (positions.min(0) + positions.max(0)) / 2
    fitted = path.copy()
    fitted[:, :3, 3] = (positions - middle) / scale + (ROOM / 2, ROOM / 2, 0)
    return fitted, scale
