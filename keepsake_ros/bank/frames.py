"""The frames of one update, checked before the memory is touched."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros import limits
from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.grids import ColourGrid, DepthGrid, colour_grids_of, depth_grids_of
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.compute.arrays import DTYPES, ArrayLike, as_floats, as_integers, as_tensor
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.geometry.poses import Floats, checked_poses

PerFrame: TypeAlias = ArrayLike | Sequence[ArrayLike]
NamedTensors: TypeAlias = Mapping[str, ArrayLike | Sequence[ArrayLike | None]]
_ORIGINS = get_args(Origin)


@dataclass(frozen=True)
class Frames:
    """Images and tensors still share the caller's memory; `keyframe` takes copies."""

    poses: Floats
    intrinsics: Floats
    stamps: NDArray[np.int64]
    generations: list[int]
    images: list[torch.Tensor] | None
    tensors: dict[str, list[torch.Tensor | None]]
    mounts: Floats | None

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
    ) -> "Frames":
        matrices = checked_poses(as_floats(poses, "poses"), limits.MAX_FRAMES_PER_UPDATE)
        count = len(matrices)
        pixels = None if images is None else checked_images(images, count)
        sizes = None if pixels is None else np.array([image.shape[1::-1] for image in pixels])
        cameras = None if intrinsics is None else as_floats(intrinsics, "intrinsics")
        times = np.zeros(count, np.int64) if stamps is None else as_integers(stamps, "stamps (ns)")
        _require_count(times, count, "stamps")
        steps = _checked_generations(origin, generations, count)
        rows = intrinsics_rows(cameras, count, sizes, fov_deg)
        named = {} if tensors is None else _checked_tensors(tensors, count)
        if mounts is not None:
            mounts = checked_poses(as_floats(mounts, "mounts"), limits.MAX_FRAMES_PER_UPDATE)
            _require_count(mounts, count, "mounts")
        return cls(matrices, rows, times, steps, pixels, named, mounts)

    @property
    def sizes(self) -> list[int]:
        """The bytes of each frame's image and tensors."""
        columns = [*self.tensors.values(), *([self.images] if self.images else [])]
        rows = zip(*columns, strict=True)
        return [sum(t.nbytes for t in row if t is not None) for row in rows] or [0] * len(
            self.poses
        )

    @cached_property
    def depth_grids(self) -> list[DepthGrid | None]:
        return depth_grids_of(self.tensors.get(DEPTH) or [None] * len(self.poses))

    @cached_property
    def colour_grids(self) -> list[ColourGrid | None]:
        return colour_grids_of(self.images or [None] * len(self.poses))

    def sharpness(self, given: ArrayLike | None) -> Callable[[], Floats]:
        """Checks given values now, and leaves measuring until it is asked for."""
        if given is None:
            return lambda: sharpness_of(self.images) if self.images else np.ones(len(self.poses))
        values = as_floats(given, "sharpness")
        if values.shape != (len(self.poses),) or not ((values >= 0) & (values <= 1)).all():
            raise InputError("sharpness should have a value from 0 to 1 for each pose")
        return lambda: values

    def keyframe(self, index: int, id: int, device: torch.device) -> Keyframe:
        # A view would keep its whole chunk alive after the others were evicted.
        def own(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(device, copy=True, memory_format=torch.contiguous_format)

        pose = self.poses[index].copy()
        pose.flags.writeable = False
        return Keyframe(
            id,
            int(self.stamps[index]),
            self.generations[index],
            pose,
            Intrinsics.from_row(self.intrinsics[index]),
            None if self.images is None else own(self.images[index]),
            {n: own(t) for n, each in self.tensors.items() if (t := each[index]) is not None},
            None if self.mounts is None else self.mounts[index].copy(),
            self.depth_grids[index],
            self.colour_grids[index],
        )


def unit_features(features: ArrayLike, count: int | None, device: torch.device) -> torch.Tensor:
    values = as_tensor(features, "features")
    if values.ndim != 2 or not 1 <= values.shape[1] <= limits.MAX_FEATURES or values.is_complex():
        raise InputError(
            f"features should be real, of shape (N, D) with D from 1 to {limits.MAX_FEATURES}, "
            f"not {tuple(values.shape)}"
        )
    _require_count(values, count, "features")
    # float64 only for lengths whose squares would leave float32's range.
    for dtype, least in ((torch.float32, 1e-15), (torch.float64, 0)):
        exact = values.to(device, dtype)
        lengths = torch.linalg.vector_norm(exact, dim=1, keepdim=True)
        host_lengths = lengths.numpy(force=True)
        usable = (host_lengths > least) & (host_lengths < np.inf)
        if usable.all():
            return exact.mul(lengths.reciprocal_()).float()
    raise InputError(f"the features of frame {usable.argmin()} are all zero or not finite")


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
    if generations is None and isinstance(origin, str) and origin == "observed":
        return [0] * count
    origins = [origin] * count if isinstance(origin, str) else origin
    _require_count(origins, count, "origins")
    for each in origins:
        check_origin(each)
    if generations is None:
        return [int(each == "generated") for each in origins]
    given = as_integers(generations, "generations")
    _require_count(given, count, "generations")
    if not ((given >= 0) & (given < 2**32)).all():
        raise InputError("generations should be from 0 to 2^32 - 1")
    pairs = zip(origins, given.tolist(), strict=True)
    return [max(steps, 1) if each == "generated" else 0 for each, steps in pairs]


def _require_count(values: Any, count: int | None, name: str) -> None:
    """Without a count, they are a query's."""
    try:
        found = len(values)
    except TypeError:
        raise InputError(f"{name} should have one entry per pose") from None
    if count is None and not 1 <= found <= limits.MAX_TARGETS:
        raise InputError(f"there should be 1 to {limits.MAX_TARGETS} {name}, not {found}")
    if count is not None and found != count:
        raise InputError(f"there are {count} poses but {found} {name}")


def checked_images(images: Any, count: int | None = None) -> list[torch.Tensor]:
    if getattr(images, "ndim", 4) != 4:
        raise InputError(f"images should have shape (N, H, W, 3), not {tuple(images.shape)}")
    _require_count(images, count, "images")
    pixels = [as_tensor(image, "an image") for image in images]
    for index, image in enumerate(pixels):
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != torch.uint8:
            raise InputError(
                f"image {index} should be uint8 RGB of shape (H, W, 3), "
                f"not {image.dtype} of shape {tuple(image.shape)}"
            )
        check_image_size(image.shape[1], image.shape[0])
    return pixels


def _checked_tensors(tensors: Any, count: int) -> dict[str, list[torch.Tensor | None]]:
    if not isinstance(tensors, Mapping) or not all(isinstance(k, str) and k for k in tensors):
        raise InputError("tensors should map names to arrays with one entry per pose")
    named = {}
    for name, values in tensors.items():
        _require_count(values, count, f"entries in tensor {name!r}")
        named[name] = [None if v is None else as_tensor(v, f"tensor {name!r}") for v in values]
        for kind in {
            str(t.dtype).removeprefix("torch.") for t in named[name] if t is not None
        } - set(DTYPES):
            raise InputError(f"tensor {name!r} is {kind}, not one of: {' '.join(DTYPES)}")
        if any(t is not None and t.ndim > limits.MAX_DIMENSIONS for t in named[name]):
            raise InputError(f"tensor {name!r} has over {limits.MAX_DIMENSIONS} dimensions")
    for index, row in enumerate(zip(*named.values(), strict=True)):
        if sum(t.nbytes for t in row if t is not None) > limits.MAX_TENSOR_BYTES_PER_FRAME:
            raise InputError(
                f"the tensors of frame {index} exceed {limits.MAX_TENSOR_BYTES_PER_FRAME} bytes"
            )
    return named
