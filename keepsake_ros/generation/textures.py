"""Seeded pictures for walls, no two alike."""

import string

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsake_ros.intake.messages import Pixels

_SHAPES = ("ring", "disc", "rectangle", "triangle", "word")
_PATTERNS = ("stripes", "chequers", "bricks", "dots", "waves", "blotches")
_FILLED = -1


def texture(random: np.random.Generator, side: int, shapes: int) -> Pixels:
    """A (side,side,3) pattern with that many shapes, of two kinds, scattered on it."""
    picture = _wallpaper(random, side)
    largest = max(round(side / (2.2 * shapes**0.5)), 3)
    kinds = random.choice(len(_SHAPES), 2, replace=False)
    for kind in random.choice(kinds, shapes):
        _draw(picture, _SHAPES[kind], largest, random)
    return picture


def _draw(picture: Pixels, shape: str, largest: int, random: np.random.Generator) -> None:
    x, y = random.integers(0, len(picture), 2).tolist()
    size = int(random.integers(largest // 3, largest))
    colour = random.integers(0, 256, 3).tolist()
    if shape == "ring":
        cv2.circle(picture, (x, y), size, colour, size // 4 + 1, cv2.LINE_AA)
    elif shape == "disc":
        cv2.circle(picture, (x, y), size, colour, _FILLED, cv2.LINE_AA)
    elif shape == "rectangle":
        cv2.rectangle(picture, (x - size, y - size // 2), (x + size, y + size), colour, _FILLED)
    elif shape == "triangle":
        corners = random.integers(-2 * largest, 2 * largest, (3, 2)) + np.array([x, y])
        cv2.fillPoly(picture, [corners.astype(np.int32)], colour, cv2.LINE_AA)
    else:
        word = "".join(random.choice(list(string.ascii_uppercase), 3))
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(picture, word, (x, y), font, size / 18, colour, size // 7 + 1, cv2.LINE_AA)


def _wallpaper(random: np.random.Generator, side: int) -> Pixels:
    """Two colours in a pattern, unevenly lit."""
    pattern = _pattern(random, side)[..., None]
    ground = random.uniform(70, 220, 3)
    colours = ground + pattern * random.uniform(-70, 50, 3)
    light = 0.85 + 0.25 * _clouds(random, side, cells=24)[..., None]
    return np.asarray((colours * light).clip(0, 255), np.uint8)


def _pattern(random: np.random.Generator, side: int) -> NDArray[np.float32]:
    """(side,side) shares of the second colour."""
    repeats = int(random.integers(6, 20))
    down, across = np.mgrid[:side, :side].astype(np.float32) * repeats / side
    match _PATTERNS[random.integers(len(_PATTERNS))]:
        case "stripes":
            shares = across % 1 < 0.5
        case "chequers":
            shares = (across // 1 + down // 1) % 2
        case "bricks":
            course = 2 * down // 1
            shares = (2 * down % 1 < 0.15) | ((across + course / 2) % 1 < 0.08)
        case "dots":
            shares = np.hypot(across % 1 - 0.5, down % 1 - 0.5) < 0.3
        case "waves":
            shares = (down + 3 * _clouds(random, side, cells=6)) % 1
        case _:
            shares = _clouds(random, side, cells=14) > 0.5
    return np.asarray(shares, np.float32)


def _clouds(random: np.random.Generator, side: int, cells: int) -> NDArray[np.float32]:
    noise = random.random((cells, cells), np.float32)
    return np.asarray(cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)
