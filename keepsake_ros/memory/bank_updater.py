"""Lets the policy choose the next bank, within the budgets of frames and of bytes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.candidates import Candidates
from keepsake_ros.bank.change import Why, nothing_evicted
from keepsake_ros.bank.columns import Columns, other_rows
from keepsake_ros.bank.paged import Paged
from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.bank.storage import DECODED_SHARE, Storage, decoded_images
from keepsake_ros.errors import InputError, MemoryFullError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.limits import BYTES_PER_MB
from keepsake_ros.memory.byte_budget import Usage, bytes_beyond, bytes_of_bank, state_bytes_of
from keepsake_ros.policies import make_policy
from keepsake_ros.policies.pool import Pool, Selection
from keepsake_ros.policies.shares import select_with_share
from keepsake_ros.settings.memory import MemorySettings

# A larger bank that is full by its bytes is offered only as many slots as are likely to fit, which
# mostly saves the policy a second try.
_LEAST_KEYFRAMES_TO_PREDICT = 256


class Outcome(NamedTuple):
    bank: Bank
    why: Why = nothing_evicted
    # The ids, where they are known without comparing two banks.
    evicted: list[int] | None = None


class BankUpdater:
    """Its methods change nothing: each gives a new bank, and the reasons for evictions by id."""

    def __init__(self, settings: MemorySettings, share_of_bytes: float, storage: Storage) -> None:
        self._settings = settings
        self._storage = storage
        in_all = settings.budget_mb * BYTES_PER_MB * share_of_bytes
        self.bytes_for_decoding = in_all * DECODED_SHARE if storage.compresses else 0
        self._most_with_branches = in_all - self.bytes_for_decoding
        self._most_bytes = self._most_with_branches - in_all * settings.branch_share
        self.policy = make_policy(settings)
        if settings.budget > self.policy.largest_budget:
            raise InputError(
                f"the policy {settings.policy} takes a budget of at most "
                f"{self.policy.largest_budget}, not {settings.budget}: use keepsake_plus for more"
            )
        if settings.recent_frames > settings.budget and self.policy.is_bounded:
            raise InputError(
                f"a window of {settings.recent_frames} recent frames does not fit a budget of "
                f"{settings.budget}: lower recent_frames or raise budget"
            )

    def with_frames(
        self, bank: Bank, candidates: Candidates, features: torch.Tensor | None
    ) -> Outcome:
        """The bank after an update. `features` has a row of unit length for each candidate."""
        new = candidates.columns.with_features(features)
        if bank.keyframes and _describe(bank.columns) != _describe(new):
            raise InputError(
                f"the stored keyframes have {_describe(bank.columns)}, but these frames have "
                f"{_describe(new)}: one memory takes one kind"
            )
        if candidates.has_stamps:
            observed = new.generations == 0
            clock = bank.clock.advanced(new.ids[observed], new.stamps[observed])
        else:
            clock = bank.clock.without_stamps(new.ids)
        bank = replace(bank, next_id=bank.next_id + len(candidates), clock=clock)
        pool = self._pool(bank, bank.columns.joined(new))
        budget = min(pool.budget, self._slots_likely_to_fit(bank))
        pool = replace(pool, sharpness=candidates.sharpness, budget=budget)
        return self._chosen(bank, pool, candidates)

    def trimmed(self, bank: Bank) -> Outcome:
        """The bank within the budgets, and with the policy's state. It may be the same bank."""
        if not bank.keyframes or self._can_go_on_from(bank, bytes_of_bank(bank, self.policy)):
            return Outcome(bank)
        pool = self._pool(bank, bank.columns)
        if bank.policy_state is None:
            # The policy has not met these keyframes, so they are offered as new.
            pool = replace(pool, stored=0, sharpness=partial(_sharpness_of, bank))
        return self._chosen(bank, pool, None)

    def restored(self, bank: Bank) -> Outcome:
        """As `trimmed`, but bookkeeping alone evicts nothing until the next update.

        A format 1 snapshot filled `budget_mb` without counting any, and must still open whole.
        """
        if self._can_go_on_from(bank, int(bank.columns.costs().sum())):
            return Outcome(bank)
        return self.trimmed(bank)

    def check_branches(self, bank: Bank, branches: Sequence[Bank]) -> None:
        """Raises MemoryFullError unless what the branches add fits beside their memory's bank."""
        free = self._most_with_branches - bytes_of_bank(bank, self.policy)
        if sum(bytes_of_bank(branch, self.policy) for branch in branches) <= free:
            return
        added = bytes_beyond(bank, branches, self.policy)
        if added > max(free, 0):
            raise MemoryFullError(
                f"the branches would add {added / BYTES_PER_MB:.3g} MB, and their memory leaves "
                f"{max(free, 0) / BYTES_PER_MB:.3g} MB free: discard one, or raise budget_mb from "
                f"{self._settings.budget_mb:g} or branch_share from {self._settings.branch_share:g}"
            )

    def _slots_likely_to_fit(self, bank: Bank) -> int:
        stored = len(bank.keyframes)
        if stored < _LEAST_KEYFRAMES_TO_PREDICT:
            return self._settings.budget
        return max(int(stored * self._most_bytes / bytes_of_bank(bank, self.policy)), stored)

    def _can_go_on_from(self, bank: Bank, nbytes: int) -> bool:
        fits = len(bank.keyframes) <= self._settings.budget or not self.policy.is_bounded
        has_state = bank.policy_state is not None or not self.policy.has_state
        return fits and has_state and nbytes <= self._most_bytes

    def _pool(self, bank: Bank, columns: Columns) -> Pool:
        budget = self._settings.budget
        if len(bank.pinned) > budget and self.policy.is_bounded:
            raise InputError(f"{len(bank.pinned)} pinned keyframes do not fit a budget of {budget}")
        return Pool(
            columns=columns,
            device=bank.device,
            budget=budget,
            stored=len(bank.keyframes),
            state=bank.policy_state,
            pinned=columns.ids.searchsorted(sorted(bank.pinned)).tolist(),
            doubted=_rows_of(bank.doubted, columns),
        )

    def _chosen(self, bank: Bank, pool: Pool, candidates: Candidates | None) -> Outcome:
        selection, columns = self._selection(bank, pool, candidates)
        ids = pool.ids
        rows = np.asarray(selection.rows)
        stored = len(bank.keyframes)
        gone = other_rows(rows, len(ids))
        evicted = gone[gone < stored]
        added = (
            candidates.keyframes(_admitted(selection, stored), self._storage) if candidates else []
        )
        chosen = replace(
            bank,
            keyframes=bank.keyframes_after(evicted, added),
            columns=columns.without(gone),
            policy_state=selection.state,
            trust=selection.trust,
        )
        return Outcome(
            chosen, lambda id: selection.why(int(ids.searchsorted(id))), ids[evicted].tolist()
        )

    def _selection(
        self, bank: Bank, pool: Pool, candidates: Candidates | None
    ) -> tuple[Selection, Columns]:
        """Lowers the budget of frames until what the policy keeps fits the budget of bytes."""
        most = self._most_bytes
        fewest = max(len(pool.pinned), 1)
        window = np.arange(
            pool.ids.searchsorted(bank.next_id - self._settings.recent_frames), len(pool.ids)
        )
        least_cut = 1
        while True:
            selection = select_with_share(
                self.policy, _with_window(pool, window), self._settings.observed_share
            )
            count = len(selection.rows)
            columns = self._as_stored(pool, selection, candidates)
            state_bytes = state_bytes_of(selection.state, self.policy)
            usage = Usage.of(columns, state_bytes, np.asarray(selection.rows))
            needed = usage.total
            if needed <= most:
                return selection, columns
            if not self.policy.is_bounded or count <= fewest or usage.contents.max() > most:
                raise MemoryFullError(
                    f"the {self._settings.policy} memory is full with {len(bank.keyframes)} "
                    f"keyframes, {len(bank.pinned)} of them pinned, and would need "
                    f"{needed / BYTES_PER_MB:.3g} of its {most / BYTES_PER_MB:g} MB: "
                    f"raise budget_mb from {self._settings.budget_mb:g}"
                )
            # No more can stay than the smallest that fit. The policy may prefer larger ones, so
            # the cut doubles, which bounds the number of tries.
            could_fit = usage.most_rows_within(most)
            pool = replace(pool, budget=max(min(could_fit, count - least_cut), fewest))
            least_cut *= 2

    def _as_stored(
        self, pool: Pool, selection: Selection, candidates: Candidates | None
    ) -> Columns:
        """The pool's columns. Only storing a frame shows its compressed size, and its camera."""
        columns = pool.columns
        if candidates is None or self._storage.keeps_as_given:
            return columns
        admitted = _admitted(selection, pool.stored)
        sizes = columns.sizes.copy()
        cameras = candidates.columns.intrinsics.whole().copy()
        for index, keyframe in zip(
            admitted, candidates.keyframes(admitted, self._storage), strict=True
        ):
            sizes[pool.stored + index] = keyframe.held_bytes
            cameras[index] = keyframe.intrinsics
        older = columns.intrinsics.without(np.arange(pool.stored, len(sizes)))
        return columns._replace(sizes=sizes, intrinsics=older.joined(Paged.of(cameras)))


def _admitted(selection: Selection, stored: int) -> list[int]:
    """As indices of the candidates."""
    rows = np.asarray(selection.rows)
    indices: list[int] = (rows[rows.searchsorted(stored) :] - stored).tolist()
    return indices


def _sharpness_of(bank: Bank) -> Floats:
    return np.concatenate([sharpness_of(images) for images in decoded_images(bank.keyframes)])


def _rows_of(ids: frozenset[int], columns: Columns) -> list[int]:
    return np.flatnonzero(np.isin(columns.ids, list(ids))).tolist() if ids else []


def _with_window(pool: Pool, window: NDArray[np.intp]) -> Pool:
    """Pins the rows of the recent window. Where a user's pins leave no room, its oldest go."""
    if not len(window):
        return pool
    unpinned = np.setdiff1d(window, pool.pinned)
    room = max(pool.budget - len(pool.pinned), 0)
    recent = unpinned[max(len(unpinned) - room, 0) :].tolist()
    return replace(pool, pinned=sorted([*pool.pinned, *recent]), recent=recent)


def _describe(columns: Columns) -> str:
    features = columns.features
    return "poses alone" if features is None else f"features of length {len(features[0])}"
