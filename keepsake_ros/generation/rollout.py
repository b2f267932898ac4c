"""The loop itself, against a memory in this process or one over ROS."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.frames import PerFrame, checked_images
from keepsake_ros.errors import InputError
from keepsake_ros.generation.loading import users_code
from keepsake_ros.generation.protocol import Generated, Generator, Prompt, Targets
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.retrieval.hits import Hits


class MemoryLike(Protocol):
    """A `Memory`, or a client of a memory node."""

    @property
    def update(self) -> Callable[..., object]: ...

    @property
    def retrieve(self) -> Callable[..., Hits]: ...


class Chunk(NamedTuple):
    prompt: Prompt
    images: list[Pixels]
    # Stored beside the images.
    generated: Generated
    generations: list[int]

    def as_arguments(self) -> dict[str, Any]:
        """For `Memory.update`, all but the features."""
        targets = self.prompt.targets
        return {
            "poses": targets.poses,
            "images": self.images,
            "intrinsics": targets.intrinsics,
            "stamps": targets.stamps,
            "origin": "generated",
            "generations": self.generations,
            "tensors": self.generated.tensors,
        }


class Rollout:
    def __init__(self, memory: MemoryLike, generator: Generator, k: int) -> None:
        self.memory, self._generator, self._k = memory, generator, k
        self.previous: Pixels | None = None

    def observe(self, targets: Targets) -> None:
        """Adds the simulator's own frames."""
        assert targets.true_images is not None
        depths = targets.true_depths
        tensors = None if depths is None else {DEPTH: depths.astype(np.float16)}
        seen = Generated(targets.true_images, tensors)
        if hasattr(self._generator, "observe"):
            with users_code():
                seen = _as_generated(self._generator.observe(_lent(targets)))
        self.memory.update(
            targets.poses,
            seen.images,
            seen.features,
            intrinsics=targets.intrinsics,
            stamps=targets.stamps,
            tensors=seen.tensors,
        )
        self.previous = targets.true_images[-1].copy()

    def generate(self, targets: Targets) -> Chunk:
        hits = self.memory.retrieve(targets.poses, self._k, intrinsics=targets.intrinsics)
        lent = Prompt(_lent(targets), hits, self.previous)
        with users_code():
            generated = _as_generated(self._generator.generate(lent))
        prompt = lent._replace(targets=targets)
        simulated = targets.true_images is not None
        if simulated and generated.features is not None and not hasattr(self._generator, "observe"):
            raise InputError(
                "a generator that gives features needs observe(), for the first frame's"
            )
        try:
            images = checked_images(generated.images, len(targets.poses))
        except InputError as error:
            raise InputError(f"the generator's frames are unusable: {error}") from None
        best = (hits.keyframes.get(id) for id in hits.ids[:, 0].tolist())
        generations = [1 + (keyframe.generation if keyframe else 0) for keyframe in best]
        return Chunk(prompt, [image.numpy(force=True) for image in images], generated, generations)

    def remember(self, chunk: Chunk) -> None:
        self.memory.update(features=chunk.generated.features, **chunk.as_arguments())
        self.previous = chunk.images[-1]


def _as_generated(made: Generated | PerFrame) -> Generated:
    return made if isinstance(made, Generated) else Generated(made)


def _lent(targets: Targets) -> Targets:
    """The memory, the scores and the other policies use the same arrays as the generator."""
    for array in (targets.true_images, targets.true_depths):
        if array is not None:
            array.flags.writeable = False
    # Models often make poses relative in place, and through torch, which ignores that flag.
    return targets._replace(poses=targets.poses.copy(), stamps=targets.stamps.copy())
