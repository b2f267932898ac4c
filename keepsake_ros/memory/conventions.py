"""The form in which a caller gives poses, intrinsics and images, and gets them back."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.arrays import as_floats, as_tensor
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import NOMINAL_SIZE, Intrinsics
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import Rendered

# OpenGL's camera has y up and z backwards. The matrix is its own inverse.
_OPENGL_FLIP = np.diag([1.0, -1, -1, 1])
_WHITE = 255
# A decoder overshoots its range a little, and is clipped. This share of the range is a mistake.
_MOST_OVERSHOOT = 0.5
# A normalised principal point lies near 0.5. One in pixels is far above this.
_MOST_NORMALISED_CENTRE = 2


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """How your program writes poses, intrinsics and images. State it once, when making a memory.

    Arguments are then taken in this form, and keyframes, hits and renders come back in it. Named
    tensors are never converted: depth stays a positive distance in front of the camera.

    Attributes:
        axes: The camera's. "optical" is x right, y down, z forward, as in OpenCV and ROS.
            "opengl" is x right, y up, z backward.
        world_to_camera: Poses are the inverse of camera-to-world.
        normalised_intrinsics: fx and cx are shares of the image's width, and fy and cy of its
            height.
        channels_first: Images are (3,H,W), not (H,W,3).
        image_range: Images are floats from black to white, such as (0, 1) or (-1, 1), not uint8.
            They are stored at 8 bits, and come back as float32.

    Raises:
        InputError: A value is not one of these.
    """

    axes: Literal["optical", "opengl"] = "optical"
    world_to_camera: bool = False
    normalised_intrinsics: bool = False
    channels_first: bool = False
    image_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.axes not in ("optical", "opengl"):
            raise InputError(f"axes should be 'optical' or 'opengl', not {self.axes!r}")
        for name in ("world_to_camera", "normalised_intrinsics", "channels_first"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} should be True or False, not {getattr(self, name)!r}")
        if self.image_range is not None:
            ends = as_floats(self.image_range, "image_range")
            if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
                raise InputError("image_range should be (black, white), such as (-1, 1)")
            object.__setattr__(self, "image_range", tuple(ends.tolist()))

    # Each of these takes what the caller gave, and gives it in the default conventions.

    def poses_in(self, poses: Any) -> Any:
        if poses is None or (self.axes == "optical" and not self.world_to_camera):
            return poses
        matrices = checked_poses(as_floats(poses, "poses"), MAX_PATH_POSES)
        if self.world_to_camera:
            matrices = _inverses(matrices)
        return matrices @ _OPENGL_FLIP if self.axes == "opengl" else matrices

    def mounts_in(self, mounts: Any) -> Any:
        """A tracked frame's axes flip with the camera's, so the identity stays the identity."""
        if mounts is None or self.axes == "optical":
            return mounts
        matrices = checked_poses(as_floats(mounts, "mounts"), MAX_PATH_POSES)
        return _OPENGL_FLIP @ matrices @ _OPENGL_FLIP

    def intrinsics_in(self, intrinsics: Any, size: tuple[int, int] | None = None) -> Any:
        """`size` is the width and height for normalised intrinsics that state none."""
        if intrinsics is None or not self.normalised_intrinsics:
            return intrinsics
        rows = _normalised_rows(as_floats(intrinsics, "intrinsics"))
        unsized = ~rows[:, 4:].any(axis=1)
        rows[unsized, 4:] = _sizes_with_square_pixels(rows[unsized]) if size is None else size
        rows[:, :4] *= np.tile(rows[:, 4:], 2)
        return rows

    def images_in(self, images: Any) -> Any:
        if images is None or not self._converts_images:
            return images
        if getattr(images, "ndim", 4) != 4 or not hasattr(images, "__len__"):
            raise InputError(f"images should be a batch or a list of {self._image_form}")
        given = [self._channels_last(as_tensor(image, "an image")) for image in images]
        if self.image_range is None or not given:
            return given
        _check_range(given, *self.image_range)
        return [_as_levels(image, *self.image_range) for image in given]

    # Each of these takes an answer in the default conventions, and gives it in the caller's.

    def poses_out(self, poses: Floats) -> Floats:
        if self.axes == "opengl":
            poses = poses @ _OPENGL_FLIP
        return _inverses(poses) if self.world_to_camera else poses

    def intrinsics_out(self, camera: Intrinsics) -> Intrinsics:
        if not self.normalised_intrinsics:
            return camera
        fx, fy, cx, cy, width, height = camera
        return Intrinsics(fx / width, fy / height, cx / width, cy / height, width, height)

    def images_out(self, images: torch.Tensor) -> torch.Tensor:
        """From one (H,W,3) image, or a batch."""
        if self.channels_first:
            images = images.movedim(-1, -3).contiguous()
        if self.image_range is None:
            return images
        black, white = self.image_range
        return images.float() * ((white - black) / _WHITE) + black

    def keyframe_out(self, keyframe: Keyframe) -> Keyframe:
        if self == DEFAULT_CONVENTIONS:
            return keyframe
        return replace(
            keyframe,
            pose=self.poses_out(keyframe.pose),
            intrinsics=self.intrinsics_out(keyframe.intrinsics),
            image=None if keyframe.image is None else self.images_out(keyframe.image),
            mount=None if keyframe.mount is None else self.mounts_in(keyframe.mount[None])[0],
            earlier_frames=tuple(map(self.keyframe_out, keyframe.earlier_frames)),
        )

    def hits_out(self, hits: Hits) -> Hits:
        if self == DEFAULT_CONVENTIONS:
            return hits
        keyframes = {id: self.keyframe_out(keyframe) for id, keyframe in hits.keyframes.items()}
        return replace(hits, keyframes=keyframes)

    def rendered_out(self, rendered: Rendered) -> Rendered:
        hits = None if rendered.hits is None else self.hits_out(rendered.hits)
        return replace(rendered, images=self.images_out(rendered.images), hits=hits)

    @property
    def _converts_images(self) -> bool:
        return self.channels_first or self.image_range is not None

    @property
    def _image_form(self) -> str:
        kind = "uint8" if self.image_range is None else "float"
        return f"{kind} RGB images of shape {'(3, H, W)' if self.channels_first else '(H, W, 3)'}"

    def _channels_last(self, image: torch.Tensor) -> torch.Tensor:
        channel_axis = 0 if self.channels_first else 2
        is_rgb = image.ndim == 3 and image.shape[channel_axis] == 3 and image.numel()
        is_bytes = image.dtype == torch.uint8
        if not (is_rgb and (is_bytes if self.image_range is None else image.is_floating_point())):
            raise InputError(
                f"the conventions state {self._image_form}, but one is {image.dtype} of shape "
                f"{tuple(image.shape)}"
            )
        return image.movedim(channel_axis, 2)


DEFAULT_CONVENTIONS = Conventions()


def checked_conventions(conventions: object) -> Conventions:
    if conventions is None:
        return DEFAULT_CONVENTIONS
    if not isinstance(conventions, Conventions):
        raise InputError(f"conventions should be a keepsake_ros.Conventions, not {conventions!r}")
    return conventions


def _inverses(poses: Floats) -> Floats:
    return np.asarray(np.linalg.inv(poses), np.float64)


def _normalised_rows(given: Floats) -> Floats:
    """(M,6) rows of fx, fy, cx, cy, width and height, where a size of zero is not stated."""
    if given.shape[-2:] == (3, 3):
        given = given[..., (0, 1, 0, 1), (0, 1, 2, 2)]
    if given.ndim not in (1, 2) or given.shape[-1] not in (4, 6):
        raise InputError(
            "intrinsics should be (fx, fy, cx, cy[, width, height]) or a 3x3 matrix, "
            f"once or for each pose, not of shape {given.shape}"
        )
    given = np.atleast_2d(given)
    rows = np.pad(given, ((0, 0), (0, 6 - given.shape[1])))
    valid = np.isfinite(rows).all(axis=1) & (rows[:, :4] > 0).all(axis=1)
    valid &= (rows[:, 2:4] < _MOST_NORMALISED_CENTRE).all(axis=1)
    if not valid.all():
        raise InputError(
            f"the conventions state normalised intrinsics, but fx, fy, cx and cy are "
            f"{rows[~valid][0, :4].tolist()}: give positive shares of the width and height"
        )
    return rows


def _sizes_with_square_pixels(rows: Floats) -> Floats:
    width = NOMINAL_SIZE[0]
    heights = np.maximum(np.rint(width * rows[:, 0] / rows[:, 1]), 1)
    return np.stack([np.full(len(rows), width), heights], axis=1)


def _check_range(images: list[torch.Tensor], black: float, white: float) -> None:
    device = images[0].device
    extremes = [end.float().to(device) for image in images for end in (image.min(), image.max())]
    values = torch.stack(extremes).numpy(force=True)
    slack = _MOST_OVERSHOOT * (white - black)
    if not (black - slack < values.min() and values.max() < white + slack):
        raise InputError(
            f"the conventions state images from {black:g} to {white:g}, but these go from "
            f"{values.min():g} to {values.max():g}"
        )


def _as_levels(image: torch.Tensor, black: float, white: float) -> torch.Tensor:
    levels = (image.float() - black) * (_WHITE / (white - black))
    return levels.round_().clamp_(0, _WHITE).to(torch.uint8)
