"""A whole memory, as it is saved in one file and read from it."""

from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.clock import Clock
from keepsake_ros.bank.columns import Columns
from keepsake_ros.bank.frames import unit_features
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.bank.paged import ROWS_PER_PAGE, Paged
from keepsake_ros.memory.archive import reading
from keepsake_ros.memory.conventions import Conventions
from keepsake_ros.memory.keyframe_parts import LEAST_STAMP_NS, checked_integer, read_keyframe
from keepsake_ros.memory.parts import FORMAT, MANIFEST, Archive, Entry
from keepsake_ros.memory.policy_arrays import Arrays, check_arrays
from keepsake_ros.memory.policy_parts import read_state
from keepsake_ros.settings.memory import MemorySettings

_HOST = torch.device("cpu")


class Snapshot(NamedTuple):
    """A memory at one version. It never changes, so it can be written later, by any thread."""

    settings: MemorySettings
    world_frame: str
    bank: Bank
    conventions: Conventions
    # From a file, the policy's state comes as these, since only the policy can read them.
    policy_arrays: Arrays = MappingProxyType({})
    # That of the file that it was read from.
    format: int = FORMAT


def read_snapshot(path: Path) -> Snapshot:
    """On the host. It loads no code. Raises SnapshotError for a file that is damaged or too new."""
    with reading(path) as archive:
        manifest = archive.part(MANIFEST).entry
        bank = _read_bank(manifest, archive)
        arrays = read_state(archive)
        features = bank.columns.features
        check_arrays(arrays, None if features is None else len(features[0]))
        return Snapshot(
            settings=MemorySettings.parse(manifest["settings"]),
            world_frame=str(manifest["world_frame"]),
            bank=bank,
            conventions=Conventions(**manifest["conventions"]),
            policy_arrays=arrays,
            format=archive.format,
        )


def read_manifest(path: Path) -> Entry:
    """What a snapshot says of itself and of its "keyframes", without reading their arrays."""
    with reading(path) as archive:
        return archive.part(MANIFEST).entry | {"keyframes": _keyframe_entries(archive)}


def _keyframe_names(archive: Archive) -> list[str]:
    return sorted(archive.names("keyframe/"), key=lambda name: int(name.split("/")[1]))


def _keyframe_entries(archive: Archive) -> list[Entry]:
    return [archive.part(name).entry for name in _keyframe_names(archive)]


def _read_bank(manifest: Entry, archive: Archive) -> Bank:
    names = _keyframe_names(archive)
    keyframes: list[Keyframe] = []
    trusts = []
    pinned = set()
    doubted = set()
    feature_pages = []
    # A page at a time, so that loading takes little more memory than the bank itself.
    for start in range(0, len(names), ROWS_PER_PAGE):
        entries = [archive.part(name).entry for name in names[start : start + ROWS_PER_PAGE]]
        page, features = zip(*(read_keyframe(entry, archive) for entry in entries), strict=True)
        keyframes += page
        trusts += [entry["trust"] for entry in entries]
        pinned |= {entry["id"] for entry in entries if entry["pinned"]}
        doubted |= {entry["id"] for entry in entries if entry["doubted"]}
        if any(each is not None for each in features):
            feature_pages.append(torch.stack(features).float().numpy())
            # Only as a check: scaling them again would change their last digits.
            unit_features(feature_pages[-1], len(page), _HOST)
    paged = Paged(feature_pages) if feature_pages else None
    if paged and (len(paged) != len(names) or len({page.shape[1] for page in paged.pages}) > 1):
        raise ValueError("its features are not all alike")
    columns = Columns.of(keyframes, paged)
    next_id = checked_integer(manifest["next_id"])
    if (np.diff([*columns.ids, next_id]) <= 0).any():
        raise ValueError("the order of its ids is malformed")
    trust = np.array(trusts, np.float64)
    if trust.shape != columns.ids.shape or not ((trust > 0) & (trust < np.inf)).all():
        raise ValueError("a trust is malformed")
    clock = manifest["clock"]
    return Bank(
        version=checked_integer(manifest["version"]),
        next_id=next_id,
        keyframes=Paged.of_objects(keyframes),
        columns=columns,
        device=_HOST,
        trust=trust,
        pinned=frozenset(pinned),
        doubted=frozenset(doubted),
        encoder=None if manifest["encoder"] is None else str(manifest["encoder"]),
        clock=Clock(
            checked_integer(clock["since"]), checked_integer(clock["latest_ns"], LEAST_STAMP_NS)
        ),
        erasures=checked_integer(manifest["erasures"]),
    )
