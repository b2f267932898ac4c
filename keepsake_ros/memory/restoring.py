"""Fits a snapshot to the memory that takes it over."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.frames import unit_features
from keepsake_ros.bank.storage import Storage, decoded_images
from keepsake_ros.encoder.encoder import Encoder, recipe_of
from keepsake_ros.errors import SnapshotError
from keepsake_ros.memory.archive import refusing
from keepsake_ros.memory.snapshot import Snapshot
from keepsake_ros.policies import Policy
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.own_code import is_import_path


def restored_bank(
    snapshot: Snapshot, path: Path, world_frame: str, policy: Policy, storage: Storage
) -> Bank:
    """On the device, and with its policy's state if that is the memory's policy too."""
    saved = snapshot.settings
    settings = policy.settings
    bank = snapshot.bank
    if settings.map_id and not saved.map_id:
        raise SnapshotError(
            f"{path} has no map_id, but this memory's is {settings.map_id!r}. If it is of that "
            f"map, name it with Memory.load(path, map_id={settings.map_id!r}).save(new_path), or "
            "make it again with --map-id"
        )
    if (saved.map_id, snapshot.world_frame) != (settings.map_id, world_frame):
        raise SnapshotError(
            f"{path} is of the map {saved.map_id!r} in the frame {snapshot.world_frame!r}, but "
            f"this memory's map_id is {settings.map_id!r} and its world frame {world_frame!r}"
        )
    device = storage.device
    state = None
    if snapshot.policy_arrays and saved.policy == settings.policy:
        with refusing(path):
            state = policy.state_from(snapshot.policy_arrays, device)
    on_device = bank.with_keyframes(storage.adopted(bank.keyframes), device)
    return replace(on_device, policy_state=state)


def refuse_named_code(snapshot: Snapshot, path: Path, overrides: Mapping[str, object]) -> None:
    """A file may come from anyone, so only the caller can ask for a class to be imported."""
    for name, value in snapshot.settings.values(("policy", "rule")).items():
        if is_import_path(value) and name not in overrides:
            raise SnapshotError(
                f"{path} was saved with the {name} {value!r}, and a snapshot may not name code to "
                f"load: pass {name}={value!r} if you trust it, or a built-in {name}"
            )


def is_encoded_otherwise(snapshot: Snapshot, settings: MemorySettings) -> bool:
    """By the settings alone, without loading a model. Features that a caller gave are kept."""
    bank = snapshot.bank
    if bank.encoder:
        return recipe_of(snapshot.settings) != recipe_of(settings)
    has_images = any(keyframe.has_image for keyframe in bank.keyframes)
    return bank.columns.features is None and has_images and settings.encoder != "none"


def reencoded(bank: Bank, encoder: Encoder | None) -> Bank:
    """The policy's state goes, since it holds the old encoder's features."""
    if encoder is None:
        return replace(
            bank, columns=bank.columns.with_features(None), encoder=None, policy_state=None
        )
    if not all(keyframe.has_image for keyframe in bank.keyframes):
        raise SnapshotError(
            f"the snapshot's encoder was {bank.encoder or 'none'}, and not all its keyframes have "
            "an image to encode anew: keep that encoder"
        )
    batches = (
        encoder([image for image in images if image is not None])
        for images in decoded_images(bank.keyframes)
    )
    features = unit_features(torch.cat(list(batches)), len(bank.keyframes), encoder.device)
    columns = bank.columns.with_features(features)
    return replace(bank, columns=columns, encoder=encoder.identity, policy_state=None)
