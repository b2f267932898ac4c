"""The memory: frames go in, a fixed budget of keyframes stays, and poses retrieve them."""

import copy
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from keepsake_ros.bank.bank import Bank, new_instance
from keepsake_ros.bank.blocks import per_block
from keepsake_ros.bank.candidates import Candidates
from keepsake_ros.bank.change import Change, Why, nothing_evicted
from keepsake_ros.bank.frames import Frames, NamedTensors, PerFrame, unit_features
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.bank.storage import Storage
from keepsake_ros.compute.arrays import ArrayLike, as_integers, as_tensor
from keepsake_ros.compute.device import choose_device, finish_work, full_precision
from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.errors import InputError
from keepsake_ros.memory import edits, restoring
from keepsake_ros.memory.bank_updater import BankUpdater
from keepsake_ros.memory.conventions import Conventions, checked_conventions
from keepsake_ros.memory.corrections import Correction, Trajectory, with_doubted
from keepsake_ros.memory.reader import MemoryReader
from keepsake_ros.memory.saving import IncrementalSaver, save_whole
from keepsake_ros.memory.snapshot import Snapshot, read_snapshot
from keepsake_ros.memory.sparing import with_images
from keepsake_ros.retrieval.rule import Rule
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.own_code import is_import_path, load_class

# The mount of a camera whose own trajectory is the one that was corrected.
_ON_THE_PATH = np.eye(4)
# Opening a branch does not wait for an update, so it cannot use the memory's own lock.
_BRANCHING = threading.Lock()


class Memory(MemoryReader):
    """Keeps a fixed budget of keyframes from all the frames that it is offered.

    Any thread may call it. Changes take turns, and one that raises leaves no trace. Queries never
    wait for them. Arrays may be NumPy's or torch's, and the shapes given here are those of the
    default conventions.

    Args:
        settings: A `Settings`, or None for the defaults.
        conventions: How the caller writes poses, intrinsics and images.
        **overrides: Settings by name, as in `Memory(budget=64, policy="keepsake")`.

    Raises:
        InputError: A setting is unknown or out of range, or an own class cannot be loaded.
    """

    # The share of budget_mb that is the keyframes'.
    keyframe_share = 1.0

    def __init__(
        self,
        settings: MemorySettings | None = None,
        *,
        conventions: Conventions | None = None,
        **overrides: object,
    ) -> None:
        if settings is not None and not isinstance(settings, MemorySettings):
            raise InputError("give settings by name, as in Memory(budget=32), or as a Settings")
        self.settings = (settings or MemorySettings()).replace(**overrides)
        self.conventions = checked_conventions(conventions)
        self.device = choose_device(self.settings.device)
        self.world_frame: str = getattr(self.settings, "world_frame", "map").lstrip("/")
        self.bank = Bank.empty(self.device)
        self.encoder = None
        self._storage = Storage(self.settings, self.device)
        self._updater = BankUpdater(self.settings, self.keyframe_share, self._storage)
        self._storage.cache.most_bytes = self._updater.bytes_for_decoding
        self._saver = IncrementalSaver()
        if is_import_path(self.settings.rule):
            # So that a wrong name fails now, and not at the first query.
            load_class(self.settings.rule, Rule)
        self._lock = threading.RLock()
        # For a branch: the memory whose encoder and byte budget it uses.
        self._parent: Memory | None = None
        # All of them, however nested. They share this list, and hold no place in it once dropped.
        self._branches: list[weakref.ref[Memory]] = []
        self._is_discarded = False

    def load_encoder(self) -> Encoder | None:
        """Loads the encoder now, not at the first image. None if the setting `encoder` is "none".

        Raises EncoderError if it cannot be loaded.
        """
        with self._turn():
            if self.encoder is None and self._parent is not None:
                self.encoder = self._parent.encoder or self._parent.load_encoder()
            elif self.encoder is None and self.settings.encoder != "none":
                encoder = Encoder(self.settings, self.device)
                # A snapshot's model may have had the same name and other weights.
                if self.bank.encoder not in (None, encoder.identity):
                    self._commit(*self._updater.trimmed(restoring.reencoded(self.bank, encoder)))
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
        block_size: int | None = None,
        sharpness: ArrayLike | None = None,
        colour_grids: ArrayLike | None = None,
        mounts: ArrayLike | None = None,
    ) -> Change:
        """Offers N frames together. The policy chooses what stays, of them and of the keyframes.

        Args:
            poses: (N,4,4), camera to world, with optical axes, in metres.
            images: (N,H,W,3) uint8 RGB, or a list of images of any sizes.
            features: (N,D), or a row for each block. With these, images are not encoded.
            intrinsics: (fx, fy, cx, cy), optionally with width and height, or a 3x3 matrix; once
                or for each frame. The default comes from the setting `fov_deg`.
            stamps: (N,) integer nanoseconds. `correct` moves only frames that have one.
            origin: "observed" or "generated", once or for each frame.
            generations: (N,): for a generated frame, one more than the keyframes that it was made
                from. The default is 1.
            tensors: Arrays to store, by name, each with an entry (or None) for every frame or for
                every block. "depth" is (H,W) of any size over the image, as float metres or
                integer millimetres, where 0, NaN, infinity and 65535 are unknown.
            block_size: So many frames make one keyframe, with one id and one slot of the budget.
                With one frame over, the first is a block alone. The default is 4 or 8 if a tensor
                has one entry for each such block, and otherwise 1.
            sharpness: (N,) from 0 (blank) to 1. The default is measured from the images.
            colour_grids: (N,12,16,3) uint8 thumbnails. The default is sampled from the images.
            mounts: (N,4,4): the camera's poses in the frame that `correct` will be given.

        Returns:
            The ids that the frames were given, and what was admitted and evicted.

        Raises:
            InputError: An argument is malformed, or the features differ in kind from those stored.
            EncoderError: The encoder could not be loaded.
            MemoryFullError: The frames cannot fit `budget_mb`, whatever is evicted. For a branch,
                that is beside its memory and the other branches.
        """
        with self._turn():
            frames = Frames.checked(
                self.conventions.poses_in(poses),
                self.conventions.images_in(images),
                self.conventions.intrinsics_in(intrinsics),
                stamps,
                origin,
                generations,
                tensors,
                self.settings.fov_deg,
                self.conventions.mounts_in(mounts),
                block_size,
            )
            candidates = Candidates(frames, self.bank.next_id, sharpness, colour_grids)
            encoder = self.load_encoder() if features is None and frames.images else None
            if encoder is not None:
                bank = replace(self.bank, encoder=encoder.identity)
                outcome = with_images(bank, candidates, encoder, self._updater, self.settings)
            else:
                unit = None
                if features is not None:
                    given = as_tensor(features, "features")
                    rows = per_block(given, len(frames.poses), frames.block_size)
                    unit = unit_features(rows, len(candidates), self.device)
                outcome = self._updater.with_frames(self.bank, candidates, unit)
            self._check_room_for_branch(outcome.bank)
            return self._commit(*outcome, ids=candidates.columns.ids.tolist())

    def pin(self, ids: Iterable[int]) -> Change:
        """Protects these keyframes from every policy. They still count towards the budget.

        Raises NotStoredError for an unknown id.
        """
        with self._turn():
            return self._commit(edits.with_pinned(self.bank, self.bank.pinned | self._stored(ids)))

    def unpin(self, ids: Iterable[int]) -> Change:
        """Lets the policy evict these keyframes again. Raises NotStoredError for an unknown id."""
        with self._turn():
            return self._commit(edits.with_pinned(self.bank, self.bank.pinned - self._stored(ids)))

    def forget(self, ids: Iterable[int]) -> Change:
        """Removes these keyframes, even if pinned. Raises NotStoredError for an unknown id."""
        with self._turn():
            gone = np.isin(self.bank.ids, list(self._stored(ids)))
            return self._commit(edits.without(self.bank, gone), _forgotten)

    def forget_between(self, start_ns: int, end_ns: int) -> Change:
        """Removes everything stamped in this time, both ends included, even if pinned.

        The policy forgets that time too. Raises InputError if the end is before the start.
        """
        start_ns, end_ns = as_integers([start_ns, end_ns], "the start and the end (ns)").tolist()
        if end_ns < start_ns:
            raise InputError(f"the end, {end_ns} ns, is before the start, {start_ns} ns")
        with self._turn():
            bank = edits.without_period(self.bank, self._updater.policy, start_ns, end_ns)
            return self._commit(self._updater.trimmed(bank).bank, _forgotten)

    def reset(self) -> Change:
        """Forgets everything. Ids go on from where they were."""
        with self._turn():
            return self._commit(edits.emptied(self.bank), _forgotten)

    def set_budget(self, budget: int | None = None, budget_mb: float | None = None) -> Change:
        """Changes the most keyframes, the most megabytes, or both, and evicts what no longer fits.

        Raises:
            InputError: The pins or the recent window would not fit `budget`.
            MemoryFullError: What must stay would not fit `budget_mb`.
        """
        given = {"budget": budget, "budget_mb": budget_mb}
        changes = {name: value for name, value in given.items() if value is not None}
        with self._turn():
            settings = self.settings.replace(**changes)
            updater = BankUpdater(settings, self.keyframe_share, self._storage)
            change = self._commit(*updater.trimmed(self.bank))
            self.settings = settings
            self._updater = updater
            if self._parent is None:
                self._storage.cache.most_bytes = updater.bytes_for_decoding
            return change

    def doubt(self, start_ns: int, end_ns: int) -> Change:
        """Marks the poses of the keyframes stamped in this time as unsure, as after a kidnapping.

        The default policy then prefers a newer view of their place, until `correct` moves them.
        """
        start_ns, end_ns = as_integers([start_ns, end_ns], "the start and the end (ns)").tolist()
        with self._turn():
            return self._commit(with_doubted(self.bank, start_ns, end_ns))

    def correct(
        self,
        stamps: ArrayLike,
        poses: ArrayLike,
        mount: ArrayLike | None = _ON_THE_PATH,
        *,
        before: ArrayLike | None = None,
    ) -> Change:
        """Moves the keyframes of its time onto a corrected trajectory, after a loop closure.

        A trajectory that would move no keyframe by over 1 mm or 1 mrad changes nothing.

        Args:
            stamps: (M,) rising nanoseconds.
            poses: (M,4,4): where the tracked frame really was. By default that is the camera.
            mount: (4,4): the camera's pose in the tracked frame, for keyframes that came without
                `mounts`. With None, those follow the others.
            before: (M,4,4): where the tracked frame was thought to be. With it, the policy's past
                views move as their own moment did, and not as the keyframe nearest in time.

        Raises:
            InputError: The trajectory is malformed, or no keyframe of its time has a mount.
        """
        with self._turn():
            correction = self._correction(stamps, poses, mount, before)
            return self._commit(correction.applied(self._updater.policy))

    def would_correct(
        self, stamps: ArrayLike, poses: ArrayLike, mount: ArrayLike | None = _ON_THE_PATH
    ) -> bool:
        """Whether `correct` would move anything now. It changes nothing and does not wait."""
        return self._correction(stamps, poses, mount).moves_anything()

    def branch(self, budget: int | None = None) -> "Memory":
        """A memory for a rollout, which starts with this one's keyframes and never changes them.

        It shares their images, so it is cheap. Its new ids mean nothing to this memory. A `with`
        block discards it at the end. Raises InputError if the pins do not fit its `budget`.
        """
        if budget not in (None, self.settings.budget) and not self._updater.policy.is_bounded:
            raise InputError(
                f"the {self.settings.policy} policy has no budget, so its branches take none"
            )
        branch = copy.copy(self)
        branch._lock = threading.RLock()
        branch._parent = self
        branch.bank = replace(branch.bank, instance=new_instance())
        branch._saver = IncrementalSaver()
        branch.set_budget(budget)
        with _BRANCHING:
            self._branches[:] = [each for each in self._branches if each() is not None]
            self._branches.append(weakref.ref(branch))
        return branch

    def discard(self) -> None:
        """Frees the keyframes, as at the end of a branch. It then finds and takes nothing."""
        self._is_discarded = True
        self._parent = None
        self.bank = Bank.empty(self.device)

    def __enter__(self) -> "Memory":
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()

    def save(self, path: str | Path, *, incremental: bool = False) -> None:
        """Writes everything to one file, atomically, without holding up updates or queries.

        Args:
            path: The file, which may hold an earlier snapshot of the same map.
            incremental: Change that file in place, writing only what differs. This is for saving
                again and again. Do not copy it during a save, or after a kill until it is loaded.

        Raises:
            SnapshotError: The path holds something other than a whole snapshot of the same map.
            OSError: The file cannot be written. An earlier one is then left as it was.
        """
        snapshot = Snapshot(self.settings, self.world_frame, self.bank, self.conventions)
        write = self._saver.save if incremental else save_whole
        with full_precision(self.device):
            write(Path(path).expanduser(), snapshot, self._updater.policy)

    @staticmethod
    def load(
        path: str | Path, *, conventions: Conventions | None = None, **overrides: object
    ) -> "Memory":
        """Opens a snapshot with the settings and conventions that it was saved with.

        Keywords override them. A file cannot load code, so an own policy or rule must be named
        again here. `map_id` can only name a map that had no id.

        Raises:
            SnapshotError: The file is damaged, too new or of another map, or names code.
        """
        path = Path(path).expanduser()
        with full_precision(choose_device("cpu")):
            snapshot = read_snapshot(path)
        restoring.refuse_named_code(snapshot, path, overrides)
        memory = Memory(
            snapshot.settings, conventions=conventions or snapshot.conventions, **overrides
        )
        if not snapshot.settings.map_id:
            named = snapshot.settings.replace(map_id=memory.settings.map_id)
            snapshot = snapshot._replace(settings=named)
        memory.world_frame = snapshot.world_frame
        memory._restore(snapshot, path)
        return memory

    def restore(self, path: str | Path) -> Change:
        """Replaces the keyframes with a snapshot's, under this memory's settings and conventions.

        Returns:
            As `admitted`, the keyframes now held, and as `evicted`, the file's that did not fit.

        Raises:
            SnapshotError: The file is damaged, too new or of another map.
        """
        path = Path(path).expanduser()
        with full_precision(self.device):
            snapshot = read_snapshot(path)
        return self._restore(snapshot, path)

    def _restore(self, snapshot: Snapshot, path: Path) -> Change:
        with self._turn():
            policy = self._updater.policy
            bank = restoring.restored_bank(snapshot, path, self.world_frame, policy, self._storage)
            has_other_weights = self.encoder and bank.encoder not in (None, self.encoder.identity)
            if has_other_weights or restoring.is_encoded_otherwise(snapshot, self.settings):
                bank = restoring.reencoded(bank, self.load_encoder())
            bank, why, _ = self._updater.restored(bank)
            next_id = max(bank.next_id, self.bank.next_id)
            erasures = max(bank.erasures, self.bank.erasures)
            self._show(replace(bank, next_id=next_id, erasures=erasures))
            left_out = np.setdiff1d(snapshot.bank.ids, bank.ids).tolist()
            return Change([], self.ids, left_out, bank.version, why)

    def _correction(
        self,
        stamps: ArrayLike,
        poses: ArrayLike,
        mount: ArrayLike | None,
        before: ArrayLike | None = None,
    ) -> Correction:
        conventions = self.conventions
        path = Trajectory.checked(stamps, conventions.poses_in(poses), conventions.mounts_in(mount))
        if before is not None:
            path = path.replacing(conventions.poses_in(before))
        return Correction(self.bank, path)

    def _check_room_for_branch(self, bank: Bank) -> None:
        """If this is a branch, and that its next bank."""
        root = self
        while root._parent is not None:
            root = root._parent
        if root is not self:
            alive = [branch for each in self._branches.copy() if (branch := each()) is not None]
            others = [branch.bank for branch in alive if branch is not self]
            largest = max(root, self, key=lambda memory: memory.settings.budget_mb)
            largest._updater.check_branches(root.bank, [bank, *others])

    def _stored(self, ids: Iterable[int]) -> frozenset[int]:
        return frozenset(self.bank[id].id for id in as_integers(ids, "ids").tolist())

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Every change happens inside this."""
        with self._lock, full_precision(self.device):
            self._refuse_if_discarded()
            yield

    def _refuse_if_discarded(self) -> None:
        if self._is_discarded:
            raise InputError("this branch has been discarded")

    def _commit(
        self,
        bank: Bank,
        why: Why = nothing_evicted,
        evicted: list[int] | None = None,
        ids: Sequence[int] = (),
    ) -> Change:
        old = self.bank
        if bank is not old:
            self._show(replace(bank, version=old.version + 1))
        return Change.between(old, self.bank, ids, why, evicted)

    def _show(self, bank: Bank) -> None:
        """To queries, which on a GPU run on another stream."""
        finish_work(self.device)
        # Discarding does not wait for a running update.
        self._refuse_if_discarded()
        self.bank = bank


def _forgotten(id: int) -> str:
    return "it was forgotten"
