"""What the reference generator makes up: the look of surfaces, their depth's error, and rooms.

Each is drawn anew for a chunk and is fixed in the world, so a chunk agrees with itself. Points are
(3,H,W) float32 arrays of world positions, relative to a place near the camera.
"""

from functools import lru_cache
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsake_ros.generation.textures import texture
from keepsake_ros.intake.messages import Pixels

Grid: TypeAlias = NDArray[np.float32]

_TEXTURE_SIDE, _TEXTURE_SHAPES = 192, 40
# A texture spans this many typical depths: 5 m in the simulator's rooms.
_TEXTURE_SPAN = 1.7
# Each texture is kept at several blurs, so that far surfaces do not flicker.
_BLURS = (0.4, 0.9, 1.8, 3.6, 7.2)
# How brightly each of the six ways that a surface can face is lit.
_LIGHT = (0.75, 0.85, 0.7, 0.9, 0.8, 0.7)
# Parallel walls show different parts of their texture.
_SLIDE = 0.37
_ERROR_WAVES = 8
# In typical depths.
_ERROR_WAVELENGTHS = (1.0, 4.0)
_ERROR_STRIDE = 4


class Decor:
    """New wallpaper, shapes and words for every surface. It never sees a true pixel."""

    def __init__(self, random: np.random.Generator, typical_depth: float) -> None:
        self._texels_per_metre = _TEXTURE_SIDE / (_TEXTURE_SPAN * typical_depth)
        self._shift = random.uniform(0, _TEXTURE_SIDE, (3, 1, 1)).astype(np.float32)
        self._atlas = _atlas(int(random.integers(2**63)))

    def paint(self, points: Grid) -> Pixels:
        """The (H,W,3) colours of a camera's surface points."""
        texels = points * np.float32(self._texels_per_metre) + self._shift
        rightwards, downwards = _slopes(texels, 1, 0), _slopes(texels, 0, 1)
        normal_x, normal_y, normal_z = np.cross(rightwards, downwards, axis=0)
        faces_z = np.abs(normal_z) > np.maximum(np.abs(normal_x), np.abs(normal_y))
        faces_x = ~faces_z & (np.abs(normal_x) > np.abs(normal_y))

        def by_facing(if_x: Grid, if_y: Grid, if_z: Grid) -> Grid:
            return np.where(faces_z, if_z, np.where(faces_x, if_x, if_y))

        x, y, z = texels
        across = by_facing(y + _SLIDE * x, x + _SLIDE * y, x + _SLIDE * z)
        down = by_facing(-z, -z, y)
        way = 4 * faces_z + 2 * faces_x + (by_facing(normal_x, normal_y, normal_z) > 0)
        area_per_pixel = np.sqrt(normal_x**2 + normal_y**2 + normal_z**2)
        blur = (np.log2(area_per_pixel + 1) / 2).clip(0, len(_BLURS) - 1).round()
        top = (way.astype(np.float32) * len(_BLURS) + blur) * _TEXTURE_SIDE
        colours = cv2.remap(self._atlas, _folded(across), _folded(down) + top, cv2.INTER_LINEAR)
        return np.asarray(colours, np.uint8)


class DepthError:
    """Slow waves of relative error, like those of a network that estimates depth."""

    def __init__(self, random: np.random.Generator, spread: float, typical_depth: float) -> None:
        directions = random.normal(size=(_ERROR_WAVES, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        wavelengths = typical_depth * np.geomspace(*_ERROR_WAVELENGTHS, _ERROR_WAVES)
        self._frequencies = 2 * np.pi * directions / wavelengths[:, None]
        self._phases = random.uniform(0, 2 * np.pi, _ERROR_WAVES)
        self._amplitude = spread * (2 / _ERROR_WAVES) ** 0.5

    def factors(self, points: Grid) -> Grid:
        """(H,W) factors near 1, by which to multiply the depth of these points."""
        some = points[:, ::_ERROR_STRIDE, ::_ERROR_STRIDE].transpose(1, 2, 0)
        waves = np.sin(some @ self._frequencies.T + self._phases).sum(axis=2)
        factors = np.exp(self._amplitude * waves).astype(np.float32)
        return np.asarray(cv2.resize(factors, (points.shape[2], points.shape[1])), np.float32)


def room_depth(rays: Grid, position: Grid, low: Grid, high: Grid) -> Grid:
    """The (H,W) depth of the inside of a box, for (3,H,W) rays of unit depth from (3,) in it."""
    walls = np.where(rays > 0, (high - position)[:, None, None], (position - low)[:, None, None])
    return np.asarray(1 / (np.abs(rays) / walls).max(axis=0), np.float32)


# Policies that run side by side invent the same things, and making textures takes a while.
@lru_cache(maxsize=1)
def _atlas(seed: int) -> Pixels:
    """A texture for each way that a surface can face, at each blur, one below the other."""
    random = np.random.default_rng(seed)
    pictures = []
    for light in _LIGHT:
        lit = cv2.convertScaleAbs(texture(random, _TEXTURE_SIDE, _TEXTURE_SHAPES), alpha=light)
        pictures += [cv2.GaussianBlur(lit, (0, 0), blur) for blur in _BLURS]
    return np.vstack(pictures)


def _slopes(grids: Grid, across: int, down: int) -> Grid:
    return np.array([cv2.Sobel(grid, -1, across, down, ksize=1, scale=0.5) for grid in grids])


def _folded(texels: Grid) -> Grid:
    """Places in one texture, which is mirrored at its edges."""
    last = _TEXTURE_SIDE - 1
    return np.asarray(np.abs(texels - 2 * last * np.round(texels / (2 * last))), np.float32)
