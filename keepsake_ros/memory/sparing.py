"""An update from images that encodes only the frames that need it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.candidates import Candidates
from keepsake_ros.bank.frames import unit_features
from keepsake_ros.bank.paged import Paged
from keepsake_ros.memory.bank_updater import BankUpdater, Outcome
from keepsake_ros.policies.plus.guesses import Guesses, belie
from keepsake_ros.policies.plus.table import Flags, Singles
from keepsake_ros.settings.memory import MemorySettings

Encode = Callable[[Sequence[torch.Tensor]], torch.Tensor]


def with_images(
    bank: Bank,
    candidates: Candidates,
    encode: Encode,
    updater: BankUpdater,
    settings: MemorySettings,
) -> Outcome:
    """The bank after an update. Every keyframe in it has the features of its own image."""
    frames = _Frames(candidates.upload_images(bank.device), encode, bank.device)
    guesses = None
    if _may_guess(bank, candidates, settings):
        guesses = Guesses.of(bank.columns, bank.policy_state, candidates.columns)
    if guesses and (outcome := _with_guesses(bank, candidates, frames, guesses, updater)):
        return outcome
    features = frames.features_of(np.ones(len(candidates), bool))
    return updater.with_frames(bank, candidates, torch.from_numpy(features))


class _Frames:
    """Encodes each image when it is first asked for."""

    def __init__(self, images: list[torch.Tensor], encode: Encode, device: torch.device) -> None:
        self._images = images
        self._encode = encode
        self._device = device
        self._features: dict[int, Singles] = {}

    def features_of(self, wanted: Flags) -> Singles:
        """Of unit length, on the host. At least one frame is wanted."""
        indices = np.flatnonzero(wanted).tolist()
        if missing := [index for index in indices if index not in self._features]:
            raw = self._encode([self._images[index] for index in missing])
            unit = unit_features(raw, len(missing), self._device).numpy(force=True)
            self._features.update(zip(missing, unit, strict=True))
        return np.array([self._features[index] for index in indices])


def _may_guess(bank: Bank, candidates: Candidates, settings: MemorySettings) -> bool:
    if not settings.guess_features or settings.policy != "keepsake_plus":
        return False
    # A GPU encodes a chunk as one batch. Guessing would add round trips to the host.
    if bank.device.type != "cpu":
        return False
    # Until the bank is full, every frame stays. A generated one may look like anything.
    is_full = len(bank.keyframes) >= settings.budget
    is_observed = not candidates.columns.generations.any()
    has_past = bank.policy_state is not None and bank.columns.features is not None
    return is_full and is_observed and has_past and len(candidates) > 1


def _with_guesses(
    bank: Bank, candidates: Candidates, frames: _Frames, guesses: Guesses, updater: BankUpdater
) -> Outcome | None:
    """None if an encoded frame shows that the guesses cannot be trusted."""
    features = guesses.completed(frames.features_of(guesses.needed))
    if features is None:
        return None
    outcome = updater.with_frames(bank, candidates, torch.from_numpy(features))
    columns = outcome.bank.columns
    first_admitted = int(columns.ids.searchsorted(bank.next_id))
    admitted = np.isin(candidates.columns.ids, columns.ids[first_admitted:])
    if guesses.needed[admitted].all():
        return outcome

    own = frames.features_of(admitted)
    if belie(own, features[admitted]).any():
        return None
    assert columns.features is not None
    older = columns.features.without(np.arange(first_admitted, len(columns.ids)))
    columns = columns._replace(features=older.joined(Paged.of(own)))
    return outcome._replace(bank=replace(outcome.bank, columns=columns))
