"""Where files go, and how they get there whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# Leaves room for a suffix within the 255 bytes that a file's name may have.
_MOST_NAME_CHARACTERS = 200


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keepsake_ros")


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """The path gets the file only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:_MOST_NAME_CHARACTERS]}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        # Without this, a power cut can undo the renaming.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    finally:
        partial.unlink(missing_ok=True)
