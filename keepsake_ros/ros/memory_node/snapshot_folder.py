"""A node's snapshot files: their names, the one that it resumes from, and how many stay.

    monday.keepsake                           named by the user, and never deleted
    auto+lab.keepsake, auto+lab+2.keepsake    automatic; the highest number is the current one
    auto++<run>.keepsake                      automatic, of a run without a map_id
    backup+lab+7+reset+<run>.keepsake         the memory before a step that discarded keyframes

A + is in no name that a user can save under, and in no quoted map_id.
"""

import fcntl
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from keepsake_ros.errors import InputError, SnapshotError
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.memory.memory import Memory
from keepsake_ros.memory.snapshot import read_manifest
from keepsake_ros.ros.memory_node import retention

SUFFIX = ".keepsake"
_USERS_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_OUR_NAME = re.compile(r"(auto|backup)\+[A-Za-z0-9_.~%+-]{1,230}")
# A date, a time, and the start of the memory's instance.
_RUN = r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}"
_MOST_MAP_ID_CHARACTERS = 150
_MOST_NAMES_LISTED = 50
# Another node's unfinished file of this age is no longer being written.
_ABANDONED_SECONDS = 3600


class SnapshotFolder:
    """Not thread-safe. The methods that save take the node's memory, or a copy of it."""

    # Where automatic saves go.
    automatic: Path

    def __init__(
        self, folder: Path, memory: Memory, report: Report, *, writes: bool = True
    ) -> None:
        """Resumes the memory, if it has a map id and the folder a whole snapshot of that map.

        Raises InputError if another node saves the same map here, unless `writes` is false.
        """
        self._folder = folder
        self._map_id = memory.settings.map_id
        self._world_frame = memory.world_frame
        self._quoted_id = quote(self._map_id, safe="")[:_MOST_MAP_ID_CHARACTERS]
        self._stem = f"auto+{self._quoted_id}" if self._map_id else f"auto++{_run_of(memory)}"
        self._lock: TextIO | None = None
        if writes and self._map_id:
            # A folder that cannot be written is reported at each save.
            with suppress(OSError):
                self._claim()
        self.move_on()
        try:
            self.resumed = self._resume(memory, report)
        except BaseException:
            self.close()
            raise
        self._saved_state = _state_of(memory)

    def path_to_save(self, name: str) -> Path:
        """Raises InputError for a path, and for the names of the node's own files."""
        name = name.removesuffix(SUFFIX)
        if not _USERS_NAME.fullmatch(name):
            raise InputError(
                f"a snapshot's name should be 1 to 100 letters, digits, '_', '-' and '.', and not "
                f"a path, but is {name[:200]!r}"
            )
        return self._folder / (name + SUFFIX)

    def path_to_load(self, name: str) -> Path:
        """Takes the node's own files too. Raises InputError for a path or a missing file."""
        name = name.removesuffix(SUFFIX)
        path = (
            self._folder / (name + SUFFIX) if _OUR_NAME.fullmatch(name) else self.path_to_save(name)
        )
        if not path.exists():
            names = sorted(each.stem for each in self._folder.glob(f"*{SUFFIX}"))
            some = ", ".join(names[:_MOST_NAMES_LISTED]) or "none"
            raise InputError(f"{path} does not exist. The snapshots there include: {some}")
        return path

    def save_if_changed(self, memory: Memory) -> None:
        state = _state_of(memory)
        if state == self._saved_state:
            return
        if self._claim():
            # Another node may have written there in the meantime.
            self.move_on()
        is_new = not self.automatic.exists()
        memory.save(self.automatic, incremental=True)
        self._saved_state = state
        if is_new:
            self._bound(self._automatic_files().values() if self._map_id else self._ended_runs())

    def back_up(self, memory: Memory, step: str) -> Path:
        """Saves the memory as it was before `step`, a lower-case word for the file's name."""
        number = max(self._backups(), default=(0,))[0] + 1
        name = f"backup+{self._quoted_id}+{number}+{step}+{_run_of(memory)}{SUFFIX}"
        memory.save(self._folder / name)
        self._bound(path for _, path in self._backups())
        return self._folder / name

    def move_on(self) -> None:
        """Leaves the automatic file as it is. Later saves go to the next number."""
        number = max(self._automatic_files(), default=0) + 1
        self.automatic = self._folder / f"{self._stem}{f'+{number}' if number > 1 else ''}{SUFFIX}"

    def close(self) -> None:
        if self._lock:
            if not self._map_id:
                Path(self._lock.name).unlink(missing_ok=True)
            self._lock.close()
            self._lock = None

    def _resume(self, memory: Memory, report: Report) -> Path | None:
        newest_first = list(reversed(self._automatic_files().values()))
        for path in newest_first:
            try:
                evicted = memory.restore(path).evicted
            except (SnapshotError, OSError) as error:
                report("snapshot", f"not resuming: {error}. Saves go to {self.automatic.name}")
                continue
            if evicted:
                report(
                    "resume", f"{len(evicted)} keyframes of {path} do not fit, so that file stays"
                )
            elif path == newest_first[0]:
                self.automatic = path
            return path
        return None

    def _automatic_files(self) -> dict[int, Path]:
        """By rising number."""
        matches = self._matching(re.escape(self._stem) + r"(?:\+([0-9]+))?")
        return dict(sorted((int(match[1] or 1), path) for match, path in matches))

    def _backups(self) -> list[tuple[int, Path]]:
        """By rising number, which unlike a robot's clock never goes back."""
        pattern = rf"backup\+{re.escape(self._quoted_id)}\+([0-9]+)\+[a-z_]+\+{_RUN}"
        return sorted((int(match[1]), path) for match, path in self._matching(pattern))

    def _ended_runs(self) -> list[Path]:
        """The files of runs without a map id, oldest first. Other running nodes keep theirs."""
        ours, ended = [], []
        for match, path in self._matching(rf"(auto\+\+{_RUN})(?:\+[0-9]+)?"):
            if match[1] == self._stem:
                ours.append(path)
            elif lock := self._locked(match[1]):
                Path(lock.name).unlink(missing_ok=True)
                lock.close()
                ended.append(path)
        return sorted(ended, key=_age_order) + sorted(ours, key=_age_order)

    def _matching(self, stem_pattern: str) -> list[tuple[re.Match[str], Path]]:
        paths = self._folder.glob(f"*+*{SUFFIX}")
        return [(match, path) for path in paths if (match := re.fullmatch(stem_pattern, path.stem))]

    def _bound(self, oldest_first: Iterable[Path]) -> None:
        """Deletes the surplus. A file that is damaged or of another map is left to the user."""
        paths = list(oldest_first)
        if len(paths) <= retention.MOST_FILES:
            return
        series = {}
        for path in paths:
            with suppress(SnapshotError, OSError, LookupError, TypeError):
                manifest = read_manifest(path)
                its_map = manifest["settings"]["map_id"], manifest["world_frame"]
                if its_map == (self._map_id, self._world_frame):
                    series[path] = retention.keyframes_in(manifest)
        for path in retention.surplus(series):
            path.unlink(missing_ok=True)

    def _claim(self) -> bool:
        """Whether it was claimed only now. Two nodes must not take turns at one file."""
        # A lock on a file that was deleted keeps nobody out.
        if self._lock and os.fstat(self._lock.fileno()).st_nlink:
            return False
        self.close()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = self._locked(self._stem)
        if self._lock is None:
            raise InputError(f"another node saves this map in {self._folder}: use a folder each")
        self._remove_unfinished_files()
        return True

    def _locked(self, stem: str) -> TextIO | None:
        """The open lock file, or None if a running node holds it."""
        lock = (self._folder / f".{stem}.lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        return lock

    def _remove_unfinished_files(self) -> None:
        """A kill during a save leaves one."""
        for partial in self._folder.glob(f".*{SUFFIX}.*.partial"):
            is_ours = partial.name.startswith((f".{self._stem}{SUFFIX}", f".{self._stem}+"))
            # Another node may finish its file at any moment.
            with suppress(FileNotFoundError):
                if is_ours or time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()


def _run_of(memory: Memory) -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{memory.instance[:6]}"


def _state_of(memory: Memory) -> tuple[str, int]:
    bank = memory.bank
    return bank.instance, bank.version


def _age_order(path: Path) -> tuple[int, str]:
    return path.stat().st_mtime_ns, path.name
