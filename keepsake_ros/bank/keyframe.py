"""One retained view."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats

Origin = Literal["observed", "generated"]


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
        image: (H,W,3) uint8 RGB on the memory's device, or None if none was given.
        tensors: The named tensors that came with it, as given, on the memory's device.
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
    image: torch.Tensor | None
    tensors: Mapping[str, torch.Tensor]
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

    @cached_property
    def nbytes(self) -> int:
        """The size of its images and tensors."""
        pixels = 0 if self.image is None else self.image.nbytes
        tensors = sum(tensor.nbytes for tensor in self.tensors.values())
        return pixels + tensors + sum(frame.nbytes for frame in self.earlier_frames)

    def moved(self, move: Floats) -> "Keyframe":
        """A copy whose whole block has been moved by a (4,4) transform of the world."""
        pose = move @ self.pose
        pose.flags.writeable = False
        earlier = tuple(frame.moved(move) for frame in self.earlier_frames)
        return replace(self, pose=pose, earlier_frames=earlier)
