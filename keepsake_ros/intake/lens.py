"""Undoes lens distortion, so that an image is that of a pinhole camera."""

import functools
import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.calibration import NO_INTRINSICS, Calibration
from keepsake_ros.intake.messages import Metres, Pixels

_FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt")
_FISHEYE_COEFFICIENTS = 4
# Some drivers fill in the coefficients and leave the model's name empty.
_POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "")
_POLYNOMIAL_COEFFICIENTS = 14
# A pinhole image that is any wider spends most of its pixels on its edges.
_WIDEST_VIEW = math.radians(120)
# The view is widened from this many times the lens's focal length, in steps of this ratio.
_NARROWEST_ZOOM = 4.0
_ZOOM_STEP = 0.995
_POINTS_PER_EDGE = 33
# Resampling blurs a little, so a lens that moves no pixel further than this is left alone.
_NEGLIGIBLE_PIXELS = 0.25
# Colour and depth of a few cameras. A 1920x1080 map takes 12 MB.
_CACHED_MAPS = 16


class Lens(NamedTuple):
    """The lens of raw images of one size."""

    camera: Intrinsics
    is_fisheye: bool
    coefficients: tuple[float, ...]

    def pinhole(self) -> Intrinsics:
        """The widest view of the same size in which every pixel comes from the raw image."""
        return _widest_pinhole(self)

    def undistorted_image(self, pixels: Pixels) -> Pixels:
        maps = _maps(self, self.pinhole())
        result = cv2.remap(pixels, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(result, np.uint8)

    def undistorted_depth(self, depth: Metres) -> Metres:
        """A grid of any size over the raw image, as one of the same size over the pinhole's."""
        height, width = depth.shape
        lens = self._replace(camera=as_grid(self.camera, width, height))
        maps = _maps(lens, as_grid(self.pinhole(), width, height), nearest=True)
        # Blending two depths would invent a surface between them.
        result = cv2.remap(depth, *maps, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(result, np.float32)


def lens_of(calibration: Calibration, width: int, height: int) -> Lens | None:
    """None if these images have no distortion that can be undone."""
    model, values = calibration.distortion_model, calibration.distortion
    is_fisheye = model in _FISHEYE_MODELS
    if not _is_distorted(calibration) or lens_fault(calibration) or not width:
        return None
    count = _FISHEYE_COEFFICIENTS if is_fisheye else _POLYNOMIAL_COEFFICIENTS
    coefficients = (*map(float, values), *[0.0] * count)[:count]
    lens = Lens(fitted(calibration.raw, width, height), is_fisheye, coefficients)
    return None if _is_negligible(lens) else lens


def pinhole_of(calibration: Calibration, width: int, height: int) -> Intrinsics:
    """The intrinsics of these images once their distortion is undone, or NO_INTRINSICS."""
    lens = lens_of(calibration, width, height)
    return lens.pinhole() if lens else calibration.intrinsics


def lens_fault(calibration: Calibration) -> str | None:
    """Why the distortion of these images cannot be undone, if they have any."""
    model, values = calibration.distortion_model, calibration.distortion
    if not _is_distorted(calibration):
        return None
    if model not in _FISHEYE_MODELS + _POLYNOMIAL_MODELS:
        return f"the model {model!r} is not plumb_bob, rational_polynomial or equidistant"
    if not all(map(math.isfinite, values)):
        return f"the coefficients {values} are not finite"
    return None


def fitted(camera: Intrinsics, width: int, height: int, fov_deg: float | None = None) -> Intrinsics:
    """The intrinsics that the memory gives an image of this size."""
    rows = intrinsics_rows(np.array(camera, float), 1, np.array([[width, height]]), fov_deg)
    return Intrinsics.from_row(rows[0])


def as_grid(camera: Intrinsics, width: int, height: int) -> Intrinsics:
    """The intrinsics of a grid whose outer edges are the image's."""
    across, down = width / camera.width, height / camera.height
    cx = (camera.cx + 0.5) * across - 0.5
    cy = (camera.cy + 0.5) * down - 0.5
    return Intrinsics(camera.fx * across, camera.fy * down, cx, cy, width, height)


def camera_matrix(camera: Intrinsics) -> Floats:
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]], float)


def _is_distorted(calibration: Calibration) -> bool:
    if calibration.is_rectified or calibration.raw == NO_INTRINSICS:
        return False
    # A fisheye with all coefficients zero is still no pinhole.
    return calibration.distortion_model in _FISHEYE_MODELS or any(calibration.distortion)


@functools.lru_cache(_CACHED_MAPS)
def _is_negligible(lens: Lens) -> bool:
    centre = np.array([lens.camera.cx, lens.camera.cy])
    border = _border(lens.camera)
    points = np.concatenate([border, (border + centre) / 2])
    return bool(
        np.abs(_in_raw_image(lens, lens.camera, points) - points).max() < _NEGLIGIBLE_PIXELS
    )


@functools.lru_cache(_CACHED_MAPS)
def _widest_pinhole(lens: Lens) -> Intrinsics:
    """OpenCV's own choice leaves black corners under strong distortion, and is wrong past 180°."""
    camera = lens.camera
    border = _border(camera)
    last_pixel = border.max(axis=0)
    least_zoom = min(camera.width / (2 * math.tan(_WIDEST_VIEW / 2)) / camera.fx, 1)
    best = camera._replace(fx=_NARROWEST_ZOOM * camera.fx, fy=_NARROWEST_ZOOM * camera.fy)
    radii = np.zeros(len(border))
    while _ZOOM_STEP * best.fx >= least_zoom * camera.fx:
        wider = best._replace(fx=_ZOOM_STEP * best.fx, fy=_ZOOM_STEP * best.fy)
        sources = _in_raw_image(lens, wider, border)
        wider_radii = np.linalg.norm(sources - (camera.cx, camera.cy), axis=1)
        is_inside = ((sources >= 0) & (sources <= last_pixel)).all()
        # Beyond the view that it was fitted to, a polynomial folds back into the image.
        if not is_inside or (wider_radii < radii).any():
            break
        best, radii = wider, wider_radii
    return best


def _border(camera: Intrinsics) -> Floats:
    """(N,2) pixel centres along the four edges."""
    along = np.linspace(0, 1, _POINTS_PER_EDGE)
    shares = [point for t in along for point in ((t, 0), (t, 1), (0, t), (1, t))]
    return np.asarray(np.array(shares) * (camera.width - 1, camera.height - 1), float)


def _in_raw_image(lens: Lens, pinhole: Intrinsics, points: Floats) -> Floats:
    """Where the raw image shows (N,2) pixels of the pinhole's."""
    rays = np.ones((len(points), 1, 3))
    rays[:, 0, :2] = (points - (pinhole.cx, pinhole.cy)) / (pinhole.fx, pinhole.fy)
    project: Any = cv2.fisheye.projectPoints if lens.is_fisheye else cv2.projectPoints
    still = np.zeros(3)
    sources, _ = project(
        rays, still, still, camera_matrix(lens.camera), np.array(lens.coefficients)
    )
    return np.asarray(sources, float).reshape(-1, 2)


@functools.lru_cache(_CACHED_MAPS)
def _maps(
    lens: Lens, pinhole: Intrinsics, nearest: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    module: Any = cv2.fisheye if lens.is_fisheye else cv2
    first, second = module.initUndistortRectifyMap(
        camera_matrix(lens.camera),
        np.array(lens.coefficients),
        np.eye(3),
        camera_matrix(pinhole),
        (pinhole.width, pinhole.height),
        # Fixed-point maps are faster, but round down where the nearest pixel is wanted.
        cv2.CV_32FC1 if nearest else cv2.CV_16SC2,
    )
    return first, second
