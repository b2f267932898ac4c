"""The loop itself: retrieve, generate, remember. The memory may be in this process or a node."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.frames import Frames, PerFrame, checked_images
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.errors import InputError
from keepsake_ros.generation.loading import users_code
from keepsake_ros.generation.memory_reader import LoopMemory, MemoryReader
from keepsake_ros.generation.protocol import Generated, Generator, Prompt, Targets
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.memory.conventions import DEFAULT_CONVENTIONS, Conventions, checked_conventions
from keepsake_ros.retrieval.hits import NOTHING, Hits


class Chunk(NamedTuple):
    """Frames that are ready for the memory, in the default conventions."""

    targets: Targets
    # What they were generated from. None for observed frames.
    hits: Hits | None
    images: list[Pixels]
    generated: Generated

    def as_arguments(self) -> dict[str, Any]:
        """For `Memory.update` or `Frames.checked`: all but the features."""
        return {
            "poses": self.targets.poses,
            "images": self.images,
            "intrinsics": self.targets.intrinsics,
            "stamps": self.targets.stamps,
            "origin": "observed" if self.hits is None else "generated",
            "generations": None if self.hits is None else _generations(self.hits),
            "tensors": self.generated.tensors,
            "block_size": self.generated.block_size,
        }

    def last_frame(self) -> Keyframe:
        """As a keyframe with its own arrays. It has no id: the memory may not have kept it."""
        frames = Frames.checked(**self.as_arguments())
        entries = {name: each[-1] for name, each in frames.tensors.items()}
        return Keyframe(
            id=NOTHING,
            stamp_ns=int(frames.stamps[-1]),
            generation=frames.generations[-1],
            pose=frames.poses[-1].copy(),
            intrinsics=Intrinsics.from_row(frames.intrinsics[-1]),
            image=torch.tensor(self.images[-1]),
            tensors={name: entry.clone() for name, entry in entries.items() if entry is not None},
        )


class Rollout:
    """One video in the making. `previous` is its last frame so far."""

    def __init__(
        self, memory: LoopMemory, generator: Generator, settings: GeneratorSettings
    ) -> None:
        self.memory, self._generator, self._settings = memory, generator, settings
        self._conventions = checked_conventions(getattr(generator, "conventions", None))
        self.previous: Keyframe | None = None

    def observe(self, targets: Targets) -> None:
        """Remembers a simulator's own frames, with whatever the generator stores beside them."""
        assert targets.true_images is not None
        if hasattr(self._generator, "observe"):
            with users_code():
                made = self._generator.observe(_lent(targets, self._conventions))
            self.remember(self._checked(made, targets, None))
            return
        depths = targets.true_depths
        tensors = None if depths is None else {DEPTH: depths.astype(np.float16)}
        images = list(targets.true_images)
        self.remember(Chunk(targets, None, images, Generated(images, tensors)))

    def generate(self, targets: Targets) -> Chunk:
        """Raises KeepsakeError if the generator fails, and InputError for unusable frames."""
        reader = MemoryReader(self.memory, self._settings, targets.intrinsics, DEFAULT_CONVENTIONS)
        hits = reader.retrieve(targets.poses)
        prompt = self._prompt(targets, hits)
        with users_code():
            made = self._generator.generate(prompt)
        chunk = self._checked(made, targets, hits)
        is_simulated = targets.true_images is not None
        gives_features = chunk.generated.features is not None
        if is_simulated and gives_features and not hasattr(self._generator, "observe"):
            raise InputError("a generator that gives features needs observe() for the first frame")
        return chunk

    def remember(self, chunk: Chunk) -> None:
        self.memory.update(features=chunk.generated.features, **chunk.as_arguments())
        self.previous = chunk.last_frame()

    def _prompt(self, targets: Targets, hits: Hits) -> Prompt:
        conventions = self._conventions
        recent = [conventions.keyframe_out(keyframe) for keyframe in self.memory.recent]
        previous_image = None
        if self.previous is not None:
            previous = conventions.keyframe_out(self.previous)
            assert previous.image is not None
            previous_image = previous.image.numpy()
            recent = recent or [previous]
        return Prompt(
            _lent(targets, conventions),
            conventions.hits_out(hits),
            previous_image,
            recent,
            MemoryReader(self.memory, self._settings, targets.intrinsics, conventions),
        )

    def _checked(self, made: Generated | PerFrame, targets: Targets, hits: Hits | None) -> Chunk:
        generated = made if isinstance(made, Generated) else Generated(made)
        try:
            given = self._conventions.images_in(generated.images)
            pixels = checked_images(given, len(targets.poses))
        except InputError as error:
            raise InputError(f"the generator's frames are unusable: {error}") from None
        images = [image.numpy(force=True) for image in pixels]
        return Chunk(targets, hits, images, replace(generated, images=images))


def _generations(hits: Hits) -> list[int]:
    """For each target, one more than its best keyframe's."""
    best = (hits.keyframes.get(id) for id in hits.ids[:, 0].tolist())
    return [1 + (keyframe.generation if keyframe else 0) for keyframe in best]


def _lent(targets: Targets, conventions: Conventions) -> Targets:
    """The targets for a generator, which must not change what the scores and the memory use."""
    true_images = targets.true_images
    if true_images is not None and conventions != DEFAULT_CONVENTIONS:
        true_images = conventions.images_out(torch.tensor(true_images)).numpy()
    for array in (true_images, targets.true_depths):
        if array is not None:
            array.flags.writeable = False
    # Models often make poses relative in place, and through torch, which ignores that flag.
    return Targets(
        conventions.poses_out(targets.poses.copy()),
        conventions.intrinsics_out(targets.intrinsics),
        targets.stamps.copy(),
        true_images,
        targets.true_depths,
    )
