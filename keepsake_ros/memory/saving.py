"""Writes a snapshot: whole, or only the parts that differ from those in the file."""

import threading
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.storage import on_host
from keepsake_ros.errors import SnapshotError
from keepsake_ros.memory import database
from keepsake_ros.memory.archive import reading
from keepsake_ros.memory.database import DatabaseArchive, DatabaseWriter, Row
from keepsake_ros.memory.keyframe_parts import frame_names, frame_parts, keyframe_part
from keepsake_ros.memory.parts import MANIFEST, Entry, Part
from keepsake_ros.memory.policy_parts import parts_of_state
from keepsake_ros.memory.snapshot import Snapshot
from keepsake_ros.policies.pool import Policy
from keepsake_ros.settings.memory import MemorySettings

# The device is the machine's, not the map's.
_SAVED_SETTINGS = MemorySettings.fields.keys() - {"device"}
# An emptier file is written anew, which gives the space back.
_MOST_UNUSED_SHARE = 0.75


class _SavedState(NamedTuple):
    """One part of the policy's state, and the parts of the file that it became."""

    source: Any
    names: list[str]


@dataclass
class _Contents:
    """What a file holds, and what that was made from. It keeps no keyframe alive."""

    map: tuple[str, str]
    erasures: int
    rows: dict[str, Row] = field(default_factory=dict)
    # Under one instance and encoder, an id always has the same images, tensors and features.
    lineage: tuple[str, str | None] | None = None
    # By id: a hash of the rest of the keyframe, which can change.
    keyframes: dict[int, int] = field(default_factory=dict)
    state: dict[str, _SavedState] = field(default_factory=dict)


class IncrementalSaver:
    """Remembers its last save, so that the next need not even read what has stayed the same."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[object, _Contents] | None = None

    def save(self, path: Path, snapshot: Snapshot, policy: Policy) -> None:
        with self._lock:
            old = self._remembered(path, snapshot) or _replaceable_contents(path, snapshot)
            if (
                old is None
                # Unused pages may still hold what has since been forgotten.
                or old.erasures != snapshot.bank.erasures
                or database.unused_share(path) > _MOST_UNUSED_SHARE
            ):
                with database.created(path) as writer:
                    new = _write(writer, snapshot, policy, None)
            else:
                with database.changed(path, old.rows) as writer:
                    new = _write(writer, snapshot, policy, old)
            self._last = _identity_of(path), new

    def _remembered(self, path: Path, snapshot: Snapshot) -> _Contents | None:
        if self._last is None or not path.exists():
            return None
        identity, contents = self._last
        is_untouched = identity == _identity_of(path)
        return contents if is_untouched and contents.map == _map_of(snapshot) else None


def save_whole(path: Path, snapshot: Snapshot, policy: Policy) -> None:
    _replaceable_contents(path, snapshot)
    with database.created(path) as writer:
        _write(writer, snapshot, policy, None)


def _replaceable_contents(path: Path, snapshot: Snapshot) -> _Contents | None:
    """None if there are none to build on. Raises unless it is a whole snapshot of the same map."""
    if not path.exists() or not path.stat().st_size:
        return None
    consequence = ", so it is not overwritten"
    with reading(path, consequence) as archive:
        archive.check_every_part()
        manifest = archive.part(MANIFEST).entry
        map_id, frame = manifest["settings"]["map_id"], manifest["world_frame"]
        if (map_id, frame) != _map_of(snapshot):
            raise SnapshotError(f"{path} is of the map {map_id!r} in {frame!r}{consequence}")
        if not isinstance(archive, DatabaseArchive):
            return None
        return _Contents((map_id, frame), manifest["erasures"], archive.rows)


def _write(
    writer: DatabaseWriter, snapshot: Snapshot, policy: Policy, old: _Contents | None
) -> _Contents:
    bank = snapshot.bank
    lineage = bank.instance, bank.encoder
    known = old.keyframes if old and old.lineage == lineage else {}
    keyframes = _write_keyframes(writer, bank, known)
    state = _write_state(writer, bank, policy, old.state if old else {})
    writer.finish(_manifest_of(snapshot))
    return _Contents(_map_of(snapshot), bank.erasures, writer.rows, lineage, keyframes, state)


def _write_keyframes(writer: DatabaseWriter, bank: Bank, known: dict[int, int]) -> dict[int, int]:
    # Large parts first and small ones after, so that the small ones share their pages.
    new_rows = np.flatnonzero(~np.isin(bank.ids, list(known))).tolist()
    features = bank.columns.features
    new = on_host([bank.keyframes[row] for row in new_rows])
    for row, keyframe in zip(new_rows, new, strict=True):
        _put_all(writer, frame_parts(keyframe, None if features is None else features[row]))
    hashes = {}
    trusts = np.broadcast_to(bank.trust, len(bank.keyframes)).tolist()
    for keyframe, trust in zip(bank.keyframes, trusts, strict=True):
        id = keyframe.id
        standing = trust, id in bank.pinned, id in bank.doubted
        hashes[id] = hash((keyframe.pose.tobytes(), standing))
        if id in known:
            for name in frame_names(id, len(keyframe.block)):
                writer.keep(name)
        if known.get(id) == hashes[id]:
            writer.keep(f"keyframe/{id}")
        else:
            writer.put(f"keyframe/{id}", keyframe_part(keyframe, *standing))
    return hashes


def _write_state(
    writer: DatabaseWriter, bank: Bank, policy: Policy, known: dict[str, _SavedState]
) -> dict[str, _SavedState]:
    saved = {}
    sources = {} if bank.policy_state is None else policy.parts_of(bank.policy_state)
    for key, source in sources.items():
        if key in known and known[key].source is source:
            saved[key] = known[key]
            for name in known[key].names:
                writer.keep(name)
        else:
            parts = parts_of_state(f"policy/{key}", policy.arrays_of_part(source))
            saved[key] = _SavedState(source, _put_all(writer, parts))
    return saved


def _put_all(writer: DatabaseWriter, parts: Iterable[tuple[str, Part]]) -> list[str]:
    names = []
    for name, part in parts:
        writer.put(name, part)
        names.append(name)
    return names


def _manifest_of(snapshot: Snapshot) -> Entry:
    bank = snapshot.bank
    return {
        "settings": dict(sorted(snapshot.settings.values(_SAVED_SETTINGS).items())),
        "conventions": asdict(snapshot.conventions),
        "world_frame": snapshot.world_frame,
        "encoder": bank.encoder,
        "version": bank.version,
        "next_id": bank.next_id,
        "erasures": bank.erasures,
        "clock": {"since": bank.clock.since, "latest_ns": bank.clock.latest_ns},
    }


def _map_of(snapshot: Snapshot) -> tuple[str, str]:
    return snapshot.settings.map_id, snapshot.world_frame


def _identity_of(path: Path) -> object:
    """It changes when anyone writes to the file, or replaces it."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
