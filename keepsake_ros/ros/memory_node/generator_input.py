"""Chunks of frames that carry their own poses, by topic or by an acknowledged service."""

import math
import time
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

_MOST_RECEIPTS = 4096
_MOST_SECONDS_ON_THE_WAY = 5.0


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
        self._deferred = deferred
        self._branches = branches
        self._updates = updates
        self._frame_counts = frame_counts
        self._state = state
        self._accept = accept
        self._has_camera = has_camera
        self._receipts = Receipts()
        resources.subscribe(FrameChunk, "~/frames", qos.REQUESTS, self._submit)
        deferred.serve(AddFrames, "~/add_frames", self._add_frames)

    def _submit(self, chunk: Any, instance: str = "") -> tuple[Memory, Future[Change]]:
        """The memory or branch that the chunk is for, and its update. It never raises."""
        count = len(chunk.frames)
        memory = self._branches.memory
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
                _require_the_cameras_kind(self._branches.memory, chunk.frames[0])
        except KeepsakeError as error:
            return memory, self._updates.refuse(count, error)
        update = partial(_remember, memory, chunk, to_world)
        nbytes = sum(map(_bytes_in, chunk.frames))
        return memory, self._updates.submit(count, nbytes, update, publish=not chunk.branch)

    async def _add_frames(self, request: Any, reply: Any) -> Any:
        try:
            earlier = self._receipts.find(request.request_id, request.seconds_since_first_try)
        except KeepsakeError as error:
            reply.status, _ = describe(error)
            return reply
        if earlier:
            return await self._deferred.result(earlier)
        receipt = self._receipts.open(request.request_id)
        memory, update = self._submit(request.chunk, request.instance)
        reply.instance = memory.instance
        reply.version = memory.bank.version
        try:
            change = await self._deferred.result(update)
        except Exception as error:
            reply.status, _ = describe(error)
            # Nothing was added, so the chunk may be sent again.
            self._receipts.discard(request.request_id)
        else:
            reply.version = change.version
            reply.ids = change.ids
            reply.retained = change.admitted
            reply.evicted = change.evicted
        receipt.set_result(reply)
        return reply


class Receipts:
    """The replies to the latest chunks, so that a chunk which is sent again is not added again."""

    def __init__(self, most: int = _MOST_RECEIPTS) -> None:
        self._most = most
        # The time at which each request came, and its reply. Oldest first.
        self._by_id: dict[str, tuple[float, Future[Any]]] = {}
        self._forgotten_until = -math.inf

    def find(self, request_id: str, seconds_since_first_try: float) -> Future[Any] | None:
        """The reply to an earlier try, or None if none was taken. Raises if it cannot tell."""
        if request_id in self._by_id:
            return self._by_id[request_id][1]
        first_try = time.monotonic() - seconds_since_first_try - _MOST_SECONDS_ON_THE_WAY
        if seconds_since_first_try and first_try <= self._forgotten_until:
            raise KeepsakeError(
                f"this chunk was first sent {seconds_since_first_try:.0f} s ago, and the node "
                f"recalls only the last {self._most}. It may have been added then, so it is not "
                "added now"
            )
        return None

    def open(self, request_id: str) -> Future[Any]:
        """A place for the reply. A request without an id is not recalled."""
        reply: Future[Any] = Future()
        if request_id:
            self._by_id[request_id] = time.monotonic(), reply
        if len(self._by_id) > self._most:
            self._forgotten_until, _ = self._by_id.pop(next(iter(self._by_id)))
        return reply

    def discard(self, request_id: str) -> None:
        self._by_id.pop(request_id, None)


def _bytes_in(frame: Any) -> int:
    features: int = len(frame.features) * frame.features.itemsize
    return len(frame.image.data) + features + sum(len(tensor.data) for tensor in frame.tensors)


def _require_the_cameras_kind(memory: Memory, frame: Any) -> None:
    """The first chunk decides a memory's kind of features, and must not shut the camera out."""
    needed = memory.encoder.length if memory.encoder else 0
    from_image = needed if frame.image.width else 0
    if (len(frame.features) or from_image) != needed:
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
        block_size=chunk.block_size or 1,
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
