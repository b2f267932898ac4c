"""The reference generator: a test instrument with a real world model's handicaps.

It copies what its context shows, imperfectly, and invents the rest. It knows nothing of policies.
"""

import math
from dataclasses import replace
from typing import Literal, get_args

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.errors import InputError
from keepsake_ros.generation.invention import Decor, DepthError, Grid, room_depth
from keepsake_ros.generation.protocol import Generated, Prompt, Targets
from keepsake_ros.geometry.projection import Cameras
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.retrieval.rendering import render

DepthKind = Literal["noisy", "exact", "none"]
InventionKind = Literal["new", "truth"]
# With depth="none", the depth is stored under this name, which the memory does not understand.
PRIVATE_DEPTH = "geometry"
# A remembered surface is copied only within this factor of the depth that the generator expects.
# One that is further off lies behind a wall that the context does not show.
_MOST_DEPTH_RATIO = 1.3
_MID_GREY = 128


class Reprojector:
    def __init__(
        self,
        seed: int = 0,
        scene_depth: float = 2.0,
        depth: DepthKind = "noisy",
        depth_error: float = 0.05,
        invention: InventionKind = "new",
        drift: float = 3.0,
        grain: float = 2.0,
    ) -> None:
        """Each argument after the first two sets a handicap.

        Args:
            seed: The same seed invents the same things, whatever the memory holds.
            scene_depth: Without a simulator, the metres from the path to the walls it invents.
            depth: What it gives the memory. With "none" it keeps noisy depth to itself, as a
                model that makes only colours keeps its sense of space in its latents.
            depth_error: The relative spread of noisy depth.
            invention: "new" makes up what the context lacks. "truth" takes the simulator's pixels.
            drift: The spread of each chunk's change of colour, in levels of 255.
            grain: The spread of each pixel's noise, in levels of 255.

        Raises:
            InputError: An argument is out of range.
        """
        _check_choice("depth", depth, get_args(DepthKind))
        _check_choice("invention", invention, get_args(InventionKind))
        _check_range("scene_depth", scene_depth, 0.01, 10_000)
        _check_range("depth_error", depth_error, 0, 1)
        _check_range("drift", drift, 0, 255)
        _check_range("grain", grain, 0, 255)
        self._random = np.random.default_rng([seed, 2])
        self._scene_depth, self._drift, self._grain = scene_depth, drift, grain
        self._depth_name = PRIVATE_DEPTH if depth == "none" else DEPTH
        self._depth_error = 0 if depth == "exact" else depth_error
        self._invents = invention == "new"

    def observe(self, targets: Targets) -> Generated:
        """A camera's frames, with depth that is no better than that of generated ones."""
        assert targets.true_images is not None
        if targets.true_depths is None:
            return Generated(targets.true_images)
        error = DepthError(self._random, self._depth_error, self._typical_depth(targets))
        depths = [
            depth * error.factors(_points(targets, index, depth))
            for index, depth in enumerate(targets.true_depths)
        ]
        return Generated(targets.true_images, {self._depth_name: np.array(depths, np.float16)})

    def generate(self, prompt: Prompt) -> Generated:
        targets, random = prompt.targets, self._random
        remembered, mask, remembered_depths = self._remembered(prompt)
        decor = Decor(random, self._typical_depth(targets))
        error = DepthError(random, self._depth_error, self._typical_depth(targets))
        damage = _Damage(random, self._drift, self._grain, remembered.shape)

        images = np.empty_like(remembered)
        depths = np.empty(mask.shape, np.float16)
        for index, remembered_depth in enumerate(remembered_depths):
            depth = self._shape_of_scene(targets, index, remembered_depth)
            points = _points(targets, index, depth)
            if self._invents or targets.true_images is None:
                image = decor.paint(points)
            else:
                image = targets.true_images[index].copy()
            is_copied = mask[index] & _agree(remembered_depth, depth)
            cv2.copyTo(remembered[index], is_copied.view(np.uint8), image)
            images[index] = damage.apply(image, index)
            depths[index] = depth * error.factors(points)
        return Generated(images, {self._depth_name: depths})

    def _remembered(self, prompt: Prompt) -> tuple[Pixels, NDArray[np.bool_], Grid]:
        """Each target's keyframes and the recent ones, drawn into it: images, mask and depths."""
        targets, hits = prompt.targets, prompt.hits
        recent = {keyframe.id: keyframe for keyframe in prompt.recent}
        context = hits.keyframes | recent
        chosen = [(hits.ids == id).any(axis=1) | (id in recent) for id in context]
        rendered = render(
            [_with_its_depth(keyframe) for keyframe in context.values()],
            targets.poses,
            np.tile(targets.intrinsics, (len(targets.poses), 1)),
            torch.device("cpu"),
            chosen=np.array(chosen, bool).reshape(len(context), len(targets.poses)).T,
            scene_depth=self._typical_depth(targets),
            guess_within=math.inf,
        )
        return rendered.images.numpy(), rendered.mask.numpy(), rendered.depth.numpy()

    def _typical_depth(self, targets: Targets) -> float:
        if targets.true_depths is None:
            return self._scene_depth
        return float(np.median(targets.true_depths[:, ::8, ::8]))

    def _shape_of_scene(self, targets: Targets, index: int, remembered_depth: Grid) -> Grid:
        """The simulator's depth. Without one, what is remembered, in a room around the path."""
        if targets.true_depths is not None:
            return np.asarray(targets.true_depths[index], np.float32)
        path = (targets.poses[:, :3, 3] - targets.poses[0, :3, 3]).astype(np.float32)
        rays = _points(targets, index, np.ones_like(remembered_depth)) - path[index, :, None, None]
        low, high = path.min(axis=0) - self._scene_depth, path.max(axis=0) + self._scene_depth
        room = room_depth(rays, path[index], low, high)
        return np.where(remembered_depth > 0, remembered_depth, room)


class _Damage:
    """One chunk's change of colour and its grain. Copies of copies pile these up."""

    def __init__(
        self, random: np.random.Generator, drift: float, grain: float, shape: tuple[int, ...]
    ) -> None:
        frames, height, width, channels = shape
        gains = 1 + random.normal(0, drift / _MID_GREY, channels)
        offsets = random.normal(0, drift, channels) + _MID_GREY * (1 - gains)
        self._recolouring = np.column_stack([np.diag(gains), offsets])
        # Each frame takes its grain from another place in one field.
        field = random.normal(0, grain, (height + frames, width, channels))
        self._field = field.round().astype(np.int16)

    def apply(self, image: Pixels, index: int) -> Pixels:
        recoloured = cv2.transform(image, self._recolouring)
        grain = self._field[index : index + len(image)]
        return np.asarray(cv2.add(recoloured, grain, dtype=cv2.CV_8U), np.uint8)


def _points(targets: Targets, index: int, depth: Grid) -> Grid:
    """(3,H,W) world points of one target's depth, relative to the chunk's first camera."""
    cameras = Cameras.of(
        targets.poses[index : index + 1],
        np.array([targets.intrinsics], np.float64),
        targets.poses[0, :3, 3],
        torch.device("cpu"),
    )
    return (
        cameras.surface_points(torch.tensor(depth).float()[None]).numpy().reshape(3, *depth.shape)
    )


def _agree(remembered_depth: Grid, depth: Grid) -> NDArray[np.bool_]:
    """A keyframe without depth is drawn at a depth of 0, and cannot disagree."""
    ratios = remembered_depth / depth
    is_close = (ratios > 1 / _MOST_DEPTH_RATIO) & (ratios < _MOST_DEPTH_RATIO)
    return np.asarray(is_close | (remembered_depth == 0))


def _with_its_depth(keyframe: Keyframe) -> Keyframe:
    if PRIVATE_DEPTH not in keyframe.tensors:
        return keyframe
    return replace(keyframe, tensors={DEPTH: keyframe.tensors[PRIVATE_DEPTH]})


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} should be one of {', '.join(choices)}, not {value!r}")


def _check_range(name: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, int | float) or not low <= value <= high:
        raise InputError(f"{name} should be a number from {low} to {high}, not {value!r}")
