"""A seeded change of appearance, as a diffusion model invents something different each time."""

import cv2
import numpy as np

from keepsake_ros.generation.warp import Surface
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels

# In levels of 255. It puts two inventions of one view about 15 dB apart.
STRENGTH = 34.0
_WAVES = 16
_WAVELENGTHS = (0.5, 5.0)
_STRIDE = 4


class Invention:
    """Waves of colour that are fixed in the world, so that one invention agrees with itself."""

    def __init__(self, random: np.random.Generator, origin: Floats) -> None:
        self._origin = origin
        directions, colours = (_unit(random.normal(size=(3, _WAVES))) for _ in range(2))
        waves = directions * 2 * np.pi / np.geomspace(*_WAVELENGTHS, _WAVES)
        self._waves = waves.astype(np.float32)
        self._phases = random.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)
        self._colours = (colours.T * STRENGTH * (6 / _WAVES) ** 0.5).astype(np.float32)

    def apply(self, image: Pixels, surface: Surface) -> Pixels:
        points = surface.points(self._origin, min(_STRIDE, *image.shape[:2]))
        tint = np.sin(points.reshape(-1, 3) @ self._waves + self._phases) @ self._colours
        whole = cv2.resize(tint.reshape(points.shape).astype(np.int16), image.shape[1::-1])
        return np.asarray(cv2.add(image, whole, dtype=cv2.CV_8U), np.uint8)


def _unit(columns: Floats) -> Floats:
    return np.asarray(columns / np.linalg.norm(columns, axis=0))
