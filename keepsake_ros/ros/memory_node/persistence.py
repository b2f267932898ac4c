"""Saves on a thread of its own, so that a slow disk holds up neither updates nor queries."""

import copy
import threading
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from keepsake_ros.errors import InputError, SnapshotError
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.memory.memory import Memory
from keepsake_ros.ros.memory_node.snapshot_folder import SnapshotFolder
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.settings.combined import Settings


class Persistence:
    def __init__(
        self, resources: RosResources, memory: Memory, settings: Settings, report: Report
    ) -> None:
        """It resumes at once, and saves for the last time when `resources` closes."""
        self._memory, self._report = memory, report
        # What automatic saves write: the memory, or what it was on entering query-only mode.
        self._subject = None if settings.query_only else memory
        self._switching = threading.Lock()
        self._folder: SnapshotFolder | None = None
        self._saver = Worker()
        self._periodic: Future[None] | None = None
        if folder := settings.snapshot_folder:
            self._folder = SnapshotFolder(
                Path(folder).expanduser().absolute(),
                memory,
                report,
                writes=not settings.query_only,
            )
            resumed, log = self._folder.resumed, resources.node.get_logger()
            why_not = (
                f"no snapshot of the map {memory.settings.map_id!r}"
                if memory.settings.map_id
                else "no map_id"
            )
            log.info(
                f"resumed {len(memory)} keyframes from {resumed}"
                if resumed
                else f"starting empty: {why_not}"
            )
            resources.callback(self._folder.close)
            resources.callback(self._save_if_changed)
            resources.every(settings.snapshot_period, self._tick)
        resources.callback(self._saver.close)

    def path_of(self, name: str) -> Path:
        if self._folder is None:
            raise InputError("set the parameter snapshot_folder first")
        return self._folder.path_of(name)

    def save(self, path: Path) -> Future[None]:
        return self._saver.submit(partial(self._memory.save, path))

    def set_query_only(self, query_only: bool) -> None:
        """Call in turn with the memory's changes. None that follow it in that mode is saved."""
        with self._switching:
            self._subject = copy.copy(self._memory) if query_only else self._memory

    def _tick(self) -> None:
        if self._periodic is None or self._periodic.done():
            self._periodic = self._saver.submit(self._save_if_changed)

    def _save_if_changed(self) -> None:
        assert self._folder is not None
        with self._switching:
            subject, state = self._subject, copy.copy(self._subject)
        if state is None:
            return
        try:
            self._folder.save_if_changed(state)
        except Exception as error:
            self._report("snapshot", f"cannot save {self._folder.automatic}: {error}")
            if isinstance(error, SnapshotError):
                self._folder.move_on()
            return
        with self._switching:
            # The copy would keep its keyframes alive after a load.
            if self._subject is subject is not self._memory:
                self._subject = None
