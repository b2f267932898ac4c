"""A node's snapshots: named ones, and the automatic one that it resumes from."""

import fcntl
import itertools
import re
import time
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from keepsake_ros.errors import InputError, MemoryFullError
from keepsake_ros.intake.ledger import Report
from keepsake_ros.memory import Memory

SUFFIX = ".keepsake"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


class SnapshotFolder:
    def __init__(self, folder: Path, memory: Memory, report: Report) -> None:
        """Resumes the memory, if it has a map id and the folder a whole snapshot of that map."""
        self._folder, self._memory = folder, memory
        map_id = memory.settings.map_id
        # A + is in no user's name and no quoted id, so nothing else can take these files.
        self._stem = f"auto+{quote(map_id, safe='')[:150]}"
        if not map_id:
            self._stem += f"+{time.strftime('%Y%m%d-%H%M%S')}-{memory.instance[:6]}"
        names = (self._stem + (f"+{n}" if n > 1 else "") + SUFFIX for n in itertools.count(1))
        self._files = (folder / name for name in names)
        self._lock: TextIO | None = None
        self.resumed: Path | None = None
        earlier = []
        while (free := next(self._files)).exists():
            earlier.append(free)
        self.automatic = free
        for path in reversed(earlier):
            try:
                memory.restore(path)
            except (InputError, MemoryFullError, OSError) as error:
                report("snapshot", f"not resuming: {error}. It stays, and saves go to {free.name}")
            else:
                self.resumed, self.automatic = path, path if path == earlier[-1] else free
                break
        self._saved = memory.instance, memory.bank.version

    def path_of(self, name: str) -> Path:
        name = name.removesuffix(SUFFIX)
        if not _NAME.fullmatch(name):
            raise InputError(
                f"a snapshot's name should be 1 to 100 letters, digits, '_', '-' and '.', and not "
                f"a path, but is {name[:200]!r}"
            )
        return self._folder / (name + SUFFIX)

    def save_if_changed(self) -> None:
        bank = self._memory.bank
        if (state := (bank.instance, bank.version)) != self._saved:
            self._claim()
            self._memory.save(self.automatic)
            self._saved = state

    def move_on(self) -> None:
        """To a new file, when the automatic one must not be overwritten."""
        self.automatic = next(path for path in self._files if not path.exists())

    def close(self) -> None:
        if self._lock:
            self._lock.close()

    def _claim(self) -> None:
        """Before the first save: two nodes must not take turns at one file."""
        if self._lock or not self._memory.settings.map_id:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        lock = (self._folder / f".{self._stem}.lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise InputError(
                f"another node saves this map in {self._folder}: use a folder each"
            ) from None
        self._lock = lock
        # A kill during a save leaves these.
        for partial in self._folder.glob(f".{self.automatic.name}.*.partial"):
            partial.unlink()
