"""How far tracked corners lie from where a camera's motion allows them to be."""

import numpy as np

from keepsake_ros.geometry.poses import Floats

_TINY = 1e-12
# Errors below this many pixels are the tracker's own.
TRACKING_NOISE = 0.5


def pair_errors(corners: Floats, motions: Floats, cameras: Floats) -> Floats:
    """(...,P): the median Sampson error of each pair of frames, in the corners' pixels.

    A corner that would lie behind the camera counts as if it were infinitely far away. That also
    covers a camera that only turns, which has no epipolar lines.

    Args:
        corners: (P,2,M,2) positions in both frames.
        motions: (P,4,4): the first camera's pose in the second.
        cameras: (...,P,4): fx, fy, cx and cy.
    """
    focal = cameras[..., None, :2]
    centre = cameras[..., None, 2:]
    first = _rays((corners[:, 0] - centre) / focal)
    second = _rays((corners[:, 1] - centre) / focal)
    rotation = motions[:, :3, :3]
    shift = motions[:, None, :3, 3]

    turned = first @ rotation.swapaxes(1, 2)
    line_in_second = np.cross(shift, turned)
    line_in_first = np.cross(second, shift) @ rotation
    slope = np.hypot(_length(line_in_first), _length(line_in_second))
    sampson = np.abs((second * line_in_second).sum(axis=-1)) / (slope + _TINY)

    at_infinity = turned[..., :2] / np.maximum(turned[..., 2:], _TINY)
    parallax = second[..., :2] - at_infinity
    towards_nearer = shift[..., :2] - shift[..., 2:] * at_infinity
    is_in_front = (parallax * towards_nearer).sum(axis=-1) > _TINY
    # Sampson's error shares the distance between the two frames, and so does this.
    errors = np.where(is_in_front, sampson, _length(parallax) / np.sqrt(2))
    return np.asarray(np.median(errors, axis=-1) * cameras[..., 0])


def misfit(errors: Floats) -> Floats:
    """For averaging over pairs: one that has gone wrong does not outweigh the rest."""
    return np.asarray(np.log(errors + TRACKING_NOISE))


def _rays(points: Floats) -> Floats:
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def _length(vectors: Floats) -> Floats:
    """Within the image's plane."""
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))
