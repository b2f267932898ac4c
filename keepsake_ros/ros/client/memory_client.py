"""The memory node, with the calls of `Memory`, for people who write their own node."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros import limits
from keepsake_ros.bank.frames import Frames, NamedTensors, PerFrame, checked_images
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.compute.arrays import ArrayLike, as_floats, as_integers
from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.geometry.intrinsics import intrinsics_rows
from keepsake_ros.geometry.poses import checked_poses
from keepsake_ros.msg import Query
from keepsake_ros.retrieval import check_k
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.ros.client.keyframe_cache import KeyframeCache
from keepsake_ros.ros.client.retrying_caller import RetryingCaller
from keepsake_ros.ros.convert import (
    chunk_message,
    image_message,
    intrinsics_message,
    keyframe_from,
    pose_message,
)
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.srv import (
    AddFrames,
    DiscardBranch,
    GetKeyframes,
    OpenBranch,
    Retrieve,
    RetrieveByImage,
)

_DISCARD_SECONDS = 2.0


class Added(NamedTuple):
    ids: list[int]
    admitted: list[int]
    evicted: list[int]
    version: int


class MemoryClient:
    """Calls block, and are safe in any callback or thread. Keyframes are on the CPU."""

    def __init__(
        self,
        node: Any,
        memory: str = "keepsake",
        timeout: float = 120.0,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        """A call waits `timeout` seconds for a node that is absent, restarting or busy.

        Meanwhile it calls `while_waiting`, which may raise to give up.
        """
        # The frame of the poses that are sent. Empty: the memory's world frame.
        self.frame_id = ""
        self._cache = cache = KeyframeCache()
        self._name, self._branch = node.get_fully_qualified_name(), ""

        self._open: dict[str, MemoryClient] = {}

        def on_set(message: Any) -> None:
            cache.retain(message.instance, message.version, (k.id for k in message.keyframes))

        self._caller = RetryingCaller(node, memory, timeout, while_waiting, on_set)

    @property
    def instance(self) -> str:
        """The last that was heard of. When it changes, earlier ids are void."""
        return self._cache.held[0]

    @property
    def ids(self) -> list[int]:
        """Asks the node."""
        request = GetKeyframes.Request(branch=self._branch, omit_images=True)
        return [each.id for each in self._caller.call("get_keyframes", lambda _: request).keyframes]

    @property
    def cached_ids(self) -> list[int]:
        return sorted(self._cache.held[1])

    def state(self) -> tuple[str, int]:
        """Asks the node for its instance and version."""
        request = GetKeyframes.Request(branch=self._branch, ids=[-1])
        reply = self._caller.call("get_keyframes", lambda _: request)
        return reply.instance, reply.version

    def update(
        self,
        poses: ArrayLike,
        images: PerFrame | None = None,
        features: ArrayLike | None = None,
        *,
        intrinsics: ArrayLike | None = None,
        stamps: ArrayLike | None = None,
        origin: Origin | Sequence[Origin] = "observed",
        generations: ArrayLike | None = None,
        tensors: NamedTensors | None = None,
    ) -> Added:
        frames = Frames.checked(poses, images, intrinsics, stamps, origin, generations, tensors)
        chunk = chunk_message(frames, features)
        chunk.branch, chunk.header.frame_id = self._branch, self.frame_id
        reply = self._caller.call(
            "add_frames", lambda to: AddFrames.Request(chunk=chunk, instance=to)
        )
        self._cache.drop(reply.evicted)
        return Added(list(reply.ids), list(reply.retained), list(reply.evicted), reply.version)

    def retrieve(
        self,
        poses: ArrayLike,
        k: int = 1,
        rule: str | None = None,
        *,
        intrinsics: ArrayLike | None = None,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
        joint: bool = False,
    ) -> Hits:
        """`intrinsics` is one camera, for all the poses."""
        targets = checked_poses(as_floats(poses, "poses"), limits.MAX_TARGETS)
        query = Query(poses=list(map(pose_message, targets)), rule=rule or "", joint=bool(joint))
        if intrinsics is not None:
            (camera,) = intrinsics_rows(as_floats(intrinsics, "intrinsics"), 1, None, None)
            query.intrinsics = intrinsics_message(camera)
        return self._ask("retrieve", Retrieve.Request(query=query), k, exclude, origin)

    def retrieve_by_image(
        self,
        images: PerFrame,
        k: int = 1,
        *,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
    ) -> Hits:
        messages = [image_message(image.numpy(force=True)) for image in checked_images(images)]
        return self._ask(
            "retrieve_by_image", RetrieveByImage.Request(images=messages), k, exclude, origin
        )

    @contextmanager
    def branch(
        self, budget: int | None = None, name: str | None = None
    ) -> Iterator["MemoryClient"]:
        """A client for a branch that lasts as long as the `with` block.

        It replaces an open one of the same name. The default names are this node's own.
        """
        if self._branch:
            raise InputError("a branch cannot be branched")
        budget = 0 if budget is None else MemorySettings(budget=budget).budget
        client = copy.copy(self)
        client._cache = KeyframeCache()
        names = (name,) if name else (f"{self._name}#{slot}" for slot in itertools.count())
        # setdefault is atomic, so threads never take the same name.
        name = next((each for each in names if self._open.setdefault(each, client) is client), name)
        try:
            opening = OpenBranch.Request(name=name, budget=budget)
            client._branch = self._caller.call("open_branch", lambda _: opening).branch
            yield client
        finally:
            client._cache = KeyframeCache()
            # It is gone already if the node has stopped.
            with suppress(KeepsakeError):
                closing = DiscardBranch.Request(branch=client._branch)
                self._caller.call("discard_branch", lambda _: closing, _DISCARD_SECONDS)
            self._open.pop(str(name), None)

    def close(self) -> None:
        if not self._branch:
            self._caller.close()

    def __enter__(self) -> "MemoryClient":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _ask(
        self,
        service: str,
        request: Any,
        k: int,
        exclude: Iterable[int] | None,
        origin: Origin | None,
    ) -> Hits:
        check_k(k)
        query = request.query
        query.k, query.origin = int(k), origin or ""
        query.exclude_ids = as_integers(() if exclude is None else exclude, "exclude").tolist()
        query.held_instance, held = self._cache.held
        query.header.frame_id = self.frame_id
        query.held_ids, query.branch = list(held), self._branch
        reply = self._caller.call(service, lambda _: request)
        held = held if reply.instance == query.held_instance else {}
        keyframes = {each.id: keyframe_from(each, held.get(each.id)) for each in reply.keyframes}
        self._cache.add(reply.instance, reply.version, keyframes)
        ids, scores, found = (
            np.array(values, dtype).reshape(-1, reply.k)
            for values, dtype in (
                (reply.ids, np.int64),
                (reply.scores, np.float32),
                (reply.found, bool),
            )
        )
        return Hits(ids, scores, found, reply.instance, reply.version, keyframes)
