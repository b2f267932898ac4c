"""The memory: frames go in, a fixed budget of keyframes stays, and poses retrieve them."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keepsake_ros.bank.bank import Bank, new_instance
from keepsake_ros.bank.change import Change
from keepsake_ros.bank.frames import Frames, NamedTensors, PerFrame, checked_images, unit_features
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.compute.arrays import ArrayLike, as_floats, as_integers
from keepsake_ros.compute.device import choose_device, finish_work, full_precision, uploaded
from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.memory import edits
from keepsake_ros.memory.bank_updater import BankUpdater, Why
from keepsake_ros.memory.restoring import is_encoded_otherwise, reencoded, restored_bank
from keepsake_ros.memory.snapshot import Snapshot, read_snapshot, write_snapshot
from keepsake_ros.retrieval import check_k, retrieve
from keepsake_ros.retrieval.by_image import retrieve_by_features
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.settings.memory import MemorySettings

_ON_THE_PATH = np.eye(4)


class Memory:
    """Changes take turns, and one that raises leaves no trace. Queries never wait for them."""

    # The share of budget_mb that is the keyframes'.
    keyframe_share = 1.0

    def __init__(self, settings: MemorySettings | None = None, **overrides: object) -> None:
        if settings is not None and not isinstance(settings, MemorySettings):
            raise InputError("give settings by name, as in Memory(budget=32), or as a Settings")
        self.settings = (settings or MemorySettings()).replace(**overrides)
        self.device = choose_device(self.settings.device)
        self.world_frame: str = getattr(self.settings, "world_frame", "map").lstrip("/")
        self.bank = Bank.empty(self.device)
        self.encoder: Encoder | None = None
        self._updater = self._updater_for(self.settings)
        self._updating = threading.RLock()

    @property
    def instance(self) -> str:
        """Ids are unique within it. It changes when a snapshot is restored."""
        return self.bank.instance

    @property
    def ids(self) -> list[int]:
        return [keyframe.id for keyframe in self]

    @property
    def pinned(self) -> list[int]:
        return sorted(self.bank.pinned)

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
        with self._updating, full_precision(self.device):
            if self.encoder is None and self.settings.encoder != "none":
                encoder = Encoder(self.settings, self.device)
                # A snapshot's model may have had the same name and other weights.
                if self.bank.encoder not in (None, encoder.identity):
                    self._commit(*self._updater.trimmed(reencoded(self.bank, encoder)))
                self.encoder = encoder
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
        mounts: ArrayLike | None = None,
    ) -> Change:
        """Considers all the frames as one update."""
        fov_deg = self.settings.fov_deg
        frames = Frames.checked(
            poses, images, intrinsics, stamps, origin, generations, tensors, fov_deg, mounts
        )
        measure, count = frames.sharpness(sharpness), len(frames.poses)
        with self._updating, full_precision(self.device):
            encoder = self.load_encoder() if features is None and frames.images else None
            bank = self.bank
            if encoder and frames.images:
                # Keyframes are then copied on the device, so that no image crosses twice.
                frames = replace(frames, images=(pixels := uploaded(frames.images, self.device)))
                features, bank = encoder(pixels), replace(bank, encoder=encoder.identity)
            unit = None if features is None else unit_features(features, count, self.device)
            ids = range(bank.next_id, bank.next_id + count)
            return self._commit(*self._updater.with_frames(bank, frames, unit, measure), ids)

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

    def pin(self, ids: Iterable[int]) -> Change:
        """No policy evicts these. They count towards the budget."""
        with self._updating:
            return self._commit(replace(self.bank, pinned=self.bank.pinned | self._stored(ids)))

    def unpin(self, ids: Iterable[int]) -> Change:
        with self._updating:
            return self._commit(replace(self.bank, pinned=self.bank.pinned - self._stored(ids)))

    def forget(self, ids: Iterable[int]) -> Change:
        """Pinned ones too."""
        with self._updating:
            gone = np.isin(self.bank.ids, list(self._stored(ids)))
            return self._commit(edits.without(self.bank, gone))

    def forget_between(self, start_ns: int, end_ns: int) -> Change:
        """Everything stamped in that time, both ends included."""
        start_ns, end_ns = as_integers([start_ns, end_ns], "the start and the end (ns)").tolist()
        if end_ns < start_ns:
            raise InputError(f"the end, {end_ns} ns, is before the start, {start_ns} ns")
        with self._updating, full_precision(self.device):
            bank = edits.without_period(self.bank, self._updater.policy, start_ns, end_ns)
            return self._commit(self._updater.trimmed(bank)[0])

    def reset(self) -> Change:
        """Forgets everything. Ids go on from where they were."""
        with self._updating:
            return self._commit(edits.without(self.bank, np.ones(len(self), bool)))

    def set_budget(self, budget: int | None = None, budget_mb: float | None = None) -> Change:
        """The policy evicts at once what no longer fits."""
        given = {"budget": budget, "budget_mb": budget_mb}
        with self._updating, full_precision(self.device):
            settings = self.settings.replace(**{n: v for n, v in given.items() if v is not None})
            updater = self._updater_for(settings)
            change = self._commit(*updater.trimmed(self.bank))
            self.settings, self._updater = settings, updater
            return change

    def correct(
        self, stamps: ArrayLike, poses: ArrayLike, mount: Floats | None = _ON_THE_PATH
    ) -> Change:
        """Moves keyframes onto a corrected trajectory, after a loop closure.

        `mount` is the camera's pose in the frame that it tracks, for frames that came without one.
        """
        times = as_integers(stamps, "stamps (ns)")
        path = checked_poses(as_floats(poses, "poses"), MAX_PATH_POSES)
        mount = None if mount is None else checked_poses(as_floats(mount, "mount"), 1)[0]
        with self._updating:
            return self._commit(
                edits.corrected(self.bank, self._updater.policy, times, path, mount)
            )

    def save(self, path: str | Path) -> None:
        """Atomic. It does not hold up updates or queries."""
        bank = self.bank
        arrays = self._updater.policy.arrays_of(bank.policy_state)
        write_snapshot(
            Path(path).expanduser(), Snapshot(self.settings, self.world_frame, bank, arrays)
        )

    @staticmethod
    def load(path: str | Path, **overrides: object) -> "Memory":
        """With the settings that it was saved with, apart from the overrides."""
        snapshot = read_snapshot(Path(path).expanduser())
        memory = Memory(snapshot.settings, **overrides)
        if not snapshot.settings.map_id:
            # This is how a map without an id gets one.
            snapshot = snapshot._replace(
                settings=snapshot.settings.replace(map_id=memory.settings.map_id)
            )
        memory.world_frame = snapshot.world_frame
        memory._restore(snapshot, Path(path))
        return memory

    def restore(self, path: str | Path) -> Change:
        """Takes a snapshot's keyframes, under this memory's settings, which may evict some."""
        return self._restore(read_snapshot(Path(path).expanduser()), Path(path))

    def _restore(self, snapshot: Snapshot, path: Path) -> Change:
        with self._updating, full_precision(self.device):
            bank = restored_bank(
                snapshot, path, self.world_frame, self._updater.policy, self.device
            )
            stale = self.encoder and bank.encoder not in (None, self.encoder.identity)
            if stale or is_encoded_otherwise(snapshot, self.settings):
                bank = reencoded(bank, self.load_encoder())
            bank, why = self._updater.trimmed(bank)
            self._show(replace(bank, next_id=max(bank.next_id, self.bank.next_id)))
            return Change(
                [],
                self.ids,
                [id for id in snapshot.bank.ids.tolist() if id not in bank],
                bank.version,
                why,
            )

    def _updater_for(self, settings: MemorySettings) -> BankUpdater:
        return BankUpdater(settings, settings.budget_mb * 1e6 * self.keyframe_share)

    def _stored(self, ids: Iterable[int]) -> frozenset[int]:
        return frozenset(self.bank[id].id for id in as_integers(ids, "ids").tolist())

    def _commit(
        self, bank: Bank, why: Why = lambda id: "it was forgotten", ids: Sequence[int] = ()
    ) -> Change:
        if bank is self.bank:
            return Change.between(bank, bank, ids, why)
        old, bank = self.bank, replace(bank, version=self.bank.version + 1)
        self._show(bank)
        return Change.between(old, bank, ids, why)

    def _show(self, bank: Bank) -> None:
        """To queries, which on a GPU run on another stream."""
        finish_work(self.device)
        self.bank = bank


class Branch(Memory):
    """Its new ids mean nothing to its parent. A `with` block discards it at the end."""

    def __init__(self, parent: Memory, budget: int) -> None:
        self.keyframe_share = parent.keyframe_share
        super().__init__(parent.settings, budget=budget)
        self._parent: Memory | None = parent
        self.world_frame = parent.world_frame
        self.bank = replace(parent.bank, instance=new_instance())
        if self.settings.policy == "unbounded" and budget != parent.settings.budget:
            raise InputError("the unbounded policy has no budget, so its branches take none")
        with full_precision(self.device):
            self._show(self._updater.trimmed(self.bank)[0])

    def load_encoder(self) -> Encoder | None:
        if self.encoder is None and self._parent is not None:
            self.encoder = self._parent.encoder or self._parent.load_encoder()
        return self.encoder

    def discard(self) -> None:
        """Frees its keyframes. It then finds nothing, and takes no more frames."""
        self._parent = None
        self.bank = Bank.empty(self.device)

    def _show(self, bank: Bank) -> None:
        if self._parent is None:
            raise InputError("this branch has been discarded")
        super()._show(bank)

    def __enter__(self) -> "Branch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()
