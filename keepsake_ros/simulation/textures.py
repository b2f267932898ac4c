"""Seeded pictures for walls, no two alike."""

import string

import cv2
import numpy as np

from keepsake_ros.intake.messages import Pixels


def texture(random: np.random.Generator, side: int, shapes: int) -> Pixels:
    """A square pattern with shapes and words scattered on it."""
    picture = _pattern(random, side)
    reach = max(round(side / (2.2 * shapes**0.5)), 3)
    kinds = random.choice(5, 2, replace=False)
    for kind in random.choice(kinds, shapes):
        x, y = random.integers(0, side, 2).tolist()
        size, colour = int(random.integers(reach // 3, reach)), random.integers(0, 256, 3).tolist()
        if kind < 2:
            cv2.circle(picture, (x, y), size, colour, -1 if kind else size // 4 + 1, cv2.LINE_AA)
        elif kind == 2:
            cv2.rectangle(picture, (x - size, y - size // 2), (x + size, y + size), colour, -1)
        elif kind == 3:
            corners = random.integers(-2 * reach, 2 * reach, (3, 2)) + np.array([x, y])
            cv2.fillPoly(picture, [corners.astype(np.int32)], colour, cv2.LINE_AA)
        else:
            word = "".join(random.choice(list(string.ascii_uppercase), 3))
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(picture, word, (x, y), font, size / 18, colour, size // 7 + 1, cv2.LINE_AA)
    return picture


def _pattern(random: np.random.Generator, side: int) -> Pixels:
    def clouds(cells: int) -> np.typing.NDArray[np.floating]:
        noise = random.random((cells, cells), np.float32)
        return np.asarray(
            cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC), np.float32
        )

    down, across = np.mgrid[:side, :side].astype(np.float32) * int(random.integers(6, 20)) / side
    patterns = (
        lambda: across % 1 < 0.5,
        lambda: (across // 1 + down // 1) % 2,
        lambda: (2 * down % 1 < 0.15) | ((across + 2 * down // 1 / 2) % 1 < 0.08),
        lambda: np.hypot(across % 1 - 0.5, down % 1 - 0.5) < 0.3,
        lambda: (down + 3 * clouds(6)) % 1,
        lambda: clouds(14) > 0.5,
    )
    share = patterns[random.integers(len(patterns))]()[..., None]
    first = random.uniform(70, 220, 3)
    colours = first + share * random.uniform(-70, 50, 3)
    picture: Pixels = (
        (colours * (0.85 + 0.25 * clouds(24)[..., None])).clip(0, 255).astype(np.uint8)
    )
    return picture
