"""Chunks of frames that carry their own poses, by topic or by an acknowledged service."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
import torch

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.images import open_raw
from keepsake_ros.intake.messages import Pixels, nanoseconds
from keepsake_ros.limits import MAX_FRAMES_PER_UPDATE
from keepsake_ros.memory.memory import Memory
from keepsake_ros.msg import FrameChunk
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import ORIGINS, intrinsics_from, poses_from, tensor_from
from keepsake_ros.ros.memory_node.branches import Branches
from keepsake_ros.ros.memory_node.deferred import Deferred
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.updates import Updates
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.status import describe, require_instance
from keepsake_ros.srv import AddFrames


class GeneratorInput:
    def __init__(
        self,
        resources: RosResources,
        deferred: Deferred,
        branches: Branches,
        updates: Updates,
        frame_counts: FrameCounts,
        state: NodeState,
        accept: Callable[[Any], Floats | None],
        has_camera: Callable[[], bool],
    ) -> None:
        """`accept` takes a request's header, and gives its transform to the world or raises."""
        self._branches, self._updates, self._frame_counts, self._accept = (
            branches,
            updates,
            frame_counts,
            accept,
        )
        self._memory = branches.memory_for("")
        self._state, self._has_camera = state, has_camera
        self._deferred = deferred
        resources.subscribe(FrameChunk, "~/frames", qos.REQUESTS, self._submit)
        deferred.serve(AddFrames, "~/add_frames", self._add_frames)

    def _submit(self, chunk: Any, instance: str = "") -> tuple[Memory, Future[Change]]:
        count, memory = len(chunk.frames), self._memory
        self._frame_counts.received += count
        try:
            require_instance(instance, memory.instance)
            if not 1 <= count <= MAX_FRAMES_PER_UPDATE:
                raise InputError(f"a chunk needs 1 to {MAX_FRAMES_PER_UPDATE} frames, not {count}")
            to_world = self._accept(chunk.header)
            memory = self._branches.memory_for(chunk.branch)
            if not chunk.branch:
                self._state.require_taking_frames()
            if self._has_camera():
                _require_the_cameras_kind(self._memory, chunk.frames[0])
        except KeepsakeError as error:
            return memory, self._updates.refuse(count, error)
        update = partial(_remember, memory, chunk, to_world)
        return memory, self._updates.submit(
            count, sum(map(_bytes_in, chunk.frames)), update, publish=not chunk.branch
        )

    async def _add_frames(self, request: Any, reply: Any) -> Any:
        memory, update = self._submit(request.chunk, request.instance)
        reply.instance, reply.version = memory.instance, memory.bank.version
        try:
            change = await self._deferred.result(update)
        except Exception as error:
            reply.status, _ = describe(error)
            return reply
        reply.version, reply.ids = change.version, change.ids
        reply.retained, reply.evicted = change.admitted, change.evicted
        return reply


def _bytes_in(frame: Any) -> int:
    return len(frame.image.data) + 4 * len(frame.features) + sum(len(t.data) for t in frame.tensors)


def _require_the_cameras_kind(memory: Memory, frame: Any) -> None:
    """The first chunk decides a memory's kind of features, and must not shut the camera out."""
    needed = memory.encoder.length if memory.encoder else 0
    if (len(frame.features) or (needed if frame.image.width else 0)) != needed:
        kind = f"images, or features of length {needed}" if needed else "no features"
        raise InputError(f"this memory also takes a camera, so a chunk must have {kind}")


def _remember(memory: Memory, chunk: Any, to_world: Floats | None) -> Change:
    frames = chunk.frames
    images = features = None
    if _all_or_none([bool(f.image.width or len(f.image.data)) for f in frames], "an image"):
        images = [_pixels(index, frame.image) for index, frame in enumerate(frames)]
    if _all_or_none([bool(len(frame.features)) for frame in frames], "features"):
        if len({len(frame.features) for frame in frames}) > 1:
            raise InputError("the frames of one chunk have features of different lengths")
        features = np.stack([np.asarray(frame.features) for frame in frames])
    if unknown := {frame.origin for frame in frames} - ORIGINS.keys():
        raise InputError(f"origin should be GENERATED or OBSERVED, not {unknown.pop()}")
    return memory.update(
        poses_from([frame.pose for frame in frames], to_world),
        images,
        features,
        intrinsics=[intrinsics_from(frame.intrinsics) for frame in frames],
        stamps=[nanoseconds(frame.stamp) or nanoseconds(chunk.header.stamp) for frame in frames],
        origin=[ORIGINS[frame.origin] for frame in frames],
        generations=[frame.generation for frame in frames],
        tensors=_tensors(frames),
    )


def _all_or_none(present: list[bool], what: str) -> bool:
    if any(present) and not all(present):
        raise InputError(
            f"frame {present.index(False)} lacks {what}, which others in its chunk have"
        )
    return present[0]


def _pixels(index: int, image: Any) -> Pixels:
    try:
        return open_raw(image).decode()
    except InputError as error:
        raise InputError(f"frame {index}: {error}") from None


def _tensors(frames: Sequence[Any]) -> dict[str, list[torch.Tensor | None]]:
    named: dict[str, list[torch.Tensor | None]] = {}
    for index, frame in enumerate(frames):
        for tensor in frame.tensors:
            column = named.setdefault(tensor.name, [None] * len(frames))
            if column[index] is not None:
                raise InputError(f"frame {index} has two tensors named {tensor.name!r}")
            column[index] = tensor_from(tensor)
    return named
