"""Keyframes as pictures for people."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from keepsake_ros.intake.messages import Pixels

BACKGROUND = (24, 26, 30)
INK = (235, 235, 235)
_CAPTION_HEIGHT = 26
_GAP = 4


def blank(width: int, height: int) -> Pixels:
    return np.full((height, width, 3), BACKGROUND, dtype=np.uint8)


def write(picture: Pixels, text: str, at: tuple[int, int], colour: Sequence[int] = INK) -> None:
    cv2.putText(picture, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)


def tile(image: Pixels | None, label: str, width: int) -> Pixels:
    """A labelled 4:3 thumbnail that keeps the image's own proportions."""
    height = width * 3 // 4
    picture = blank(width, height)
    if image is not None:
        scale = min(width / image.shape[1], height / image.shape[0])
        across, down = (max(int(side * scale), 1) for side in image.shape[1::-1])
        left, top = (width - across) // 2, (height - down) // 2
        small = cv2.resize(image, (across, down), interpolation=cv2.INTER_AREA)
        picture[top : top + down, left : left + across] = small
    picture[:18, : 8 * len(label) + 8] = BACKGROUND
    write(picture, label, (3, 13))
    return picture


def sheet(tiles: Sequence[Pixels], caption: str, columns: int) -> Pixels:
    height, width = (side + _GAP for side in (tiles[0].shape[:2] if tiles else (0, 80)))
    picture = blank(columns * width, _CAPTION_HEIGHT + math.ceil(len(tiles) / columns) * height)
    write(picture, caption, (3, 18))
    for index, thumbnail in enumerate(tiles):
        top, left = _CAPTION_HEIGHT + index // columns * height, index % columns * width
        picture[top : top + height - _GAP, left : left + width - _GAP] = thumbnail
    return picture
