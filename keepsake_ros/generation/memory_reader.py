"""What the loop needs of a memory, and the part of it that a generator may use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from keepsake_ros.bank.frames import NamedTensors, PerFrame
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.compute.arrays import ArrayLike
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.memory.conventions import Conventions
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import Rendered


class LoopMemory(Protocol):
    """A `Memory`, a client of a memory node, or a branch of either, in the default conventions."""

    @property
    def recent(self) -> Sequence[Keyframe]: ...

    def update(
        self,
        poses: ArrayLike,
        images: PerFrame | None,
        features: ArrayLike | None,
        *,
        intrinsics: ArrayLike | None,
        stamps: ArrayLike | None,
        origin: Origin,
        generations: ArrayLike | None,
        tensors: NamedTensors | None,
        block_size: int | None,
    ) -> object: ...

    def retrieve(
        self,
        poses: ArrayLike,
        k: int,
        rule: str | None,
        *,
        intrinsics: ArrayLike | None,
        exclude: Iterable[int] | None,
        origin: Origin | None,
        joint: bool,
        skip_recent: int,
    ) -> Hits: ...

    def render(
        self,
        poses: ArrayLike,
        intrinsics: ArrayLike | None,
        *,
        k: int,
        exclude: Iterable[int] | None,
        origin: Origin | None,
        joint: bool,
        skip_recent: int,
    ) -> Rendered: ...


@dataclass(frozen=True)
class MemoryReader:
    """`retrieve` and `render` as `Memory` has them, in a generator's conventions.

    Arguments that are left out take the loop's own values: `k`, `joint`, `skip_recent`, and the
    targets' intrinsics.
    """

    _memory: LoopMemory
    _settings: GeneratorSettings
    _camera: Intrinsics
    _conventions: Conventions

    def retrieve(
        self, poses: ArrayLike, k: int | None = None, rule: str | None = None, **options: Any
    ) -> Hits:
        options = self._completed(k=k, **options)
        hits = self._memory.retrieve(self._conventions.poses_in(poses), rule=rule, **options)
        return self._conventions.hits_out(hits)

    def render(
        self, poses: ArrayLike, intrinsics: ArrayLike | None = None, **options: Any
    ) -> Rendered:
        options = self._completed(intrinsics=intrinsics, **options)
        rendered = self._memory.render(self._conventions.poses_in(poses), **options)
        return self._conventions.rendered_out(rendered)

    def _completed(self, intrinsics: ArrayLike | None = None, **options: Any) -> dict[str, Any]:
        size = self._camera.width, self._camera.height
        options["intrinsics"] = self._conventions.intrinsics_in(intrinsics, size)
        defaults = self._settings.values(["k", "joint", "skip_recent"])
        defaults |= {"intrinsics": self._camera, "exclude": None, "origin": None}
        return defaults | {name: value for name, value in options.items() if value is not None}
