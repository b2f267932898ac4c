"""The memory: frames go in, a fixed budget of keyframes stays, and poses retrieve them."""

import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch

from keepsake_ros.arrays import ArrayLike
from keepsake_ros.bank import Bank
from keepsake_ros.device import choose_device
from keepsake_ros.encoder import Encoder
from keepsake_ros.errors import InputError
from keepsake_ros.frames import Frames, NamedTensors, PerFrame, unit_features
from keepsake_ros.keyframe import Keyframe, Origin
from keepsake_ros.policies import POLICIES, Pool
from keepsake_ros.retrieval import retrieve
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.settings import MemorySettings


@dataclass(frozen=True)
class Change:
    """`ids` has one id per frame given. A frame rejected at once is only there."""

    ids: list[int]
    admitted: list[int]
    evicted: list[int]
    version: int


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
        self._encoder: Encoder | None = None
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
            if self._encoder is None and self.settings.encoder != "none":
                self._encoder = Encoder(self.settings, self.device)
            return self._encoder

    def update(
        self,
        poses: ArrayLike,
        images: PerFrame | None = None,
        features: ArrayLike | None = None,
        *,
        intrinsics: ArrayLike | None = None,
        stamps: ArrayLike | None = None,
        origin: Origin | Sequence[Origin] = "observed",
        tensors: NamedTensors | None = None,
    ) -> Change:
        """Considers all the frames as one update. If it raises, the memory is as it was."""
        fov_deg = self.settings.fov_deg
        frames = Frames.checked(poses, images, intrinsics, stamps, origin, tensors, fov_deg)
        with self._updating:
            old = self.bank
            ids = list(range(old.next_id, old.next_id + len(frames.poses)))
            pool = self._pool(ids, frames, features)
            rows = self._policy.select(pool)
            stored = len(old.keyframes)
            keyframes = tuple(
                old.keyframes[row]
                if row < stored
                else frames.keyframe(row - stored, pool.ids[row], self.device)
                for row in rows.tolist()
            )
            kept_features = None if pool.features is None else pool.features.index_select(0, rows)
            kept_poses = pool.poses.index_select(0, rows)
            self.bank = Bank(old.version + 1, ids[-1] + 1, keyframes, kept_poses, kept_features)
        kept = {keyframe.id for keyframe in keyframes}
        evicted = [id for id in pool.ids[:stored] if id not in kept]
        return Change(ids, [id for id in ids if id in kept], evicted, old.version + 1)

    def retrieve(
        self,
        poses: ArrayLike,
        k: int = 1,
        rule: str | None = None,
        *,
        intrinsics: ArrayLike | None = None,
        exclude: Iterable[int] | None = None,
        joint: bool = False,
    ) -> Hits:
        """The k best keyframes for each pose. Without intrinsics, the newest keyframe's apply."""
        return retrieve(self.bank, self.settings, poses, k, rule, intrinsics, exclude, joint)

    def _pool(self, ids: list[int], frames: Frames, features: ArrayLike | None) -> Pool:
        if features is None and frames.images is not None and (encoder := self.load_encoder()):
            features = encoder(frames.images)
        new = None if features is None else unit_features(features, len(ids), self.device)
        old = self.bank.features
        if self.bank.keyframes and _describe(old) != _describe(new):
            raise InputError(
                f"the stored keyframes have {_describe(old)}, but these frames have "
                f"{_describe(new)}: one memory takes one kind"
            )
        return Pool(
            self.ids + ids,
            torch.cat([self.bank.poses, torch.from_numpy(frames.poses).to(self.device)]),
            new if old is None or new is None else torch.cat([old, new]),
        )


def _describe(features: torch.Tensor | None) -> str:
    return "poses alone" if features is None else f"features of length {features.shape[1]}"
