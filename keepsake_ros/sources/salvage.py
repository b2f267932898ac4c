"""Reads what a power loss left of a bag file, where its own library gives up."""

import io
import os
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from mcap.opcode import Opcode
from mcap.stream_reader import MAGIC_SIZE, StreamReader

_RECORD_HEADER = struct.Struct("<BQ")
# A chunk's times, its size and CRC, and the length of its compression's name.
_CHUNK_HEADER = struct.Struct("<QQQII")
_RECORDS_LENGTH_BYTES = 8
# In a SQLite file's header.
_PAGE_SIZE = struct.Struct(">16xH")
_LARGEST_PAGE = 65536


def records_of_cut_chunk(file: BinaryIO) -> Iterator[Any]:
    """The whole records of the chunk in which an MCAP ends, if any. It raises at the cut."""
    size = file.seek(0, os.SEEK_END)
    position = MAGIC_SIZE
    while True:
        file.seek(position)
        opcode, length = _RECORD_HEADER.unpack(file.read(_RECORD_HEADER.size))
        position += _RECORD_HEADER.size + length
        if position > size or not length:
            break
    if opcode != Opcode.CHUNK:
        return
    *_, name_length = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size))
    compression = file.read(name_length)
    file.seek(_RECORDS_LENGTH_BYTES, os.SEEK_CUR)
    data = file.read()
    if compression == b"zstd":
        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
    elif compression == b"lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(data)
    yield from StreamReader(io.BytesIO(_whole_records(data)), skip_magic=True).records


def _whole_records(data: bytes) -> bytes:
    end = 0
    while end + _RECORD_HEADER.size <= len(data):
        _, length = _RECORD_HEADER.unpack_from(data, end)
        if end + _RECORD_HEADER.size + length > len(data):
            break
        end += _RECORD_HEADER.size + length
    return data[:end]


def with_whole_pages(database: Path, copy: Path) -> Path:
    """The database, or a copy without its last, partial page, which SQLite would pad with zeros."""
    with database.open("rb") as file:
        (page_size,) = _PAGE_SIZE.unpack(file.read(_PAGE_SIZE.size))
    size = database.stat().st_size
    surplus = size % (_LARGEST_PAGE if page_size == 1 else page_size)
    if not surplus:
        return database
    shutil.copyfile(database, copy)
    os.truncate(copy, size - surplus)
    return copy


def rows_of_cut_database(database: Path) -> Iterator[tuple[str, str, bytes]]:
    """Each message's topic, type and data, in the order of writing. It raises at the cut."""
    with closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as connection:
        # Without this, SQLite refuses a file that is shorter than its header says.
        connection.execute("PRAGMA writable_schema = ON")
        topics = {id: rest for id, *rest in connection.execute("SELECT id, name, type FROM topics")}
        # Row by row, since a cursor that reads ahead would lose the last good one.
        query = "SELECT id, topic_id, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"
        last_id = 0
        while row := connection.execute(query, [last_id]).fetchone():
            last_id, topic_id, data = row
            name, type = topics[topic_id]
            yield name, type, data
