"""Decides when the memory is saved: periodically, on request, before a loss, and at the end."""

import copy
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import InputError, SnapshotError
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.memory.memory import Memory
from keepsake_ros.ros.memory_node.retention import MOST_FILES
from keepsake_ros.ros.memory_node.snapshot_folder import SnapshotFolder
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.settings.combined import Settings


class Persistence:
    """Saves run on their own thread, so that a slow disk holds up neither updates nor queries.

    They write a `copy.copy` of the memory, which keeps the bank of that moment and costs nothing.
    """

    def __init__(
        self, resources: RosResources, memory: Memory, settings: Settings, report: Report
    ) -> None:
        """It resumes at once, and saves for the last time when `resources` closes."""
        self._memory = memory
        self._report = report
        self._log = resources.node.get_logger()
        self._query_only = settings.query_only
        # What automatic saves write. In query-only mode that is the memory as it was on entering
        # the mode, until it has been saved, and then nothing.
        self._to_save = None if settings.query_only else memory
        self._discarded_while_query_only = False
        # Guards the folder and all of the above.
        self._saving = threading.Lock()
        self._saver = Worker()
        self._automatic_save: Future[None] | None = None
        # The newest backups' names, each with the change that it undoes.
        self._backups: deque[tuple[weakref.ref[Change], str]] = deque(maxlen=MOST_FILES)

        self._folder: SnapshotFolder | None = None
        if settings.snapshot_folder:
            path = Path(settings.snapshot_folder).expanduser().absolute()
            self._folder = SnapshotFolder(path, memory, report, writes=not settings.query_only)
            self._log.info(_describe_start(memory, self._folder.resumed))
            resources.callback(self._folder.close)
            resources.callback(self._save_if_changed)
            resources.every(settings.snapshot_period, self.save_soon)
        resources.callback(self._saver.close)

    @property
    def folder(self) -> SnapshotFolder:
        """Raises InputError if there is none."""
        if self._folder is None:
            raise InputError("set the parameter snapshot_folder first")
        return self._folder

    @property
    def automatic_name(self) -> str:
        return self._folder.automatic.name if self._folder else ""

    @property
    def last_backup(self) -> str:
        return self._backups[-1][1] if self._backups else ""

    def backup_of(self, change: Change) -> str:
        """The name of the file that holds the memory of before a recent change, if there is one."""
        return next((name for each, name in self._backups.copy() if each() is change), "")

    def save(self, path: Path) -> Future[None]:
        """Saves the memory as it is now, whatever happens to it before the saver has time."""
        return self._saver.submit(partial(copy.copy(self._memory).save, path))

    def save_soon(self) -> None:
        """Starts an automatic save, unless one is under way."""
        if self._automatic_save is None or self._automatic_save.done():
            self._automatic_save = self._saver.submit(self._save_if_changed, refusable=False)

    def with_backup(self, step: str, edit: Callable[[], Change]) -> Change:
        """Makes the edit, and keeps the memory of before it in a file if it discards anything.

        Call it in turn with the memory's other changes. `step` goes into the file's name.
        """
        # No automatic save may come between the edit and its backup.
        with self._saving:
            before = copy.copy(self._memory)
            change = edit()
            was_replaced = before.instance != self._memory.instance
            if self._folder and len(before) and (change.evicted or was_replaced):
                if self._query_only:
                    self._discarded_while_query_only = True
                else:
                    self._back_up(before, step, change)
            return change

    def set_query_only(self, query_only: bool) -> None:
        """Call it in turn with the memory's changes. None that follows in that mode is saved."""
        if not query_only:
            self._save_if_changed()
        with self._saving:
            self._query_only = query_only
            self._to_save = copy.copy(self._memory) if query_only else self._memory
            if self._discarded_while_query_only:
                self._discarded_while_query_only = False
                self._log.info(f"the memory of before query-only mode stays {self.automatic_name}")
                self.folder.move_on()

    def _back_up(self, before: Memory, step: str, change: Change) -> None:
        try:
            name = self.folder.back_up(before, step).name
        except Exception as error:
            self._report(
                "snapshot", f"cannot save a backup: {error}. {self.automatic_name} stays as it is"
            )
            self.folder.move_on()
        else:
            self._backups.append((weakref.ref(change), name))
            self._log.info(f"{step}: the previous {len(before)} keyframes are in {name}")

    def _save_if_changed(self) -> None:
        with self._saving:
            if self._folder is None or self._to_save is None:
                return
            try:
                self._folder.save_if_changed(copy.copy(self._to_save))
            except Exception as error:
                self._report("snapshot", f"cannot save {self._folder.automatic}: {error}")
                if isinstance(error, SnapshotError):
                    self._folder.move_on()
                return
            if self._query_only:
                # The copy would keep its keyframes alive after a load.
                self._to_save = None


def _describe_start(memory: Memory, resumed: Path | None) -> str:
    if resumed:
        return f"resumed {len(memory)} keyframes from {resumed}"
    if memory.settings.map_id:
        return f"starting empty: no snapshot of the map {memory.settings.map_id!r}"
    return "starting empty: no map_id"
