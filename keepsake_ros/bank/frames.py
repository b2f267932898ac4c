"""The frames of one update, checked before the memory is touched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros import limits
from keepsake_ros.bank.blocks import blocks_of, checked_block_size
from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.bank.named_tensors import Entries, NamedTensors, checked_tensors, entry_counts
from keepsake_ros.compute.arrays import ArrayLike, as_floats, as_integers, as_tensor
from keepsake_ros.compute.device import uploaded
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import intrinsics_rows
from keepsake_ros.geometry.poses import Floats, checked_poses

__all__ = [
    "Frames",
    "NamedTensors",
    "PerFrame",
    "check_image_size",
    "check_origin",
    "checked_images",
    "unit_features",
]

PerFrame: TypeAlias = ArrayLike | Sequence[ArrayLike]
_ORIGINS = get_args(Origin)
_MOST_GENERATIONS = 2**32 - 1
# The squares of shorter vectors lose precision in float32.
_LEAST_FLOAT32_LENGTH = 1e-15


@dataclass(frozen=True)
class Frames:
    """One entry for each frame. Images and tensors still share the caller's memory."""

    poses: Floats
    intrinsics: Floats
    stamps: NDArray[np.int64]
    generations: list[int]
    images: list[torch.Tensor] | None
    tensors: dict[str, Entries]
    mounts: Floats | None
    block_size: int = 1
    # Without stamps, they are all 0.
    has_stamps: bool = True

    @classmethod
    def checked(
        cls,
        poses: ArrayLike,
        images: PerFrame | None,
        intrinsics: ArrayLike | None,
        stamps: ArrayLike | None,
        origin: Origin | Sequence[Origin] = "observed",
        generations: ArrayLike | None = None,
        tensors: NamedTensors | None = None,
        fov_deg: float | None = None,
        mounts: ArrayLike | None = None,
        block_size: int | None = None,
    ) -> "Frames":
        """From the arguments of `Memory.update`. Raises InputError for any that is malformed."""
        matrices = checked_poses(as_floats(poses, "poses"), limits.MAX_FRAMES_PER_UPDATE)
        count = len(matrices)
        pixels = None if images is None else checked_images(images, count)
        sizes = None
        if pixels is not None:
            sizes = np.array([(image.shape[1], image.shape[0]) for image in pixels])
        cameras = None if intrinsics is None else as_floats(intrinsics, "intrinsics")
        times = np.zeros(count, np.int64) if stamps is None else as_integers(stamps, "stamps (ns)")
        _require_count(times, count, "stamps")
        if mounts is not None:
            mounts = checked_poses(as_floats(mounts, "mounts"), limits.MAX_FRAMES_PER_UPDATE)
            _require_count(mounts, count, "mounts")
        tensors = {} if tensors is None else tensors
        # Too few depth maps are a mistake, not a sign of blocks.
        counts = [entries for name, entries in entry_counts(tensors).items() if name != DEPTH]
        block_size = checked_block_size(block_size, count, counts)
        return cls(
            poses=matrices,
            intrinsics=intrinsics_rows(cameras, count, sizes, fov_deg),
            stamps=times,
            generations=_checked_generations(origin, generations, count),
            images=pixels,
            tensors=checked_tensors(tensors, blocks_of(count, block_size)),
            mounts=mounts,
            block_size=block_size,
            has_stamps=stamps is not None,
        )

    @property
    def sizes(self) -> list[int]:
        """The bytes of each frame's image and tensors."""
        sizes = [0] * len(self.poses)
        for entries in (self.images or (), *self.tensors.values()):
            for frame, entry in enumerate(entries):
                sizes[frame] += 0 if entry is None else entry.nbytes
        return sizes


def unit_features(features: ArrayLike, count: int | None, device: torch.device) -> torch.Tensor:
    """(N,D) float32 of unit length, on the device. Without a count, they are a query's."""
    values = as_tensor(features, "features")
    if values.ndim != 2 or not 1 <= values.shape[1] <= limits.MAX_FEATURES or values.is_complex():
        raise InputError(
            f"features should be real, of shape (N, D) with D from 1 to {limits.MAX_FEATURES}, "
            f"not {tuple(values.shape)}"
        )
    _require_count(values, count, "features")
    (values,) = uploaded([values], device)
    # float64 is needed only for lengths whose squares would leave float32's range.
    for dtype, least in ((torch.float32, _LEAST_FLOAT32_LENGTH), (torch.float64, 0)):
        exact = values.to(dtype)
        lengths = torch.linalg.vector_norm(exact, dim=1, keepdim=True)
        host_lengths = lengths.numpy(force=True)
        usable = (host_lengths > least) & (host_lengths < np.inf)
        if usable.all():
            return exact.mul(lengths.reciprocal()).float()
    raise InputError(f"the features of frame {usable.argmin()} are all zero or not finite")


def checked_images(images: Any, count: int | None = None) -> list[torch.Tensor]:
    """(H,W,3) uint8 tensors, from a batch or a list. Without a count, they are a query's."""
    if getattr(images, "ndim", 4) != 4:
        raise InputError(f"images should have shape (N, H, W, 3), not {tuple(images.shape)}")
    _require_count(images, count, "images")
    pixels = [as_tensor(image, "an image") for image in images]
    for index, image in enumerate(pixels):
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != torch.uint8:
            raise InputError(
                f"image {index} should be uint8 RGB of shape (H, W, 3), not {image.dtype} of "
                f"shape {tuple(image.shape)}. State any other form in the memory's conventions"
            )
        check_image_size(image.shape[1], image.shape[0])
    return pixels


def check_image_size(width: int, height: int) -> None:
    if not (1 <= width <= limits.MAX_IMAGE_SIDE and 1 <= height <= limits.MAX_IMAGE_SIDE):
        raise InputError(
            f"an image should be 1 to {limits.MAX_IMAGE_SIDE} pixels a side, not {width}x{height}"
        )


def check_origin(origin: object) -> None:
    if origin not in _ORIGINS:
        raise InputError(f"origin should be 'observed' or 'generated', not {origin!r}")


def _checked_generations(
    origin: Origin | Sequence[Origin], generations: ArrayLike | None, count: int
) -> list[int]:
    """0 for each observed frame, and at least 1 for each generated one."""
    origins = [origin] * count if isinstance(origin, str) else origin
    _require_count(origins, count, "origins")
    for each in origins:
        check_origin(each)
    if generations is None:
        return [int(each == "generated") for each in origins]
    given = as_integers(generations, "generations")
    _require_count(given, count, "generations")
    if not ((given >= 0) & (given <= _MOST_GENERATIONS)).all():
        raise InputError("generations should be from 0 to 2^32 - 1")
    pairs = zip(origins, given.tolist(), strict=True)
    return [max(steps, 1) if each == "generated" else 0 for each, steps in pairs]


def _require_count(values: Any, count: int | None, name: str) -> None:
    try:
        found = len(values)
    except TypeError:
        raise InputError(f"{name} should have one entry per pose") from None
    if count is None and not 1 <= found <= limits.MAX_TARGETS:
        raise InputError(f"there should be 1 to {limits.MAX_TARGETS} {name}, not {found}")
    if count is not None and found != count:
        raise InputError(f"there are {count} poses but {found} {name}")
