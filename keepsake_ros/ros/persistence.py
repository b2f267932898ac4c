"""Saves on a thread of its own, so that a slow disk holds up neither updates nor queries."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from keepsake_ros.errors import InputError, SnapshotError
from keepsake_ros.intake.ledger import Report
from keepsake_ros.memory import Memory
from keepsake_ros.ros.entities import Entities
from keepsake_ros.ros.worker import Worker
from keepsake_ros.settings import Settings
from keepsake_ros.snapshot_folder import SnapshotFolder


class Persistence:
    def __init__(
        self, entities: Entities, memory: Memory, settings: Callable[[], Settings], report: Report
    ) -> None:
        """It resumes at once, and saves for the last time when `entities` closes."""
        self._memory, self._settings, self._report = memory, settings, report
        self._folder: SnapshotFolder | None = None
        self._saver = Worker()
        self._periodic: Future[None] | None = None
        if folder := settings().snapshot_folder:
            self._folder = SnapshotFolder(
                Path(folder).expanduser().absolute(),
                memory,
                report,
                writes=not settings().query_only,
            )
            resumed, log = self._folder.resumed, entities.node.get_logger()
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
            entities.callback(self._folder.close)
            entities.callback(self._save_if_changed)
            entities.every(settings().snapshot_period, self._tick)
        entities.callback(self._saver.close)

    def path_of(self, name: str) -> Path:
        if self._folder is None:
            raise InputError("set the parameter snapshot_folder first")
        return self._folder.path_of(name)

    def save(self, path: Path) -> Future[None]:
        return self._saver.submit(partial(self._memory.save, path))

    def _tick(self) -> None:
        if self._periodic is None or self._periodic.done():
            self._periodic = self._saver.submit(self._save_if_changed)

    def _save_if_changed(self) -> None:
        assert self._folder is not None
        try:
            # What was taken before query-only mode is still saved, but not what was loaded in it.
            if not self._settings().query_only or self._memory.instance == self._folder.saved[0]:
                self._folder.save_if_changed()
        except Exception as error:
            self._report("snapshot", f"cannot save {self._folder.automatic}: {error}")
            if isinstance(error, SnapshotError):
                self._folder.move_on()
