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
_MOST_PIXELS = 1e9
# Cameras whose numbers are within this share of each other's are one camera.
_SAME_CAMERA = 0.01


class Intrinsics(NamedTuple):
    """In pixels, for an image of the given size. A size of zero means the image's own.

    As in OpenCV and ROS, the centre of the top left pixel is at (0, 0).
    """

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

    Raises:
        InputError: The shape is wrong, or the numbers are not finite, positive and in pixels.
    """
    from_fov = _from_fov(np.full((count, 2), NOMINAL_SIZE) if sizes is None else sizes, fov_deg)
    if given is None:
        return from_fov

    rows = _as_rows(given, count)
    absent = ~rows[:, :4].any(axis=1)
    unsized = ~rows[:, 4:].any(axis=1)
    rows[unsized, 4:] = (np.rint(2 * rows[:, 2:4]) if sizes is None else sizes)[unsized]
    fx, fy, _, _, width, height = rows.T
    is_positive = np.minimum.reduce([fx, fy, width, height]) >= 1
    is_finite = (np.abs(rows) < _MOST_PIXELS).all(axis=1)
    valid = absent | (is_positive & is_finite & (MOST_WIDTH_PER_FOCAL * fx >= width))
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


def target_rows(given: Floats, count: int, known: Intrinsics | None, fov_deg: float) -> Floats:
    """The same for cameras that have no image.

    One without a size takes that of the `known` camera, if its other numbers are that camera's.
    Otherwise its principal point is taken as the centre of an image with even sides.
    """
    rows = _as_rows(given, count)
    unsized = rows[:, :4].any(axis=1) & ~rows[:, 4:].any(axis=1)
    rows[unsized, 4:] = 2 * np.ceil(rows[unsized, 2:4].round(1))
    if known is not None:
        is_known = np.isclose(rows[:, :4], known[:4], rtol=_SAME_CAMERA, atol=1).all(axis=1)
        rows[unsized & is_known, 4:] = known[4:]
    return intrinsics_rows(rows, count, None, fov_deg)


def _from_fov(sizes: Floats, fov_deg: float | None) -> Floats:
    rows = np.zeros((len(sizes), 6))
    rows[:, 4:] = sizes
    if fov_deg:
        rows[:, :2] = sizes[:, :1] * (0.5 / math.tan(math.radians(fov_deg) / 2))
        rows[:, 2:4] = sizes / 2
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
