"""One retained view."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.packed import Held, Packed, PackedTensors, held_bytes, unpacked
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats

Origin = Literal["observed", "generated"]


class _ImageField:
    """A field that may be given a packed image, and always reads as a tensor."""

    def __get__(self, keyframe: "Keyframe | None", owner: type) -> torch.Tensor | None:
        if keyframe is None:
            raise AttributeError("this is how dataclasses learn that a field has no default")
        return None if keyframe.held_image is None else unpacked(keyframe.held_image)

    def __set__(self, keyframe: "Keyframe", image: Held | None) -> None:
        vars(keyframe)["_image"] = image


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A frame that the memory keeps. Its arrays belong to the memory: copy before changing one.

    The pose, the intrinsics and the image follow the caller's `Conventions`. These are the
    defaults.

    Attributes:
        id: Counts the frames offered to the memory, from 0. A block counts as one.
        stamp_ns: When it was taken, or 0 if no stamp was given.
        generation: 0 for an observed frame. A generated one is one more than the keyframes that
            it was made from.
        pose: (4,4) float64, camera to world, with optical axes, in metres.
        intrinsics: In pixels of the image.
        image: (H,W,3) uint8 RGB on the memory's device, or None if none was given. With
            compression, it is decoded when read.
        tensors: The named tensors that came with it, likewise.
        mount: (4,4): the camera's pose in the frame that corrected trajectories track, or None.
        depth_grid: (48,64) float32 metres on the host, NaN where unknown. None without depth.
        colour_grid: A (12,16,3) uint8 thumbnail on the host. None without an image.
        earlier_frames: If it is the last frame of a block, the others, oldest first.
    """

    id: int
    stamp_ns: int
    generation: int
    pose: Floats
    intrinsics: Intrinsics
    image: _ImageField = _ImageField()
    tensors: Mapping[str, torch.Tensor]  # type: ignore[misc]
    mount: Floats | None = None
    depth_grid: NDArray[np.float32] | None = field(default=None, repr=False)
    colour_grid: NDArray[np.uint8] | None = field(default=None, repr=False)
    earlier_frames: tuple["Keyframe", ...] = field(default=(), repr=False)

    @property
    def origin(self) -> Origin:
        """Whether a camera observed it or a model generated it."""
        return "generated" if self.generation else "observed"

    @property
    def block(self) -> tuple["Keyframe", ...]:
        """All the frames that it stands for, oldest first. The last is the keyframe itself."""
        return (*self.earlier_frames, self)

    @property
    def has_image(self) -> bool:
        """It decodes nothing."""
        return self.held_image is not None

    @cached_property
    def nbytes(self) -> int:
        """The size of its block's images and tensors, once decoded."""
        return sum(each.nbytes for each in self.held())

    @property
    def held_bytes(self) -> int:
        """The same as they are stored."""
        return sum(map(held_bytes, self.held()))

    @property
    def grid_bytes(self) -> int:
        return bytes_of_grids(self.depth_grid, self.colour_grid)

    @property
    def held_image(self) -> Held | None:
        image: Held | None = vars(self)["_image"]
        return image

    @property
    def held_tensors(self) -> Mapping[str, Held]:
        return self.tensors.held if isinstance(self.tensors, PackedTensors) else self.tensors

    def held(self) -> Iterator[Held]:
        """Every image and named tensor of its block, as it is stored."""
        for frame in self.block:
            if frame.held_image is not None:
                yield frame.held_image
            yield from frame.held_tensors.values()

    def holding(
        self, image: Held | None, tensors: Mapping[str, Held], **changes: Any
    ) -> "Keyframe":
        """A copy with these in place of its own."""
        plain = {name: each for name, each in tensors.items() if not isinstance(each, Packed)}
        named = plain if len(plain) == len(tensors) else PackedTensors(tensors)
        return replace(self, image=image, tensors=named, **changes)

    def moved(self, move: Floats) -> "Keyframe":
        """A copy whose whole block has been moved by a (4,4) transform of the world."""
        pose = move @ self.pose
        pose.flags.writeable = False
        earlier = tuple(frame.moved(move) for frame in self.earlier_frames)
        return replace(self, pose=pose, image=self.held_image, earlier_frames=earlier)


def bytes_of_grids(*grids: NDArray[Any] | None) -> int:
    return sum(grid.nbytes for grid in grids if grid is not None)
