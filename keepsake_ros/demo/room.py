"""A painted room, and a camera that tours it."""

import math
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from keepsake_ros.generation.textures import texture
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import (
    SECOND,
    CameraImage,
    LazyImage,
    Message,
    Metres,
    Pixels,
    Transform,
)
from keepsake_ros.rotations import camera_pose, placement_of

# Metres from the room's centre to its faces, along x, y and z.
HALF_SIZE = np.array([4.0, 3.0, 1.4])
CAMERA = Intrinsics(360.0, 360.0, 240.0, 180.0, 480, 360)
# Frames a second, and in the whole tour.
RATE = 20
FRAMES = 300
_PIXELS_PER_METRE = 100
_FACE_PIXELS = 800
_SHAPES_ON_A_FACE = 110


def tour_pose(share: float) -> Floats:
    """The pose at a share of the tour, from 0 to 1: a widening loop and a third, looking out."""
    angle = 2 * math.pi * 1.33 * share
    reach = 0.8 + 0.3 * share
    position = (2.2 * reach * math.cos(angle), 1.3 * reach * math.sin(angle), 0.0)
    yaw = angle + 0.6 + 0.4 * math.sin(3 * angle)
    pitch = 0.1 * math.sin(2 * angle)
    return camera_pose(position, yaw, pitch)


def contains(pose: Floats) -> bool:
    return bool((np.abs(pose[:3, 3]) < HALF_SIZE).all())


def targets() -> Floats:
    """Views that the tour never took, and one that is 100 m from the room."""
    angles = np.linspace(0.3, 2 * math.pi + 0.3, 7, endpoint=False)
    inside = [camera_pose((1.7 * math.cos(a), 0.9 * math.sin(a), 0.1), a + 0.5) for a in angles]
    return np.array([*inside, camera_pose((100, 0, 0), 0)])


class Room:
    """A box with a painting on each face. It is drawn without OpenGL, so the demo runs anywhere."""

    def __init__(self, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        # One above the other, for the faces at -x, +x, -y, +y, -z and +z.
        self._faces = np.vstack(
            [texture(random, _FACE_PIXELS, _SHAPES_ON_A_FACE) for _ in range(6)]
        )
        columns, rows = np.meshgrid(np.arange(CAMERA.width), np.arange(CAMERA.height))
        across = (columns - CAMERA.cx) / CAMERA.fx
        down = (rows - CAMERA.cy) / CAMERA.fy
        self._rays = np.stack([across, down, np.ones_like(across)]).astype(np.float32)

    def render(self, pose: Floats) -> Pixels:
        """What `CAMERA` sees from a (4,4) pose. From outside the room it is black."""
        if not contains(pose):
            return np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)
        origin = pose[:3, 3].astype(np.float32)[:, None, None]
        rays, distances = self._cast(pose)
        nearest = distances.min(axis=0)
        x, y, z = (origin + nearest * rays) * _PIXELS_PER_METRE
        on_x_face = distances[0] == nearest
        on_z_face = distances[2] == nearest
        face = np.select([on_z_face, on_x_face], [4 + (z > 0), x > 0], 2 + (y > 0))
        column = np.where(on_x_face, y, x) + _FACE_PIXELS / 2
        row = np.where(on_z_face, y, -z) + _FACE_PIXELS / 2 + _FACE_PIXELS * face.astype(np.float32)
        image = cv2.remap(
            self._faces, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(image, dtype=np.uint8)

    def depth(self, pose: Floats) -> Metres:
        """Over the image that `render` gives from a pose inside the room."""
        return np.asarray(self._cast(pose)[1].min(axis=0))

    def _cast(self, pose: Floats) -> tuple[Metres, Metres]:
        """(3,H,W) each: the pixels' rays, and their depths at a face along each axis."""
        origin = pose[:3, 3].astype(np.float32)[:, None, None]
        half_size = HALF_SIZE.astype(np.float32)[:, None, None]
        rays = np.einsum("ij,jhw->ihw", pose[:3, :3].astype(np.float32), self._rays)
        # Along each axis a ray heads for one face, and it meets the nearest of those three.
        with np.errstate(divide="ignore"):
            return rays, (np.copysign(half_size, rays) - origin) / rays

    def tour(self, world_frame: str = "map", frames: int = FRAMES) -> Iterator[Message]:
        """The messages that a camera on the tour would send."""
        yield CAMERA
        for index in range(frames):
            stamp_ns = SECOND + index * SECOND // RATE
            pose = tour_pose(index / FRAMES)
            position, quaternion = placement_of(pose)
            yield Transform(stamp_ns, world_frame, "camera", position, quaternion)
            yield CameraImage(stamp_ns, "camera", partial(self._open, pose))

    def _open(self, pose: Floats) -> LazyImage:
        return LazyImage(CAMERA.width, CAMERA.height, partial(self.render, pose))
