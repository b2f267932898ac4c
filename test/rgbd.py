"""A scene whose colour and depth are known along any ray, and cameras that film it."""

import numpy as np

from keepsake_ros import Intrinsics

WALL, BOARD = 4.0, 2.0
COLOUR = Intrinsics(120, 122, 81, 58, 160, 120)


def rays_of(camera, model="", coefficients=()):
    """(H,W,3) rays at unit depth. The lens models are inverted here, without OpenCV."""
    columns, rows = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
    seen_x, seen_y = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy
    x, y = seen_x, seen_y
    if model == "equidistant":
        radius = np.maximum(np.hypot(x, y), 1e-9)
        angle = radius
        for _ in range(30):
            angle = radius / np.polyval([*coefficients[::-1], 1], angle**2)
        stretch = np.tan(np.minimum(angle, 1.5)) / radius
        x, y = x * stretch, y * stretch
    elif model:
        k1, k2, p1, p2, k3, k4, k5, k6 = [*coefficients, 0, 0, 0][:8]
        for _ in range(30):
            r2 = x**2 + y**2
            radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
            x, y = (
                (seen_x - 2 * p1 * x * y - p2 * (r2 + 2 * x**2)) / radial,
                (seen_y - 2 * p2 * x * y - p1 * (r2 + 2 * y**2)) / radial,
            )
    return np.dstack([x, y, np.ones_like(x)])


def film(rays, pose=None):
    """The pixels and depth of a slanted wall, with a board before it. No colour is near black."""
    pose = np.eye(4) if pose is None else pose
    origin, directions = pose[:3, 3], rays @ pose[:3, :3].T
    normal = np.array([0.1, 0, 1])
    to_wall = (WALL - origin @ normal) / (directions @ normal)
    to_board = (BOARD - origin[2]) / directions[..., 2]
    on_board = (np.abs(origin + directions * to_board[..., None])[..., :2] < 0.4).all(-1)
    depth = np.where(on_board, to_board, to_wall)
    points = origin + directions * depth[..., None]
    pixels = np.dstack([150 + 90 * np.sin(2 * points[..., :2]), np.where(on_board, 240, 60)])
    return pixels.astype(np.uint8), depth.astype(np.float32)


def moved(x=0.0, turn_deg=0.0):
    """Sideways, and turned about the vertical."""
    cosine, sine = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    return np.array([[cosine, 0, sine, x], [0, 1, 0, 0], [-sine, 0, cosine, 0], [0, 0, 0, 1]])


def grid_of(camera, shape):
    """The camera of a grid over the same view."""
    down, across = shape[0] / camera.height, shape[1] / camera.width
    centre = (camera.cx + 0.5) * across - 0.5, (camera.cy + 0.5) * down - 0.5
    return Intrinsics(camera.fx * across, camera.fy * down, *centre, shape[1], shape[0])


def right_share(depth, camera, pose=None):
    """The share of a depth grid that is within 2% of what that camera truly sees."""
    _, truth = film(rays_of(grid_of(camera, depth.shape)), pose)
    return (np.abs(depth - truth) < 0.02 * truth).mean()
