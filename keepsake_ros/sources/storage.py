"""One bag file of any kind, as topics and serialised messages."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import zstandard
from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from rosbags import rosbag1, rosbag2

from keepsake_ros.errors import InputError
from keepsake_ros.sources import salvage

BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd")


class Topic(NamedTuple):
    name: str
    # As ROS 2 spells it, such as sensor_msgs/msg/Image.
    type: str
    # ros1 or cdr
    encoding: str


class Storage(Protocol):
    def counts(self) -> Counter[Topic]: ...

    def read(self, names: Collection[str]) -> Iterator[tuple[Topic, bytes]]:
        """In the order of recording. Damage raises, after all that comes before it."""


class BagFile:
    """Reads as far as it can, and notes where it could not."""

    def __init__(self, path: Path, notes: list[str]) -> None:
        self._path = path
        self._notes = notes
        self._scratch = tempfile.TemporaryDirectory(prefix="keepsake-")
        suffix = Path(path.name.removesuffix(".zstd")).suffix
        # A plain name, because SQLite would read a ? or a % in the user's as part of a URI.
        plain = Path(self._scratch.name, f"bag{suffix}")
        try:
            if path.suffix == ".zstd":
                with zstandard.open(path) as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            else:
                plain.symlink_to(path.absolute())
            self._storage, self.counts = _opened(plain)
        except Exception as error:
            cause = str(error).replace(str(plain), str(path)) or type(error).__name__
            raise InputError(f"{path} cannot be read as a bag: {cause}") from None
        journal = Path(f"{path}-wal")
        if journal.exists() and journal.stat().st_size:
            notes.append(f"{journal} holds messages that are not read: run `ros2 bag reindex`")

    def read(self, names: Collection[str]) -> Iterator[tuple[Topic, bytes]]:
        # Each library has its own errors for damage, and passes on those of its decompressors.
        try:
            yield from self._storage.read(names)
        except Exception as error:
            note = f"{self._path} is cut short or damaged, and was read up to there"
            note += f" ({type(error).__name__})"
            if note not in self._notes:
                self._notes.append(note)


def _opened(path: Path) -> tuple[Storage, Counter[Topic]]:
    storage: Storage = _Mcap(path) if path.suffix == ".mcap" else _Rosbags(path)
    try:
        return storage, storage.counts()
    except Exception:
        if path.suffix != ".db3":
            raise
        with suppress(Exception):
            storage = _CutSqlite(path)
            return storage, storage.counts()
        raise


def _counted(messages: Iterable[tuple[Topic, bytes]]) -> Counter[Topic]:
    """Up to the first damage."""
    counts: Counter[Topic] = Counter()
    with suppress(Exception):
        for topic, _ in messages:
            counts[topic] += 1
    if not counts:
        raise InputError("it ends before its first whole message")
    return counts


class _CutSqlite:
    def __init__(self, path: Path) -> None:
        self._path = salvage.with_whole_pages(path, path.with_name("whole_pages.db3"))

    def counts(self) -> Counter[Topic]:
        return _counted(self._messages())

    def read(self, names: Collection[str]) -> Iterator[tuple[Topic, bytes]]:
        yield from ((topic, data) for topic, data in self._messages() if topic.name in names)
        # Even if the messages' own pages are all there, the user should hear of the damage.
        raise EOFError

    def _messages(self) -> Iterator[tuple[Topic, bytes]]:
        for name, type, data in salvage.rows_of_cut_database(self._path):
            yield _topic(name, type, "cdr"), data


class _Rosbags:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_ros1 = path.suffix == ".bag"

    def _open(self) -> Any:
        return (rosbag1.Reader if self._is_ros1 else rosbag2.Reader)(self._path)

    def _topic(self, connection: Any) -> Topic:
        return _topic(connection.topic, connection.msgtype, "ros1" if self._is_ros1 else "cdr")

    def counts(self) -> Counter[Topic]:
        counts: Counter[Topic] = Counter()
        with self._open() as reader:
            for connection in reader.connections:
                counts[self._topic(connection)] += connection.msgcount
        return counts

    def read(self, names: Collection[str]) -> Iterator[tuple[Topic, bytes]]:
        with self._open() as reader:
            topics = {connection.id: self._topic(connection) for connection in reader.connections}
            wanted = [each for each in reader.connections if topics[each.id].name in names]
            # No connections would mean all of them.
            if not wanted:
                return
            with closing(reader.messages(wanted)) as messages:
                for connection, _, data in messages:
                    yield topics[connection.id], data


class _Mcap:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            reader = SeekingReader(file)
            try:
                summary = reader.get_summary()
            except Exception:
                # The index is written last, so a power loss leaves none.
                summary = None
        complete = summary and summary.chunk_indexes and summary.statistics and summary.channels
        self._summary: Any = summary if complete else None

    def counts(self) -> Counter[Topic]:
        counts: Counter[Topic] = Counter()
        if summary := self._summary:
            for id, count in summary.statistics.channel_message_counts.items():
                channel = summary.channels[id]
                counts[_mcap_topic(channel, summary.schemas.get(channel.schema_id))] += count
            return counts
        with self._path.open("rb") as file:
            return _counted(_scan(file))

    def read(self, names: Collection[str]) -> Iterator[tuple[Topic, bytes]]:
        with self._path.open("rb") as file:
            if not self._summary:
                yield from ((topic, data) for topic, data in _scan(file) if topic.name in names)
                return
            channels = self._summary.channels
            topics = {
                id: _mcap_topic(channel, self._summary.schemas.get(channel.schema_id))
                for id, channel in channels.items()
            }
            wanted = {channels[id].topic for id, topic in topics.items() if topic.name in names}
            if not wanted:
                return
            reader = SeekingReader(file, validate_crcs=True)
            for _, channel, message in reader.iter_messages(wanted):
                yield topics[channel.id], message.data


def _records(file: BinaryIO) -> Iterator[Any]:
    try:
        yield from StreamReader(file, validate_crcs=True).records
    except Exception:
        # The library gives nothing of a chunk that is not whole.
        with suppress(Exception):
            yield from salvage.records_of_cut_chunk(file)
        raise


def _scan(file: BinaryIO) -> Iterator[tuple[Topic, bytes]]:
    schemas, topics = {}, {}
    for record in _records(file):
        if isinstance(record, records.Schema):
            schemas[record.id] = record
        elif isinstance(record, records.Channel):
            topics[record.id] = _mcap_topic(record, schemas.get(record.schema_id))
        elif isinstance(record, records.Message):
            yield topics[record.channel_id], record.data


def _mcap_topic(channel: records.Channel, schema: records.Schema | None) -> Topic:
    return _topic(channel.topic, schema.name if schema else "", channel.message_encoding)


def _topic(name: str, type: str, encoding: str) -> Topic:
    ros2_type = type if "/msg/" in type else type.replace("/", "/msg/")
    return Topic("/" + name.lstrip("/"), ros2_type, encoding)
