"""Lets the policy choose the next bank, within the budgets of frames and of bytes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.frames import Frames
from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.errors import InputError, MemoryFullError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies import POLICIES, Pool
from keepsake_ros.policies.pool import Selection
from keepsake_ros.policies.shares import select_with_share
from keepsake_ros.settings.memory import MemorySettings

Why = Callable[[int], str]
_CLOCK_MARGIN_NS = 5 * 10**9


class BankUpdater:
    """Its methods change nothing: each gives a new bank, and the reasons for evictions by id."""

    def __init__(self, settings: MemorySettings, most_bytes: float) -> None:
        self._settings, self._most_bytes = settings, most_bytes
        self.policy = POLICIES[settings.policy](settings)

    def with_frames(
        self,
        bank: Bank,
        frames: Frames,
        features: torch.Tensor | None,
        sharpness: Callable[[], Floats],
    ) -> tuple[Bank, Why]:
        pool, old, count = self._pool(bank), bank.features, len(frames.poses)
        if pool.ids and _describe(old) != _describe(features):
            raise InputError(
                f"the stored keyframes have {_describe(old)}, but these frames have "
                f"{_describe(features)}: one memory takes one kind"
            )
        pool = pool._replace(
            ids=[*pool.ids, *range(bank.next_id, bank.next_id + count)],
            poses=torch.cat([pool.poses, torch.from_numpy(frames.poses).to(pool.poses.device)]),
            features=features if old is None or features is None else torch.cat([old, features]),
            generations=[*pool.generations, *frames.generations],
            stamps=np.concatenate([pool.stamps, frames.stamps]),
            sharpness=sharpness,
            host_poses=np.concatenate([pool.host_poses, frames.poses]),
            intrinsics=np.concatenate([pool.intrinsics, frames.intrinsics]),
            depth_grids=[*pool.depth_grids, *frames.depth_grids],
            colour_grids=[*pool.colour_grids, *frames.colour_grids],
        )
        # The margin is for several cameras, whose chunks overtake each other.
        seen = next((k.stamp_ns for k in reversed(bank.keyframes) if not k.generation), None)
        if seen and not frames.generations[-1] and frames.stamps[-1] < seen - _CLOCK_MARGIN_NS:
            bank = replace(bank, clock_since=bank.next_id)
        return self._chosen(bank, pool, frames)

    def _holds(self, bank: Bank) -> bool:
        """Whether the policy can go on from the bank as it is."""
        fits = len(bank.keyframes) <= self._settings.budget or self._settings.policy == "unbounded"
        known = bank.policy_state is not None or not self.policy.has_state
        return fits and known and bank.nbytes <= self._most_bytes

    def trimmed(self, bank: Bank) -> tuple[Bank, Why]:
        """A policy without a state of its own meets the keyframes as if they were new."""
        pool = self._pool(bank)
        if not pool.ids or self._holds(bank):
            return bank, str
        if bank.policy_state is None:
            images = [keyframe.image for keyframe in bank.keyframes]

            def sharpness() -> Floats:
                return np.array([1 if each is None else sharpness_of([each])[0] for each in images])

            pool = pool._replace(stored=0, sharpness=sharpness)
        return self._chosen(bank, pool, None)

    def _pool(self, bank: Bank) -> Pool:
        ids, budget = [keyframe.id for keyframe in bank.keyframes], self._settings.budget
        if len(bank.pinned) > budget and self._settings.policy != "unbounded":
            raise InputError(f"{len(bank.pinned)} pinned keyframes do not fit a budget of {budget}")
        return Pool(
            ids,
            bank.poses,
            bank.features,
            budget,
            [keyframe.generation for keyframe in bank.keyframes],
            len(ids),
            bank.policy_state,
            [row for row, id in enumerate(ids) if id in bank.pinned] if bank.pinned else (),
            bank.stamps,
            host_poses=bank.host_poses,
            intrinsics=bank.intrinsics,
            depth_grids=[keyframe.depth_grid for keyframe in bank.keyframes],
            colour_grids=[keyframe.colour_grid for keyframe in bank.keyframes],
        )

    def _chosen(self, bank: Bank, pool: Pool, frames: Frames | None) -> tuple[Bank, Why]:
        old, device = bank.keyframes, pool.poses.device
        rows, why, state, trust = self._selection(bank, pool, frames)
        keyframes = tuple(
            frames.keyframe(row - len(old), pool.ids[row], device)
            if frames and row >= len(old)
            else old[row]
            for row in rows
        )
        index = torch.from_numpy(np.array(rows)).to(device)
        chosen = replace(
            bank,
            next_id=max(bank.next_id, pool.ids[-1] + 1),
            keyframes=keyframes,
            poses=pool.poses.index_select(0, index),
            features=None if pool.features is None else pool.features.index_select(0, index),
            policy_state=state,
            trust=trust,
        )
        ids = pool.ids
        return chosen, lambda id: why(ids.index(id))

    def _selection(self, bank: Bank, pool: Pool, frames: Frames | None) -> Selection:
        settings, most = self._settings, self._most_bytes
        each = pool.poses[0].nbytes + (0 if pool.features is None else pool.features[0].nbytes)
        sizes = each + np.array(
            [*(k.nbytes for k in bank.keyframes), *(frames.sizes if frames else ())]
        )
        while True:
            selection = select_with_share(self.policy, pool, settings.observed_share)
            count, needed = len(selection.rows), sizes[selection.rows].sum()
            if needed <= most:
                return selection
            least = max(len(pool.pinned), 1)
            if settings.policy == "unbounded" or count <= least or sizes.max() > most:
                raise MemoryFullError(
                    f"the {settings.policy} memory is full with {len(bank.keyframes)} keyframes, "
                    f"{len(bank.pinned)} of them pinned, and would need {needed / 1e6:.3g} of its "
                    f"{most / 1e6:g} MB: raise budget_mb from {settings.budget_mb:g}"
                )
            pool = pool._replace(budget=max(min(int(count * most / needed), count - 1), least))


def _describe(features: torch.Tensor | None) -> str:
    return "poses alone" if features is None else f"features of length {features.shape[1]}"
