"""The memory: frames go in, a fixed budget of keyframes stays, and poses retrieve them."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from keepsake_ros.arrays import ArrayLike
from keepsake_ros.bank import Bank
from keepsake_ros.device import choose_device, finish_work, full_precision, uploaded
from keepsake_ros.encoder import Encoder
from keepsake_ros.errors import InputError, MemoryFullError
from keepsake_ros.frames import Frames, NamedTensors, PerFrame, checked_images, unit_features
from keepsake_ros.keyframe import Keyframe, Origin
from keepsake_ros.policies import POLICIES, Pool
from keepsake_ros.policies.shares import select_with_share
from keepsake_ros.retrieval import check_k, retrieve
from keepsake_ros.retrieval.by_image import retrieve_by_features
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.settings import MemorySettings


@dataclass(frozen=True)
class Change:
    """`ids` has one id per frame given. A frame rejected at once is only there."""

    ids: list[int]
    admitted: list[int]
    evicted: list[int]
    version: int
    _pool_ids: list[int] = field(repr=False, compare=False)
    _why: Callable[[int], str] = field(repr=False, compare=False)

    def why(self, id: int) -> str:
        """The policy's reason for evicting or rejecting a frame in this update."""
        if id not in self.evicted and (id not in self.ids or id in self.admitted):
            raise InputError(f"this update did not evict or reject frame {id}")
        return self._why(self._pool_ids.index(id))


class Memory:
    """Updates take turns. Queries from other threads never wait for them."""

    def __init__(self, settings: MemorySettings | None = None, **overrides: object) -> None:
        if settings is not None and not isinstance(settings, MemorySettings):
            raise InputError("give settings by name, as in Memory(budget=32), or as a Settings")
        self.settings = (settings or MemorySettings()).replace(**overrides)
        self.device = choose_device(self.settings.device)
        self.instance = uuid.uuid4().hex
        self.bank = Bank.empty(self.device)
        self._policy = POLICIES[self.settings.policy](self.settings)
        self.encoder: Encoder | None = None
        self._updating = threading.RLock()

    @property
    def ids(self) -> list[int]:
        return [keyframe.id for keyframe in self]

    def __len__(self) -> int:
        return len(self.bank.keyframes)

    def __iter__(self) -> Iterator[Keyframe]:
        return iter(self.bank.keyframes)

    def __contains__(self, id: object) -> bool:
        return id in self.bank

    def __getitem__(self, id: int) -> Keyframe:
        return self.bank[id]

    def load_encoder(self) -> Encoder | None:
        """Loads the encoder now, not at the first image. None when running on poses alone."""
        with self._updating:
            if self.encoder is None and self.settings.encoder != "none":
                self.encoder = Encoder(self.settings, self.device)
            return self.encoder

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
        sharpness: ArrayLike | None = None,
    ) -> Change:
        """Considers all the frames as one update. If it raises, the memory is as it was."""
        frames = Frames.checked(
            poses, images, intrinsics, stamps, origin, generations, tensors, self.settings.fov_deg
        )
        measure = frames.sharpness(sharpness)
        with self._updating, full_precision(self.device):
            if features is None and frames.images and (encoder := self.load_encoder()):
                # Keyframes are then copied on the device, so that no image crosses twice.
                frames = replace(frames, images=(pixels := uploaded(frames.images, self.device)))
                features = encoder(pixels)
            pool = self._with_new(self._pool(), frames, features)
            return self._keep(pool._replace(stamps=frames.stamps, sharpness=measure), frames)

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
        """The k best keyframes for each pose. Without intrinsics, the newest keyframe's apply."""
        bank, settings = self.bank, self.settings
        return retrieve(bank, settings, poses, k, rule, intrinsics, exclude, origin, joint)

    def retrieve_by_image(
        self,
        images: PerFrame | None = None,
        k: int = 1,
        *,
        features: ArrayLike | None = None,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
    ) -> Hits:
        """The k keyframes that look most like each image. Scores are cosines of features."""
        check_k(k)
        with full_precision(self.device):
            if features is None:
                pixels = None if images is None else checked_images(images)
                if pixels is None or not (encoder := self.encoder or self.load_encoder()):
                    raise InputError("a query by image needs images and an encoder, or features")
                features = encoder(pixels)
            unit, least = unit_features(features, None, self.device), self.settings.least_similarity
            return retrieve_by_features(self.bank, unit, int(k), least, exclude, origin)

    def branch(self, budget: int | None = None) -> "Branch":
        """A copy for a rollout. It shares the keyframes of now, and never changes this memory."""
        return Branch(self, self.settings.budget if budget is None else budget)

    def _pool(self) -> Pool:
        bank = self.bank
        return Pool(
            self.ids,
            bank.poses,
            bank.features,
            self.settings.budget,
            [keyframe.generation for keyframe in bank.keyframes],
            len(bank.keyframes),
            bank.policy_state,
        )

    def _with_new(self, pool: Pool, frames: Frames, features: ArrayLike | None) -> Pool:
        count, first, old = len(frames.poses), self.bank.next_id, pool.features
        new = None if features is None else unit_features(features, count, self.device)
        if pool.ids and _describe(old) != _describe(new):
            raise InputError(
                f"the stored keyframes have {_describe(old)}, but these frames have "
                f"{_describe(new)}: one memory takes one kind"
            )
        return pool._replace(
            ids=[*pool.ids, *range(first, first + count)],
            poses=torch.cat([pool.poses, torch.from_numpy(frames.poses).to(self.device)]),
            features=new if old is None or new is None else torch.cat([old, new]),
            generations=[*pool.generations, *frames.generations],
        )

    def _keep(self, pool: Pool, frames: Frames | None = None) -> Change:
        """Makes the policy's choice from the pool the next bank."""
        old, stored = self.bank, pool.stored
        share = self.settings.observed_share
        rows, why, state, trust = select_with_share(self._policy, pool, share)
        keyframes = tuple(
            frames.keyframe(row - stored, pool.ids[row], self.device)
            if frames and row >= stored
            else old.keyframes[row]
            for row in rows
        )
        index = torch.from_numpy(np.array(rows)).to(self.device)
        features = None if pool.features is None else pool.features.index_select(0, index)
        poses, ids = pool.poses.index_select(0, index), pool.ids[stored:]
        bank = Bank(
            old.version + 1, old.next_id + len(ids), keyframes, poses, features, state, trust
        )
        if self.settings.policy == "unbounded":
            self._check_room(bank)
        finish_work(self.device)
        self.bank = bank
        kept = {keyframe.id for keyframe in keyframes}
        evicted = [id for id in pool.ids[:stored] if id not in kept]
        return Change(ids, [id for id in ids if id in kept], evicted, bank.version, pool.ids, why)

    def _check_room(self, bank: Bank) -> None:
        if bank.nbytes > self.settings.unbounded_limit_mb * 1e6:
            raise MemoryFullError(
                f"the unbounded memory is full with {len(self)} keyframes: raise "
                f"unbounded_limit_mb from {self.settings.unbounded_limit_mb:g}, or change policy"
            )


class Branch(Memory):
    """Its new ids mean nothing to its parent. A `with` block discards it at the end."""

    def __init__(self, parent: Memory, budget: int) -> None:
        super().__init__(parent.settings, budget=budget)
        self._parent: Memory | None = parent
        self.bank = parent.bank
        if self.settings.policy == "unbounded" and budget != parent.settings.budget:
            raise InputError("the unbounded policy has no budget, so its branches take none")
        if len(self) > self.settings.budget and self.settings.policy != "unbounded":
            with full_precision(self.device):
                self._keep(self._pool())

    def load_encoder(self) -> Encoder | None:
        if self.encoder is None and self._parent is not None:
            self.encoder = self._parent.encoder or self._parent.load_encoder()
        return self.encoder

    def discard(self) -> None:
        """Frees its keyframes. It then finds nothing, and takes no more frames."""
        self._parent = None
        self.bank = Bank.empty(self.device)

    def _keep(self, pool: Pool, frames: Frames | None = None) -> Change:
        if self._parent is None:
            raise InputError("this branch has been discarded")
        return super()._keep(pool, frames)

    def __enter__(self) -> "Branch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()


def _describe(features: torch.Tensor | None) -> str:
    return "poses alone" if features is None else f"features of length {features.shape[1]}"
