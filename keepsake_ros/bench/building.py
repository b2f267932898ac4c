"""A building of closed rooms, as poses, depth and features. Nothing has to be rendered."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.grids import DEPTH_GRID_SHAPE
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import camera_pose

INTRINSICS = (250.0, 250.0, 159.5, 119.5, 320, 240)
# As the default encoder gives them.
FEATURES = 768
_ROOM = np.array([5.0, 5.0, 2.7])
# From one room's corner to the next. The rest is wall.
_PITCH = 5.4
_EYE_HEIGHT = 1.3
_FRAME_NS = 10**8


class Walk(NamedTuple):
    poses: Floats
    features: NDArray[np.float32]
    depths: NDArray[np.float32]

    def offer(
        self, memory: Memory, frames: slice = slice(None), image: NDArray[np.uint8] | None = None
    ) -> Change:
        """With an `image`, every frame has that one."""
        poses = self.poses[frames]
        return memory.update(
            poses,
            None if image is None else [image] * len(poses),
            features=self.features[frames],
            intrinsics=INTRINSICS,
            stamps=_FRAME_NS * (1 + memory.bank.next_id + np.arange(len(poses))),
            tensors={"depth": self.depths[frames]},
        )


class Building:
    """A square of rooms that look much alike, as real ones do."""

    def __init__(self, rooms_a_side: int) -> None:
        self.rooms = rooms_a_side**2
        self._side = rooms_a_side
        self._random = np.random.default_rng(0)
        self._waves = self._random.normal(size=(3, FEATURES)).astype(np.float32)
        self._phases = self._random.uniform(0, 2 * np.pi, (self.rooms, FEATURES)).astype(np.float32)
        self._phases[:, : FEATURES // 2] = self._phases[0, : FEATURES // 2]

    def room_of(self, poses: Floats) -> NDArray[np.int64]:
        column, row = (poses[:, :2, 3] // _PITCH).astype(np.int64).T
        return np.asarray(self._side * row + column)

    def loop(self, room: int, frames: int) -> Walk:
        """Once around a room, while the camera turns twice. No two loops are the same."""
        centre = _PITCH * np.array([room % self._side, room // self._side]) + _ROOM[:2] / 2
        start, heading = self._random.uniform(0, 2 * np.pi, 2)
        radii = self._random.uniform(0.8, 1.9, 2)
        poses = []
        for angle in np.linspace(0, 2 * np.pi, frames, endpoint=False):
            x, y = centre + radii * (np.cos(start + angle), np.sin(start + angle))
            poses.append(camera_pose((x, y, _EYE_HEIGHT), heading - 2 * angle))
        depths, points = _cast(np.array(poses))
        return Walk(np.array(poses), self._features_of(points, room), depths)

    def _features_of(self, points: NDArray[np.float32], room: int) -> NDArray[np.float32]:
        """They depend on the surfaces in view, and half of them on the room too."""
        some = points[:, 6::12, 5::11].reshape(len(points), -1, 3)
        looks = np.cos(some @ self._waves + self._phases[room]).mean(1)
        return np.asarray(looks / looks.std(1, keepdims=True) + 0.9, np.float32)


def _cast(poses: Floats) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """(N,H,W) depths, and the (N,H,W,3) points on the walls, from their room's corner."""
    fx, fy, cx, cy, width, height = INTRINSICS
    rows, columns = DEPTH_GRID_SHAPE
    x = ((np.arange(columns) + 0.5) * width / columns - 0.5 - cx) / fx
    y = ((np.arange(rows) + 0.5) * height / rows - 0.5 - cy) / fy
    rays = np.stack([*np.meshgrid(x, y), np.ones(DEPTH_GRID_SHAPE)], 2)
    directions = (rays @ poses[:, None, :3, :3].swapaxes(2, 3)).astype(np.float32)
    eyes = (poses[:, None, None, :3, 3] % _PITCH).astype(np.float32)
    to_walls = np.where(directions > 0, _ROOM.astype(np.float32) - eyes, eyes)
    along_x, along_y, along_z = np.moveaxis(to_walls / np.maximum(abs(directions), 1e-9), 3, 0)
    depths = np.minimum(np.minimum(along_x, along_y), along_z)
    return depths, eyes + directions * depths[..., None]
