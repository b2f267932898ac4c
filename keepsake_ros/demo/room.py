"""A painted room, and a camera that tours it."""

import math
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from keepsake_ros.generation.textures import texture
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND, CameraImage, LazyImage, Message, Pixels, Transform
from keepsake_ros.rotations import camera_pose, placement_of

HALF_SIZE = np.array([4.0, 3.0, 1.4])
CAMERA = Intrinsics(360.0, 360.0, 240.0, 180.0, 480, 360)
RATE = 20
FRAMES = 300
_PIXELS_PER_METRE = 100
_FACE = 800


def tour_pose(share: float) -> Floats:
    """A widening loop and a third, looking out at the walls."""
    angle = 2 * math.pi * 1.33 * share
    reach = 0.8 + 0.3 * share
    position = (2.2 * reach * math.cos(angle), 1.3 * reach * math.sin(angle), 0.0)
    return camera_pose(position, angle + 0.6 + 0.4 * math.sin(3 * angle), 0.1 * math.sin(2 * angle))


def contains(pose: Floats) -> bool:
    return bool((np.abs(pose[:3, 3]) < HALF_SIZE).all())


def targets() -> Floats:
    """Views that the tour never took, and one that is 100 m from the room."""
    angles = np.linspace(0.3, 2 * math.pi + 0.3, 7, endpoint=False)
    inside = [camera_pose((1.7 * math.cos(a), 0.9 * math.sin(a), 0.1), a + 0.5) for a in angles]
    return np.array([*inside, camera_pose((100, 0, 0), 0)])


class Room:
    def __init__(self, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self._faces = np.vstack([texture(random, _FACE, 110) for _ in range(6)])
        columns, rows = np.meshgrid(np.arange(CAMERA.width), np.arange(CAMERA.height))
        across, down = (columns - CAMERA.cx) / CAMERA.fx, (rows - CAMERA.cy) / CAMERA.fy
        self._rays = np.stack([across, down, np.ones_like(across)]).astype(np.float32)

    def render(self, pose: Floats) -> Pixels:
        if not contains(pose):
            return np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)
        origin, half = (v.astype(np.float32)[:, None, None] for v in (pose[:3, 3], HALF_SIZE))
        rays = np.einsum("ij,jhw->ihw", pose[:3, :3].astype(np.float32), self._rays)
        with np.errstate(divide="ignore"):
            reach = (np.copysign(half, rays) - origin) / rays
        nearest = reach.min(axis=0)
        x, y, z = (origin + nearest * rays) * _PIXELS_PER_METRE
        on_x, on_z = reach[0] == nearest, reach[2] == nearest
        face = np.where(on_z, 4 + (z > 0), np.where(on_x, x > 0, 2 + (y > 0))).astype(np.float32)
        column = np.where(on_x, y, x) + _FACE / 2
        row = np.where(on_z, y, -z) + _FACE / 2 + _FACE * face
        image = cv2.remap(
            self._faces, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(image, dtype=np.uint8)

    def tour(self, world_frame: str = "map", frames: int = FRAMES) -> Iterator[Message]:
        yield CAMERA
        for index in range(frames):
            stamp_ns, pose = SECOND + index * SECOND // RATE, tour_pose(index / FRAMES)
            position, quaternion = placement_of(pose)
            yield Transform(stamp_ns, world_frame, "camera", position, quaternion)
            yield CameraImage(stamp_ns, "camera", partial(self._open, pose))

    def _open(self, pose: Floats) -> LazyImage:
        return LazyImage(CAMERA.width, CAMERA.height, partial(self.render, pose))
