"""What a generator asks for: one set of keyframes for a chunk, and the memory's picture of it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.bench import reference
from keepsake_ros.bench.library import CHUNK
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras, cells_of
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import camera_pose

_KEYFRAMES = 32
_K = 4
_WIDTH, _HEIGHT = 640, 352
_CAMERA = np.array([400, 400, 319.5, 175.5, _WIDTH, _HEIGHT])
# Half the sides of the room, in metres.
_ROOM = np.array([3.0, 2.5, 1.4])
_RENDERED_VIEWS = 8


def context(bench: Bench) -> Iterator[Figure]:
    stored, targets = _loop(_KEYFRAMES, 1.0), _loop(4 * CHUNK, 0.8)[:CHUNK]
    images = np.random.default_rng(0).integers(0, 256, (_KEYFRAMES, _HEIGHT, _WIDTH, 3), np.uint8)
    memory = Memory(bench.settings, policy="unbounded", encoder="none")
    memory.update(stored, images, intrinsics=_CAMERA, tensors={"depth": _depths(stored)})

    ages = np.zeros(_KEYFRAMES)
    yield bench.timed(
        f"joint_{CHUNK}_depth",
        partial(memory.retrieve, targets, _K, joint=True),
        f"WorldMem's rule for the same targets, {reference.WORLDMEM_SAMPLES} random points",
        partial(reference.worldmem_picks, targets, stored, ages, _K),
    )
    for count in (1, _RENDERED_VIEWS):
        views = targets[:count]
        ours = partial(memory.render, views, k=_K, joint=True)
        drawn = [memory[id] for id in memory.retrieve(views, _K, joint=True).keyframes]
        figure = bench.timed(
            f"render_{count}_at_{_WIDTH}x{_HEIGHT}",
            ours,
            "splatting the same keyframes' pixels through a z-buffer, in plain torch",
            partial(_splat, drawn, views, bench.device),
        )
        yield figure._replace(note=f"{1000 * count / figure.value:.0f} frames a second")


def _loop(count: int, radius: float) -> Floats:
    """The camera circles the middle of the room, and looks outwards."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.array(
        [camera_pose((radius * np.cos(yaw), radius * np.sin(yaw), 0), yaw, 0) for yaw in angles]
    )


def _cameras(poses: Floats, device: torch.device) -> Cameras:
    return Cameras.of(poses, np.tile(_CAMERA, (len(poses), 1)), np.zeros(3), device)


def _depths(poses: Floats) -> NDArray[np.float32]:
    """(N,H,W): how far each ray goes before it leaves the room."""
    cameras = _cameras(poses, torch.device("cpu"))
    eyes = cameras.positions.numpy()
    rays = cameras.surface_points(torch.ones(len(poses), _HEIGHT, _WIDTH)).numpy() - eyes
    with np.errstate(divide="ignore"):
        to_walls = (np.copysign(_ROOM[:, None], rays) - eyes) / rays
    return np.asarray(to_walls.min(1), np.float32).reshape(-1, _HEIGHT, _WIDTH)


def _splat(keyframes: list[Keyframe], views: Floats, device: torch.device) -> list[torch.Tensor]:
    """The usual way to reproject, which leaves cracks."""
    depths = torch.stack([keyframe.tensors["depth"] for keyframe in keyframes])
    colours = torch.cat([each.image.view(-1, 3) for each in keyframes if each.image is not None])
    sources = _cameras(np.array([keyframe.pose for keyframe in keyframes]), device)
    points = sources.surface_points(depths).transpose(0, 1).flatten(1)
    images = []
    for view in views:
        image_points = _cameras(view[None], device).project(points)[0]
        pixels, distances, inside = cells_of(image_points, _HEIGHT, _WIDTH)
        distances = distances.where(inside, torch.inf)
        nearest = distances.new_full((_HEIGHT * _WIDTH,), torch.inf)
        nearest.scatter_reduce_(0, pixels, distances, "amin")
        wins = inside & (distances == nearest[pixels])
        images.append(colours.new_zeros(len(nearest), 3).index_put_((pixels[wins],), colours[wins]))
    return images
