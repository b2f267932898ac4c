"""One retained view."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats

Origin = Literal["observed", "generated"]


@dataclass(frozen=True, eq=False)
class Keyframe:
    """Its tensors are on the memory's device and belong to the memory: copy before changing."""

    id: int
    stamp_ns: int
    # 0 for an observed frame. A generated one is one more than the keyframes it was made from.
    generation: int
    pose: Floats
    intrinsics: Intrinsics
    image: torch.Tensor | None
    tensors: Mapping[str, torch.Tensor]
    # The camera's pose in the frame that corrected trajectories track.
    mount: Floats | None = None

    @property
    def origin(self) -> Origin:
        return "generated" if self.generation else "observed"

    @cached_property
    def nbytes(self) -> int:
        pixels = 0 if self.image is None else self.image.nbytes
        return pixels + sum(tensor.nbytes for tensor in self.tensors.values())
