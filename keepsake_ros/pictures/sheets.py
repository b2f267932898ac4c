"""Keyframes as pictures for people."""

import math
from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.intake.messages import Pixels

BACKGROUND = (24, 26, 30)
INK = (235, 235, 235)
_CAPTION_HEIGHT = 26
_GAP = 4
_LABEL_HEIGHT = 18
_CHARACTER_WIDTH = 8
_FONT_SCALE = 0.45
# A grid without tiles still needs room for its caption.
_EMPTY_TILE_WIDTH = 80
ItemT = TypeVar("ItemT")


def evenly(items: Sequence[ItemT], most: int) -> list[ItemT]:
    """All the items, or that many of them from the first to the last."""
    picks = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[index] for index in picks]


def blank(width: int, height: int) -> Pixels:
    return np.tile(np.full((1, width, 3), BACKGROUND, np.uint8), (height, 1, 1))


def write(picture: Pixels, text: str, at: tuple[int, int], colour: Sequence[int] = INK) -> None:
    cv2.putText(picture, text, at, cv2.FONT_HERSHEY_SIMPLEX, _FONT_SCALE, colour, 1, cv2.LINE_AA)


def shrunk(image: Pixels, width: int, height: int) -> Pixels:
    """Scaled to fit in that size, with its proportions kept."""
    scale = min(width / image.shape[1], height / image.shape[0])
    size = max(int(image.shape[1] * scale), 1), max(int(image.shape[0] * scale), 1)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), dtype=np.uint8)


def tile(image: Pixels | None, label: str, width: int) -> Pixels:
    """A labelled 4:3 thumbnail that keeps the image's own proportions."""
    height = width * 3 // 4
    picture = blank(width, height)
    if image is not None:
        small = shrunk(image, width, height)
        down, across, _ = small.shape
        left, top = (width - across) // 2, (height - down) // 2
        picture[top : top + down, left : left + across] = small
    return labelled(picture, label)


def keyframe_tile(keyframe: Keyframe, label: str, width: int) -> Pixels:
    return tile(None if keyframe.image is None else keyframe.image.numpy(force=True), label, width)


def labelled(image: Pixels, label: str) -> Pixels:
    """A copy with the label in its top left corner."""
    picture = image.copy()
    picture[:_LABEL_HEIGHT, : _CHARACTER_WIDTH * (len(label) + 1)] = BACKGROUND
    write(picture, label, (3, 13))
    return picture


def grid(tiles: Sequence[Pixels], columns: int) -> Pixels:
    """Tiles of one size, row by row."""
    height, width = tiles[0].shape[:2] if tiles else (0, _EMPTY_TILE_WIDTH)
    rows = math.ceil(len(tiles) / columns)
    picture = blank(columns * (width + _GAP), rows * (height + _GAP))
    for index, thumbnail in enumerate(tiles):
        row, column = divmod(index, columns)
        top, left = row * (height + _GAP), column * (width + _GAP)
        picture[top : top + height, left : left + width] = thumbnail
    return picture


def sheet(tiles: Sequence[Pixels], caption: str, columns: int) -> Pixels:
    """A grid under a caption."""
    body = grid(tiles, columns)
    heading = blank(body.shape[1], _CAPTION_HEIGHT)
    write(heading, caption, (3, 18))
    return np.vstack([heading, body])
