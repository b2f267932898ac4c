"""A node's snapshots: named ones, and the automatic one that it resumes from."""

import fcntl
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from keepsake_ros.errors import InputError, SnapshotError
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.memory.memory import Memory

SUFFIX = ".keepsake"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_ABANDONED_SECONDS = 3600


class SnapshotFolder:
    automatic: Path

    def __init__(
        self, folder: Path, memory: Memory, report: Report, *, writes: bool = True
    ) -> None:
        """Resumes the memory, if it has a map id and the folder a whole snapshot of that map."""
        self._folder = folder
        self._map_id = map_id = memory.settings.map_id
        # A + is in no user's name and no quoted id, so nothing else can take these files.
        self._stem = f"auto+{quote(map_id, safe='')[:150]}"
        if not map_id:
            self._stem += f"+{time.strftime('%Y%m%d-%H%M%S')}-{memory.instance[:6]}"
        self._lock: TextIO | None = None
        if writes:
            # A folder that cannot be written is reported at each save.
            with suppress(OSError):
                self._claim()
        self.resumed: Path | None = None
        self.move_on()
        for age, path in enumerate(map(self._path, sorted(self._numbers(), reverse=True))):
            try:
                dropped = memory.restore(path).evicted
            except (SnapshotError, OSError) as error:
                report("snapshot", f"not resuming: {error}. Saves go to {self.automatic.name}")
                continue
            except BaseException:
                self.close()
                raise
            if dropped:
                report(
                    "resume", f"{len(dropped)} keyframes of {path} do not fit, so that file stays"
                )
            self.resumed, self.automatic = path, self.automatic if age or dropped else path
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

    def save_if_changed(self, memory: Memory) -> None:
        """`memory` is the one that was resumed, or a copy of it."""
        bank = memory.bank
        if (state := (bank.instance, bank.version)) != self._saved:
            if self._claim():
                # Another node may have written there in the meantime.
                self.move_on()
            memory.save(self.automatic)
            self._saved = state

    def move_on(self) -> None:
        """To a new file, when the automatic one must not be overwritten."""
        self.automatic = self._path(max(self._numbers(), default=0) + 1)

    def close(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None

    def _path(self, number: int) -> Path:
        return self._folder / (self._stem + (f"+{number}" if number > 1 else "") + SUFFIX)

    def _numbers(self) -> list[int]:
        pattern = re.escape(self._stem) + r"(?:\+([0-9]+))?" + re.escape(SUFFIX)
        matches = (re.fullmatch(pattern, path.name) for path in self._folder.glob("auto+*"))
        return [int(match[1] or 1) for match in matches if match]

    def _claim(self) -> bool:
        """Whether it was claimed only now. Two nodes must not take turns at one file."""
        # A lock on a file that was deleted keeps nobody out.
        if not self._map_id or (self._lock and os.fstat(self._lock.fileno()).st_nlink):
            return False
        self.close()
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
        for partial in self._folder.glob(f".*{SUFFIX}.*.partial"):
            is_ours = partial.name.startswith((f".{self._stem}{SUFFIX}", f".{self._stem}+"))
            if is_ours or time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()
        return True
