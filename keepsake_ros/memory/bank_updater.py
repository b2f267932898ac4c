"""Lets the policy choose the next bank, within the budgets of frames and of bytes."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.candidates import Candidates
from keepsake_ros.bank.change import Why, nothing_evicted
from keepsake_ros.bank.columns import Columns
from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.compute.device import uploaded
from keepsake_ros.errors import InputError, MemoryFullError
from keepsake_ros.policies import make_policy
from keepsake_ros.policies.pool import Pool, Selection
from keepsake_ros.policies.shares import select_with_share
from keepsake_ros.settings.memory import MemorySettings

_BYTES_PER_MB = 1e6


class BankUpdater:
    """Its methods change nothing: each gives a new bank, and the reasons for evictions by id."""

    def __init__(self, settings: MemorySettings, share_of_bytes: float) -> None:
        self._settings = settings
        self._most_bytes = settings.budget_mb * _BYTES_PER_MB * share_of_bytes
        self.policy = make_policy(settings)
        if settings.recent_frames > settings.budget and self.policy.is_bounded:
            raise InputError(
                f"a window of {settings.recent_frames} recent frames does not fit a budget of "
                f"{settings.budget}: lower recent_frames or raise budget"
            )

    def with_frames(
        self, bank: Bank, candidates: Candidates, features: torch.Tensor | None
    ) -> tuple[Bank, Why]:
        """The bank after an update. `features` has a row of unit length for each candidate."""
        if bank.keyframes and _describe(bank.features) != _describe(features):
            raise InputError(
                f"the stored keyframes have {_describe(bank.features)}, but these frames have "
                f"{_describe(features)}: one memory takes one kind"
            )
        if bank.features is not None and features is not None:
            features = torch.cat([bank.features, features])
        new = candidates.columns
        if candidates.has_stamps:
            observed = new.generations == 0
            clock = bank.clock.advanced(new.ids[observed], new.stamps[observed])
        else:
            clock = bank.clock.without_stamps(new.ids)
        bank = replace(bank, next_id=bank.next_id + len(candidates), clock=clock)
        columns = bank.columns.joined(new)
        (new_poses,) = uploaded([torch.from_numpy(new.poses)], bank.poses.device)
        pool = self._pool(bank, columns, torch.cat([bank.poses, new_poses]), features)
        return self._chosen(
            bank, columns, pool._replace(sharpness=candidates.sharpness), candidates
        )

    def trimmed(self, bank: Bank) -> tuple[Bank, Why]:
        """The bank within the budgets, and with the policy's state. It may be the same bank."""
        if not bank.keyframes or self._can_go_on_from(bank):
            return bank, nothing_evicted
        pool = self._pool(bank, bank.columns, bank.poses, bank.features)
        if bank.policy_state is None:
            # The policy has not met these keyframes, so they are offered as new.
            images = [keyframe.image for keyframe in bank.keyframes]
            pool = pool._replace(stored=0, sharpness=lambda: sharpness_of(images))
        return self._chosen(bank, bank.columns, pool, None)

    def _can_go_on_from(self, bank: Bank) -> bool:
        fits = len(bank.keyframes) <= self._settings.budget or not self.policy.is_bounded
        has_state = bank.policy_state is not None or not self.policy.has_state
        return fits and has_state and bank.nbytes <= self._most_bytes

    def _pool(
        self, bank: Bank, columns: Columns, poses: torch.Tensor, features: torch.Tensor | None
    ) -> Pool:
        budget = self._settings.budget
        if len(bank.pinned) > budget and self.policy.is_bounded:
            raise InputError(f"{len(bank.pinned)} pinned keyframes do not fit a budget of {budget}")
        return Pool(
            ids=columns.ids.tolist(),
            poses=poses,
            features=features,
            budget=budget,
            generations=columns.generations.tolist(),
            stored=len(bank.keyframes),
            state=bank.policy_state,
            pinned=columns.ids.searchsorted(sorted(bank.pinned)).tolist(),
            stamps=columns.stamps,
            host_poses=columns.poses,
            intrinsics=columns.intrinsics,
            depth_grids=columns.depth_grids.tolist(),
            colour_grids=columns.colour_grids.tolist(),
        )

    def _chosen(
        self, bank: Bank, columns: Columns, pool: Pool, candidates: Candidates | None
    ) -> tuple[Bank, Why]:
        selection = self._selection(bank, columns, pool)
        rows = np.array(selection.rows)
        device = pool.poses.device
        stored = len(bank.keyframes)
        keyframes = list(map(bank.keyframes.__getitem__, rows[rows < stored].tolist()))
        if candidates is not None:
            keyframes += candidates.keyframes((rows[rows >= stored] - stored).tolist(), device)
        (index,) = uploaded([torch.from_numpy(rows)], device)
        chosen = replace(
            bank,
            keyframes=tuple(keyframes),
            columns=columns.take(rows),
            poses=pool.poses.index_select(0, index),
            features=None if pool.features is None else pool.features.index_select(0, index),
            policy_state=selection.state,
            trust=selection.trust,
        )
        ids = columns.ids
        return chosen, lambda id: selection.why(int(ids.searchsorted(id)))

    def _selection(self, bank: Bank, columns: Columns, pool: Pool) -> Selection:
        """Lowers the budget of frames until what the policy keeps fits the budget of bytes."""
        feature_bytes = 0 if pool.features is None else pool.features[0].nbytes
        sizes = columns.sizes + pool.poses[0].nbytes + feature_bytes
        most = self._most_bytes
        fewest = max(len(pool.pinned), 1)
        window = np.arange(
            columns.ids.searchsorted(bank.next_id - self._settings.recent_frames), len(sizes)
        )
        least_cut = 1
        while True:
            selection = select_with_share(
                self.policy, _with_window(pool, window), self._settings.observed_share
            )
            count = len(selection.rows)
            needed = sizes[selection.rows].sum()
            if needed <= most:
                return selection
            if not self.policy.is_bounded or count <= fewest or sizes.max() > most:
                raise MemoryFullError(
                    f"the {self._settings.policy} memory is full with {len(bank.keyframes)} "
                    f"keyframes, {len(bank.pinned)} of them pinned, and would need "
                    f"{needed / _BYTES_PER_MB:.3g} of its {most / _BYTES_PER_MB:g} MB: "
                    f"raise budget_mb from {self._settings.budget_mb:g}"
                )
            # No more can stay than the smallest that fit. The policy may prefer larger ones, so
            # the cut doubles, which bounds the number of tries.
            could_fit = int(np.sort(sizes[selection.rows]).cumsum().searchsorted(most, "right"))
            pool = pool._replace(budget=max(min(could_fit, count - least_cut), fewest))
            least_cut *= 2


def _with_window(pool: Pool, window: NDArray[np.intp]) -> Pool:
    """Pins the rows of the recent window. Where a user's pins leave no room, its oldest go."""
    if not len(window):
        return pool
    unpinned = np.setdiff1d(window, pool.pinned)
    room = max(pool.budget - len(pool.pinned), 0)
    recent = unpinned[max(len(unpinned) - room, 0) :].tolist()
    return pool._replace(pinned=sorted([*pool.pinned, *recent]), recent=recent)


def _describe(features: torch.Tensor | None) -> str:
    return "poses alone" if features is None else f"features of length {features.shape[1]}"
