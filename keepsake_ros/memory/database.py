"""Format 2: an SQLite database with a row for each part, so that a save can replace a few."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from keepsake_ros.files import written_whole
from keepsake_ros.memory.parts import CHECKSUM_RANGE, FORMAT, MANIFEST, Encoded, Entry, Part

# Names have no index, since its scattered pages would be written again at every save.
_SCHEMA = (
    "CREATE TABLE parts "
    "(id INTEGER PRIMARY KEY, name TEXT, checksum INTEGER, description TEXT, data BLOB)"
)
# How long a save waits for another program to finish reading the file, or the reverse.
_PATIENCE_SECONDS = 60
# SQLite's words for what is the system's fault and not the file's.
_SYSTEM_ERRORS = {
    "disk is full": errno.ENOSPC,
    "disk I/O error": errno.EIO,
    "is locked": errno.EBUSY,
    "unable to open": errno.EACCES,
    "readonly database": errno.EACCES,
}


class Row(NamedTuple):
    id: int
    checksum: int


class DatabaseArchive:
    """Reads one version of the file, even while another program saves to it."""

    def __init__(self, connection: sqlite3.Connection, size: int) -> None:
        self._connection = connection
        self.size = size
        (self.format,) = connection.execute("PRAGMA user_version").fetchone()
        self.rows: dict[str, Row] = {}

    def read_index(self) -> None:
        # A view or a trigger could make a query run for ever.
        if self._connection.execute("SELECT sql FROM sqlite_master").fetchall() != [(_SCHEMA,)]:
            raise ValueError("its tables are not a snapshot's")
        index = self._connection.execute("SELECT name, id, checksum FROM parts")
        self.rows = {name: Row(id, checksum) for name, id, checksum in index}
        if self.part(MANIFEST).entry["checksum_of_parts"] != _checksum_of_parts(self.rows):
            raise ValueError("its parts are not those that were saved")

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in self.rows if name.startswith(prefix))

    def part(self, name: str) -> Part:
        return self._checked(name).decoded()

    def check_every_part(self) -> None:
        # This covers the list of free pages, where the next save would write.
        if self._connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise ValueError("its pages are malformed")
        for name in self.rows:
            self._checked(name)

    def _checked(self, name: str) -> Encoded:
        row = self.rows[name]
        query = "SELECT description, data FROM parts WHERE id = ?"
        encoded = Encoded(*self._connection.execute(query, (row.id,)).fetchone())
        if encoded.checksum(name) != row.checksum:
            raise ValueError(f"the checksum of {name} is wrong")
        return encoded


class DatabaseWriter:
    """The file will hold exactly the parts that are put or kept."""

    def __init__(self, connection: sqlite3.Connection, old_rows: dict[str, Row]) -> None:
        self._connection = connection
        self._old_rows = old_rows
        self.rows: dict[str, Row] = {}

    def keep(self, name: str) -> None:
        self.rows[name] = self._old_rows[name]

    def put(self, name: str, part: Part) -> None:
        """Nothing is written if the file has the very same part."""
        if name in self.rows:
            return
        encoded = Encoded.of(part)
        checksum = encoded.checksum(name)
        if name in self._old_rows and self._old_rows[name].checksum == checksum:
            self.keep(name)
            return
        statement = "INSERT INTO parts VALUES (NULL, ?, ?, ?, ?)"
        cursor = self._connection.execute(statement, (name, checksum, *encoded))
        assert cursor.lastrowid is not None
        self.rows[name] = Row(cursor.lastrowid, checksum)

    def finish(self, manifest: Entry) -> None:
        self.put(MANIFEST, Part(manifest | {"checksum_of_parts": _checksum_of_parts(self.rows)}))
        # Last, because SQLite journals a page that one transaction both frees and fills again.
        gone = [(row.id,) for name, row in self._old_rows.items() if self.rows.get(name) != row]
        self._connection.executemany("DELETE FROM parts WHERE id = ?", sorted(gone))


@contextmanager
def opened(path: Path) -> Iterator[DatabaseArchive | None]:
    """None for a file that is no database. A save that was killed is undone first."""
    with _connected(path) as connection:
        connection.execute("BEGIN")
        try:
            archive = DatabaseArchive(connection, path.stat().st_size)
        except sqlite3.DatabaseError as error:
            if "not a database" not in str(error):
                raise
            archive = None
        yield archive


@contextmanager
def created(path: Path) -> Iterator[DatabaseWriter]:
    """The path gets the file only once it is complete."""
    with written_whole(path) as file, _connected(Path(file.name)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
            f"PRAGMA user_version = {FORMAT}; {_SCHEMA};"
        )
        yield DatabaseWriter(connection, {})
        connection.execute("COMMIT")
        if not path.exists() or not path.stat().st_size:
            # SQLite would play a deleted file's journal back into the new one.
            Path(f"{path}-journal").unlink(missing_ok=True)


@contextmanager
def changed(path: Path, rows: dict[str, Row]) -> Iterator[DatabaseWriter]:
    """One transaction on a file that has these rows."""
    with _connected(path) as connection:
        # Zeroing the pages of evicted keyframes would treble what is written.
        connection.executescript(
            "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = OFF; BEGIN IMMEDIATE;"
        )
        query = "SELECT checksum FROM parts WHERE id = ?"
        if connection.execute(query, (rows[MANIFEST].id,)).fetchone() != (rows[MANIFEST].checksum,):
            raise OSError(errno.EBUSY, "Another program is saving to the same file", str(path))
        yield DatabaseWriter(connection, rows)
        connection.execute("COMMIT")


def unused_share(path: Path) -> float:
    """Of the file's pages. Later saves fill them, but the file never shrinks."""
    with _connected(path) as connection:
        (free,) = connection.execute("PRAGMA freelist_count").fetchone()
        (pages,) = connection.execute("PRAGMA page_count").fetchone()
    return float(free / pages)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    """Closing undoes whatever was not committed. A write-protected file opens for reading."""
    address = f"{path.absolute().as_uri()}?mode=rw"
    try:
        connection = sqlite3.connect(
            address, timeout=_PATIENCE_SECONDS, isolation_level=None, uri=True
        )
        with closing(connection):
            yield connection
    except sqlite3.OperationalError as error:
        for words, number in _SYSTEM_ERRORS.items():
            if words in str(error):
                raise OSError(number, str(error), str(path)) from error
        raise


def _checksum_of_parts(rows: dict[str, Row]) -> int:
    return sum(row.checksum for name, row in rows.items() if name != MANIFEST) % CHECKSUM_RANGE
