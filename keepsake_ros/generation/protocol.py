"""What a video world model is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.frames import NamedTensors, PerFrame
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.arrays import ArrayLike
from keepsake_ros.generation.memory_reader import MemoryReader
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import Rendered


class Targets(NamedTuple):
    """The N views of one chunk.

    Attributes:
        poses: (N,4,4) camera-to-world, with optical axes, in metres.
        intrinsics: The camera of every view, with the width and height to generate.
        stamps: (N,) nanoseconds.
        true_images: With a simulator in the loop, its (N,H,W,3) frames. Read-only.
        true_depths: Likewise, its (N,H,W) depths in metres.
    """

    poses: Floats
    intrinsics: Intrinsics
    stamps: NDArray[np.int64]
    true_images: Pixels | None = None
    true_depths: NDArray[np.float32] | None = None


class Prompt(NamedTuple):
    """What one chunk is generated from. It all follows the generator's `conventions`.

    Attributes:
        targets: The views to make.
        hits: The keyframes for each target. With `joint`, every row has the same set.
        previous: The image before this chunk, or None.
        recent: The memory's window of recent keyframes, oldest first. If it keeps no window,
            the frame before this chunk, with an id of -1.
        memory: For queries of the generator's own.
    """

    targets: Targets
    hits: Hits
    previous: Pixels | None
    recent: Sequence[Keyframe]
    memory: MemoryReader

    def render(self) -> Rendered:
        """What the memory knows of each target, drawn from the keyframes that `hits` has."""
        return self.memory.render(self.targets.poses)


@dataclass(frozen=True)
class Generated:
    """A frame for each target, in the forms that `Memory.update` takes.

    Attributes:
        images: (N,H,W,3) uint8 RGB, in NumPy or torch.
        tensors: Arrays to store beside them, such as depth or latents, by name. Each has an
            entry for every frame, or for every block.
        features: (N,D), or a row for every block, in place of the memory's encoder.
        block_size: The frames that one latent stands for. None infers it from the tensors.
    """

    images: PerFrame
    tensors: NamedTensors | None = None
    features: ArrayLike | None = None
    block_size: int | None = None


class Generator(Protocol):
    """A video world model.

    It may also have:
        conventions: A `Conventions`, in which it takes prompts and gives images.
        observe(targets) -> Generated: The latents or features of the simulator's first frame.
    """

    def generate(self, prompt: Prompt) -> Generated | PerFrame:
        """(N,H,W,3) uint8 RGB, alone or with what is to be stored beside it."""
