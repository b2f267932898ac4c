"""Pinhole cameras."""

import math
from typing import NamedTuple

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats

# Stands in where there is neither an image nor intrinsics. Only its aspect matters.
NOMINAL_SIZE = (640, 480)
# Shorter focal lengths see over 175 degrees, and come from normalised intrinsics.
MOST_WIDTH_PER_FOCAL = 50


class Intrinsics(NamedTuple):
    """In pixels, for an image of the given size. A size of zero means the image's own."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int = 0
    height: int = 0

    @classmethod
    def from_row(cls, row: Floats) -> "Intrinsics":
        fx, fy, cx, cy, width, height = row.tolist()
        return cls(fx, fy, cx, cy, round(width), round(height))

    def corner_rays(self) -> Floats:
        """(4,3) rays through the image's corners, clockwise from the top left, at unit depth."""
        left, right = -self.cx / self.fx, (self.width - self.cx) / self.fx
        top, bottom = -self.cy / self.fy, (self.height - self.cy) / self.fy
        return np.array([[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]])


def intrinsics_rows(
    given: Floats | None, count: int, sizes: Floats | None, fov_deg: float | None
) -> Floats:
    """(count,6) rows of fx, fy, cx, cy, width, height, fitted to images of (count,2) sizes.

    `given` is one camera or one per frame: a K matrix, or a row with or without the size.
    None, or a row of zeros, takes the field of view. Without one, it stays zeros.
    """
    focal = 0.5 / math.tan(math.radians(fov_deg) / 2) if fov_deg else 0
    per_pixel = np.array([[focal, focal, 0.5, 0, 1, 0], [0, 0, 0, 0.5, 0, 1]])
    from_fov: Floats = (np.full((count, 2), NOMINAL_SIZE) if sizes is None else sizes) @ per_pixel
    if fov_deg is None:
        from_fov[:, :4] = 0
    if given is None:
        return from_fov

    rows = _as_rows(given, count)
    absent = ~rows[:, :4].any(axis=1)
    unsized = ~rows[:, 4:].any(axis=1)
    rows[unsized, 4:] = (np.rint(2 * rows[:, 2:4]) if sizes is None else sizes)[unsized]
    in_pixels = (rows[:, (0, 1, 4, 5)] >= 1).all(axis=1) & (
        MOST_WIDTH_PER_FOCAL * rows[:, 0] >= rows[:, 4]
    )
    valid = absent | in_pixels & (np.abs(rows) < 1e9).all(axis=1)
    if not valid.all():
        raise InputError(
            f"intrinsics {rows[~valid][0].tolist()} should be finite and in pixels, "
            "with positive focal lengths and sizes"
        )
    rows[absent] = from_fov[absent]
    if sizes is not None:
        rows[:, :4] *= np.tile(sizes / rows[:, 4:], 2)
        rows[:, 4:] = sizes
    return rows


def _as_rows(given: Floats, count: int) -> Floats:
    if given.ndim >= 2 and given.shape[-2:] == (3, 3):
        if not np.allclose(given[..., 2, :], (0, 0, 1)):
            raise InputError("an intrinsic matrix should end in 0 0 1: is it transposed?")
        given = given[..., (0, 1, 0, 1), (0, 1, 2, 2)]
    if given.shape not in [(*many, width) for many in ((), (1,), (count,)) for width in (4, 6)]:
        raise InputError(
            "intrinsics should be (fx, fy, cx, cy[, width, height]) or a 3x3 matrix, "
            f"once or for each of the {count} poses, not of shape {given.shape}"
        )
    rows = np.zeros((count, 6))
    rows[:, : given.shape[-1]] = given
    return rows
