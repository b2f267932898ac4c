"""A building of closed box rooms that look alike, with exact depth and no renderer."""

import numpy as np
from support import camera

SIDE, HEIGHT = 5.0, 2.7
INTRINSICS = (250.0, 250.0, 159.5, 119.5, 320, 240)


def room_of(poses):
    column, row = (poses[:, :2, 3] // SIDE).astype(int).T
    return 10 * row + column


def scattered(rooms, random, margin=0.4):
    """A level camera somewhere in each of these rooms, which are numbered ten to a row."""
    corners = SIDE * np.c_[rooms % 10, rooms // 10]
    places = corners + random.uniform(margin, SIDE - margin, corners.shape)
    return np.array([camera(x, y, 1.3, random.uniform(0, 360)) for x, y in places])


def tour(rooms, frames, random):
    """A loop in each room, on which the camera turns twice around."""
    poses = []
    for room in rooms:
        x, y = SIDE * (room % 10 + 0.5), SIDE * (room // 10 + 0.5)
        start, heading = random.uniform(0, 360, 2)
        radii = random.uniform(0.8, 1.9, 2)
        for part in np.arange(frames) / frames:
            angle = np.radians(start + 360 * part)
            dx, dy = radii * (np.cos(angle), np.sin(angle))
            poses.append(camera(x + dx, y + dy, 1.3, heading - 720 * part))
    return np.array(poses)


def cast(poses, height=24, width=32, intrinsics=INTRINSICS):
    """(N,H,W) depths, and the (N,H,W,3) points that they reach, from each room's corner."""
    fx, fy, cx, cy, image_width, image_height = intrinsics
    x = ((np.arange(width) + 0.5) * image_width / width - 0.5 - cx) / fx
    y = ((np.arange(height) + 0.5) * image_height / height - 0.5 - cy) / fy
    rays = np.stack([*np.meshgrid(x, y), np.ones((height, width))], 2)
    directions = rays @ poses[:, None, :3, :3].swapaxes(2, 3) + 1e-12
    size = np.array([SIDE, SIDE, HEIGHT])
    eyes = (poses[:, :3, 3] % size)[:, None, None]
    depths = (((directions > 0) * size - eyes) / directions).min(3)
    return depths.astype(np.float32), eyes + directions * depths[..., None]


def features_of(poses):
    """They depend on the surfaces in view. Rooms share most of their look, as real ones do."""
    random = np.random.default_rng(0)
    waves, phases = random.normal(0, 1, (3, 128)), random.uniform(0, 2 * np.pi, (101, 128))
    angles = cast(poses, 4, 6)[1].reshape(len(poses), -1, 3) @ waves
    shared = np.cos(angles + phases[100]).mean(1)
    own = np.cos(angles + phases[room_of(poses)][:, None]).mean(1)
    parts = [part / np.linalg.norm(part, axis=1, keepdims=True) for part in (shared, own)]
    return np.c_[0.6 * parts[0], 0.45 * parts[1], np.full(len(poses), 0.66)]


def shares(memory, targets):
    """Of all the queries: those answered from the target's own room, and from another."""
    hits = memory.retrieve(targets)
    found = hits.found[:, 0]
    answers = np.array([memory[id].pose for id in hits.ids[found, 0]]).reshape(-1, 4, 4)
    right = room_of(answers) == room_of(targets[found])
    return right.sum() / len(targets), (~right).sum() / len(targets)
