"""A room whose pictures can be tracked, and walks through it."""

import math
from functools import cache

import cv2
import numpy as np
from PIL import Image
from support import camera

from keepsake_ros import Intrinsics
from keepsake_ros.rotations import quaternion_of

# A view of 63 degrees.
LENS = Intrinsics(130.0, 130.0, 79.5, 59.5, 160, 120)
RATE = 5
# From its centre to its walls, in metres.
_HALF_SIZES = np.array([5.0, 4.0, 1.5])
_TEXELS_PER_METRE = 40
# From optical axes to each of the others, written out so as not to rest on the product's table.
FROM_OPTICAL = {
    "optical": np.eye(4),
    "opengl": np.diag([1.0, -1, -1, 1]),
    "body": np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]),
    "frd": np.array([[0.0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]),
}


@cache
def _texture():
    random = np.random.default_rng(0)
    layers = [cv2.resize(random.random((side, side)), (512, 512)) for side in (24, 96)]
    return (127 * sum(layers)).astype(np.uint8)


def view(pose):
    """The RGB picture and the depth in metres."""
    across, down = np.meshgrid(np.arange(LENS.width), np.arange(LENS.height))
    rays = [(across - LENS.cx) / LENS.fx, (down - LENS.cy) / LENS.fy, np.ones(across.shape)]
    rays = np.stack(rays, axis=-1) @ pose[:3, :3].T
    to_walls = (np.copysign(_HALF_SIZES, rays) - pose[:3, 3]) / rays
    depth = to_walls.min(axis=-1)
    x, y, z = np.moveaxis(pose[:3, 3] + depth[..., None] * rays, -1, 0)
    wall = to_walls.argmin(axis=-1)
    texels = _TEXELS_PER_METRE * np.array([np.where(wall == 0, y, x), np.where(wall == 2, y, z)])
    grey = cv2.remap(
        _texture(), *texels.astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    )
    return np.repeat(grey[..., None], 3, axis=2), depth.astype(np.float32)


def pictures(poses):
    return [view(pose)[0] for pose in poses]


def stroll(count=30):
    """Along an arc, looking up and down."""
    return [
        camera(
            1 + math.cos(step / 8), math.sin(step / 8), 0.2, 20 + 5 * step, 9 * math.sin(step / 3)
        )
        for step in range(count)
    ]


def tum_row(index, pose, w_first=False):
    x, y, z, w = quaternion_of(pose)
    quaternion = (w, x, y, z) if w_first else (x, y, z, w)
    return " ".join(f"{value:.9f}" for value in (100 + index / RATE, *pose[:3, 3], *quaternion))


def write_walk(folder, poses, images, w_first=False):
    """As a TUM folder."""
    folder.mkdir(exist_ok=True)
    listed = []
    for index, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{index}.bmp")
        listed.append(f"{100 + index / RATE:.9f} {index}.bmp\n")
    (folder / "rgb.txt").write_text("".join(listed))
    rows = [tum_row(index, pose, w_first) + "\n" for index, pose in enumerate(poses)]
    (folder / "groundtruth.txt").write_text("".join(rows))
    return folder
