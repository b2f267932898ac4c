"""What a video world model is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.frames import NamedTensors, PerFrame
from keepsake_ros.compute.arrays import ArrayLike
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.retrieval.hits import Hits


class Targets(NamedTuple):
    """The views of one chunk."""

    poses: Floats
    intrinsics: Intrinsics
    stamps: NDArray[np.int64]
    # With a simulator in the loop: its (N,H,W,3) images and (N,H,W) depths in metres.
    true_images: Pixels | None = None
    true_depths: NDArray[np.float32] | None = None


class Prompt(NamedTuple):
    targets: Targets
    # The keyframes that were retrieved for each target.
    hits: Hits
    # The frame before this chunk, if there was one.
    previous: Pixels | None


@dataclass(frozen=True)
class Generated:
    """A frame for each target, in the forms that `Memory.update` takes."""

    images: PerFrame
    tensors: NamedTensors | None = None
    features: ArrayLike | None = None


class Generator(Protocol):
    """One that stores latents or features also needs `observe(targets) -> Generated`, which gives
    them for the simulator's first frame."""

    def generate(self, prompt: Prompt) -> Generated | PerFrame:
        """(N,H,W,3) uint8 RGB, alone or with tensors and features to store beside them."""
