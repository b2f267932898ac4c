"""The memory node, with the calls of `Memory`, for people who write their own node."""

import copy
import itertools
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros.bank.frames import Frames, NamedTensors, PerFrame, checked_images
from keepsake_ros.bank.grids import with_grids
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.compute.arrays import ArrayLike
from keepsake_ros.compute.device import downloaded
from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.memory.conventions import Conventions, checked_conventions
from keepsake_ros.msg import Query
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import Rendered
from keepsake_ros.ros.client import requests
from keepsake_ros.ros.client.keyframe_cache import KeyframeCache
from keepsake_ros.ros.client.retrying_caller import NO_KEYFRAME, RetryingCaller
from keepsake_ros.ros.convert import chunk_message, image_message, keyframe_from
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.srv import (
    AddFrames,
    CameraPoses,
    DiscardBranch,
    GetKeyframes,
    OpenBranch,
    Render,
    Retrieve,
    RetrieveByImage,
)

# Leaving a branch's block does not wait long for a node that has stopped.
_DISCARD_SECONDS = 2.0
# The node's advice is logged no more often than this.
_ADVICE_SECONDS = 5.0


class Added(NamedTuple):
    """What one update did.

    Attributes:
        ids: The id given to each frame, or to each block.
        admitted: Those of them that the memory kept.
        evicted: Earlier keyframes that made room.
        version: The memory's, after the update.
    """

    ids: list[int]
    admitted: list[int]
    evicted: list[int]
    version: int


class MemoryClient:
    """A running memory node, used as a `Memory` is.

    Calls block, and are safe in any callback or thread. Images and tensors come back on the CPU.
    Close the client when done, or use it in a `with` block.

    Every call raises InputError if the node refuses its arguments, TransformError if tf lacks a
    frame that it needs, and UnreachableError after `timeout`.

    Attributes:
        frame_id: The tf frame in which poses are sent. Empty, the default, is the memory's world
            frame. Answers always come in the world frame.
    """

    def __init__(
        self,
        node: Any,
        memory: str = "keepsake",
        timeout: float = 120.0,
        while_waiting: Callable[[], None] = lambda: None,
        *,
        conventions: Conventions | None = None,
    ) -> None:
        """Returns at once, whether or not the memory node is running.

        Args:
            node: Your rclpy node. It need not be spinning.
            memory: The memory node's name, which resolves as a topic of `node` would.
            timeout: The seconds that a call waits for a node that is absent, restarting or busy.
            while_waiting: Called about ten times a second meanwhile. It may raise to give up.
            conventions: How you write poses, intrinsics and images, if not as ROS does.
        """
        self.frame_id = ""
        self.conventions = checked_conventions(conventions)
        self._log = node.get_logger()
        self._node_name = node.get_fully_qualified_name()
        self._branch = ""
        self._open_branches: dict[str, MemoryClient] = {}
        self._cache = KeyframeCache()
        self._caller = RetryingCaller(node, memory, timeout, while_waiting, self._on_change)

    @property
    def instance(self) -> str:
        """The last that was heard of. When it changes, earlier ids are void."""
        return self._cache.instance

    @property
    def ids(self) -> list[int]:
        """The ids of the keyframes, ascending. It asks the node."""
        return [keyframe.id for keyframe in self._described().keyframes]

    @property
    def cached_ids(self) -> list[int]:
        """The keyframes whose images this client holds."""
        return sorted(self._cache.held().keyframes)

    @property
    def recent(self) -> list[Keyframe]:
        """The window of the node's `recent_frames` newest keyframes, oldest first."""
        request = GetKeyframes.Request(recent=True)
        _, keyframes = self._fetch("get_keyframes", request, request)
        return [self.conventions.keyframe_out(keyframe) for keyframe in keyframes.values()]

    @property
    def world_frame(self) -> str:
        """The tf frame in which the node keeps poses. It asks the node."""
        return str(self._described(NO_KEYFRAME).header.frame_id)

    def state(self) -> tuple[str, int]:
        """Asks the node for its instance and its version."""
        reply = self._described(NO_KEYFRAME)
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
        block_size: int | None = None,
    ) -> Added:
        """Offers N frames as one update, and returns once a query would see it.

        The arguments are those of `Memory.update`: (N,4,4) camera poses, (N,H,W,3) uint8 images,
        and so on. The frames are never added twice, even if a reply is lost.

        Raises:
            MemoryFullError: The frames do not fit in the node's budget_mb.
            UnreachableError: The node did not answer. The frames may yet be added.
        """
        conventions = self.conventions
        images = conventions.images_in(images)
        frames = Frames.checked(
            conventions.poses_in(poses),
            images,
            conventions.intrinsics_in(intrinsics),
            stamps,
            origin,
            generations,
            tensors,
            block_size=block_size,
        )
        request = AddFrames.Request(
            chunk=chunk_message(frames, features), request_id=uuid.uuid4().hex
        )
        request.chunk.branch = self._branch
        request.chunk.header.frame_id = self.frame_id
        first_try = None

        def request_for(instance: str) -> Any:
            nonlocal first_try
            if first_try is None:
                first_try = time.monotonic()
            else:
                request.seconds_since_first_try = time.monotonic() - first_try
            request.instance = instance
            return request

        reply = self._caller.call("add_frames", request_for)
        self._cache.update(reply.instance, {}, reply.evicted)
        return Added(list(reply.ids), list(reply.retained), list(reply.evicted), reply.version)

    def retrieve(
        self,
        poses: Any,
        k: int = 1,
        rule: str | None = None,
        *,
        intrinsics: ArrayLike | None = None,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
        joint: bool = False,
        skip_recent: int = 0,
        pose_frame: str | None = None,
        camera: str | None = None,
    ) -> Hits:
        """The k best keyframes for each of N poses, as from `Memory.retrieve`.

        Args:
            poses: (N,4,4) matrices, or a nav_msgs/Path.
            k: Keyframes for each pose.
            rule: A built-in rule's name. By default, the node's rule.
            intrinsics: One camera, or one for each pose. By default the newest keyframe's, or for
                a robot's poses, its camera's.
            exclude: Ids to leave out.
            origin: Find only "observed" or only "generated" keyframes.
            joint: Choose one set of k that covers all the poses together.
            skip_recent: Leave out the last n frames that the memory was given.
            pose_frame: The tf frame that the poses place, such as "base_link". The node then
                applies the camera's mounting. "optical" says that they place the camera itself.
                By default the node recognises a robot's upright poses.
            camera: For a robot's poses: which camera, by image topic or tf frame. By default,
                the first.

        Returns:
            (N,k) ids, scores and found flags, (N,) coverage, and the keyframes that were found.
        """
        query = requests.query_at(poses, self.frame_id, pose_frame, camera, self.conventions)
        requests.set_intrinsics(query, self.conventions.intrinsics_in(intrinsics))
        requests.set_choice(query, k, exclude, origin, skip_recent)
        query.rule = rule or ""
        query.joint = bool(joint)
        reply, keyframes = self._fetch("retrieve", Retrieve.Request(query=query), query)
        return self.conventions.hits_out(requests.hits_from(reply, keyframes))

    def retrieve_by_image(
        self,
        images: PerFrame,
        k: int = 1,
        *,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
        skip_recent: int = 0,
    ) -> Hits:
        """The k keyframes that look most like each of N (H,W,3) images. Scores are cosines.

        It takes its turn at the node's encoder. The other arguments are as for `retrieve`.
        """
        pixels = downloaded(checked_images(self.conventions.images_in(images)))
        query = Query()
        requests.set_choice(query, k, exclude, origin, skip_recent)
        messages = [image_message(image.numpy()) for image in pixels]
        request = RetrieveByImage.Request(images=messages, query=query)
        reply, keyframes = self._fetch("retrieve_by_image", request, query)
        return self.conventions.hits_out(requests.hits_from(reply, keyframes))

    def render(
        self,
        poses: Any,
        intrinsics: ArrayLike | None = None,
        *,
        k: int = 4,
        joint: bool = False,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
        skip_recent: int = 0,
        pose_frame: str | None = None,
        camera: str | None = None,
    ) -> Rendered:
        """What the memory knows of each of N views, as from `Memory.render`.

        The arguments are as for `retrieve`. The intrinsics also give the pictures' size.

        Returns:
            (N,H,W,3) uint8 images, an (N,H,W) bool mask that is true where a pixel is known, and
            (N,H,W) float32 depth in metres. Its `hits` is None: `retrieve` gives those.
        """
        query = requests.query_at(poses, self.frame_id, pose_frame, camera, self.conventions)
        is_sizeless = intrinsics is not None and self.conventions.normalised_intrinsics
        size = self._newest_size() if is_sizeless else None
        requests.set_intrinsics(query, self.conventions.intrinsics_in(intrinsics, size))
        requests.set_choice(query, k, exclude, origin, skip_recent)
        query.joint = bool(joint)
        query.branch = self._branch
        reply = self._call("render", Render.Request(query=query))
        rendered: Rendered = self.conventions.rendered_out(requests.rendered_from(reply))
        return rendered

    def camera_poses(
        self, poses: Any, *, pose_frame: str | None = None, camera: str | None = None
    ) -> Floats:
        """Where the camera would be along a robot's path: (N,4,4) poses in the world frame.

        The arguments are as for `retrieve`. Give the result to `update`, with the frames that you
        generate for it.
        """
        query = requests.query_at(poses, self.frame_id, pose_frame, camera, self.conventions)
        query.branch = self._branch
        reply = self._call("camera_poses", CameraPoses.Request(query=query))
        return self.conventions.poses_out(np.array(reply.pose_matrices).reshape(-1, 4, 4))

    @contextmanager
    def branch(
        self, budget: int | None = None, name: str | None = None
    ) -> Iterator["MemoryClient"]:
        """A client for a copy of the memory, which lasts as long as the `with` block.

        Args:
            budget: By default the memory's, which is also the most.
            name: It replaces an open branch of the same name. The default names are this node's
                own, so a node that restarts leaks none.

        Raises:
            MemoryFullError: The node's max_branches are open.
        """
        if self._branch:
            raise InputError("a branch cannot be branched")
        budget = 0 if budget is None else MemorySettings(budget=budget).budget
        client = copy.copy(self)
        client._cache = KeyframeCache()
        name = name or self._claim_a_name(client)
        try:
            opening = OpenBranch.Request(name=name, budget=budget)
            client._branch = self._call("open_branch", opening).branch
            yield client
        finally:
            client._cache = KeyframeCache()
            # It is gone already if the node has stopped.
            with suppress(KeepsakeError):
                closing = DiscardBranch.Request(branch=client._branch)
                self._caller.call("discard_branch", lambda _: closing, _DISCARD_SECONDS)
            self._open_branches.pop(name, None)

    def close(self) -> None:
        """Ends the client's thread. Calls that are waiting, and later ones, raise KeepsakeError."""
        if not self._branch:
            self._caller.close()

    def __enter__(self) -> "MemoryClient":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _claim_a_name(self, client: "MemoryClient") -> str:
        names = (f"{self._node_name}#{number}" for number in itertools.count())
        # setdefault is atomic, so two threads never claim the same name.
        return next(
            name for name in names if self._open_branches.setdefault(name, client) is client
        )

    def _on_change(self, event: Any) -> None:
        self._cache.update(event.instance, {}, event.evicted)

    def _call(self, service: str, request: Any) -> Any:
        reply = self._caller.call(service, lambda _: request)
        if reply.status.message:
            self._log.warning(reply.status.message, throttle_duration_sec=_ADVICE_SECONDS)
        return reply

    def _described(self, *ids: int) -> Any:
        """~/get_keyframes's reply without pixels, for these ids or for all."""
        request = GetKeyframes.Request(ids=ids, branch=self._branch, omit_images=True)
        return self._call("get_keyframes", request)

    def _newest_size(self) -> tuple[int, int] | None:
        keyframes = self._described().keyframes
        if not keyframes:
            return None
        return keyframes[-1].intrinsics.width, keyframes[-1].intrinsics.height

    def _fetch(self, service: str, request: Any, asking: Any) -> tuple[Any, dict[int, Keyframe]]:
        """The reply and its keyframes. `asking` is the part of the request that has held_ids."""
        held = self._cache.held()
        asking.branch = self._branch
        asking.held_instance = held.instance
        asking.held_ids = list(held.keyframes)
        reply = self._call(service, request)
        usable = held.keyframes if reply.instance == held.instance else {}
        keyframes = {each.id: keyframe_from(each, usable.get(each.id)) for each in reply.keyframes}
        fresh = [keyframe for id, keyframe in keyframes.items() if id not in usable]
        keyframes.update((keyframe.id, keyframe) for keyframe in with_grids(fresh))
        self._cache.update(reply.instance, keyframes, reply.gone_ids)
        return reply, keyframes
