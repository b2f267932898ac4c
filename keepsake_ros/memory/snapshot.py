"""A whole memory in one file."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.clock import Clock
from keepsake_ros.bank.columns import Columns
from keepsake_ros.bank.frames import unit_features
from keepsake_ros.bank.grids import with_grids
from keepsake_ros.bank.paged import Paged
from keepsake_ros.bank.storage import on_host
from keepsake_ros.errors import SnapshotError
from keepsake_ros.memory.archive import ArchiveReader, Entry, reading, writing
from keepsake_ros.memory.conventions import DEFAULT_CONVENTIONS, Conventions
from keepsake_ros.memory.formats import FORMAT
from keepsake_ros.memory.keyframe_entries import (
    LEAST_STAMP_NS,
    checked_integer,
    entry_of,
    keyframe_of,
)
from keepsake_ros.memory.policy_arrays import Arrays, check_arrays
from keepsake_ros.settings.memory import MemorySettings

# The device is the machine's, not the map's.
_SAVED_SETTINGS = MemorySettings.fields.keys() - {"device"}


class Snapshot(NamedTuple):
    """A memory at one version. It never changes, so it can be written later, by any thread."""

    settings: MemorySettings
    world_frame: str
    # From a file, it comes without the policy's state, which only the policy can read.
    bank: Bank
    policy_arrays: Arrays
    conventions: Conventions = DEFAULT_CONVENTIONS
    # That of the file that it was read from.
    format: int = FORMAT


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    """Atomic. Raises SnapshotError rather than replace anything but a snapshot of the same map."""
    if path.exists() and path.stat().st_size:
        _check_replaceable(path, snapshot)
    bank = snapshot.bank
    trusts = np.broadcast_to(bank.trust, len(bank.keyframes)).tolist()
    with writing(path) as archive:
        keyframes = [
            entry_of(keyframe, archive) | {"trust": trust, "pinned": keyframe.id in bank.pinned}
            for keyframe, trust in zip(on_host(bank.keyframes), trusts, strict=True)
        ]
        state = {name: archive.put(array) for name, array in snapshot.policy_arrays.items()}
        archive.put_manifest(
            {
                "settings": snapshot.settings.values(_SAVED_SETTINGS),
                "conventions": asdict(snapshot.conventions),
                "world_frame": snapshot.world_frame,
                "encoder": bank.encoder,
                "version": bank.version,
                "next_id": bank.next_id,
                "clock": {"since": bank.clock.since, "latest_ns": bank.clock.latest_ns},
                "keyframes": keyframes,
                "features": archive.put(bank.features),
                "policy_state": state,
            }
        )


def read_snapshot(path: Path) -> Snapshot:
    """On the host. It loads no code. Raises SnapshotError for a file that is damaged or too new."""
    with reading(path) as archive:
        manifest = archive.manifest
        bank = _read_bank(archive)
        arrays = {name: archive.get(entry) for name, entry in manifest["policy_state"].items()}
        check_arrays(arrays, bank.features)
        return Snapshot(
            settings=MemorySettings.parse(manifest["settings"]),
            world_frame=str(manifest["world_frame"]),
            bank=bank,
            policy_arrays=arrays,
            conventions=Conventions(**manifest["conventions"]),
            format=manifest["format"],
        )


def read_manifest(path: Path) -> Entry:
    """What a snapshot says of itself, in the current format, without reading its arrays."""
    with reading(path) as archive:
        return archive.manifest


def _check_replaceable(path: Path, snapshot: Snapshot) -> None:
    consequence = ", so it is not overwritten"
    with reading(path, consequence) as archive:
        archive.check_every_part()
        map_id = archive.manifest["settings"]["map_id"]
        frame = archive.manifest["world_frame"]
    if (map_id, frame) != (snapshot.settings.map_id, snapshot.world_frame):
        raise SnapshotError(f"{path} is of the map {map_id!r} in {frame!r}{consequence}")


def _read_bank(archive: ArchiveReader) -> Bank:
    manifest = archive.manifest
    entries = manifest["keyframes"]
    keyframes = with_grids([keyframe_of(entry, archive) for entry in entries])
    columns = Columns.of(keyframes)
    next_id = checked_integer(manifest["next_id"])
    if (np.diff([*columns.ids, next_id]) <= 0).any():
        raise ValueError("the order of its ids is malformed")
    trust = np.array([entry["trust"] for entry in entries], np.float64)
    if trust.shape != columns.ids.shape or not ((trust > 0) & (trust < np.inf)).all():
        raise ValueError("a trust is malformed")
    features = None
    if manifest["features"] is not None:
        features = archive.get(manifest["features"]).float()
        # Only as a check: scaling them again would change their last digits.
        unit_features(features, len(keyframes), features.device)
    clock = manifest["clock"]
    return Bank(
        version=checked_integer(manifest["version"]),
        next_id=next_id,
        keyframes=Paged.of_objects(keyframes),
        columns=columns.with_features(features),
        device=torch.device("cpu"),
        trust=trust,
        pinned=frozenset(entry["id"] for entry in entries if entry["pinned"]),
        encoder=None if manifest["encoder"] is None else str(manifest["encoder"]),
        clock=Clock(
            checked_integer(clock["since"]), checked_integer(clock["latest_ns"], LEAST_STAMP_NS)
        ),
    )
