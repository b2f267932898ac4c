"""Opens a snapshot's file, whatever its format."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from keepsake_ros.errors import SnapshotError
from keepsake_ros.memory import database
from keepsake_ros.memory.format_1 import ZipArchive
from keepsake_ros.memory.parts import FORMAT, Archive


@contextmanager
def reading(path: Path, consequence: str = "") -> Iterator[Archive]:
    """Any error inside the block becomes a SnapshotError, which ends with the consequence."""
    if not path.is_file():
        raise SnapshotError(f"{path} is not a file")
    # Only SQLite may open a database: closing it elsewhere would drop this process's locks on it.
    with refusing(path, consequence), database.opened(path) as archive:
        if archive is None:
            with zipfile.ZipFile(path) as file:
                yield ZipArchive(file, path.stat().st_size)
            return
        if archive.format > FORMAT:
            raise SnapshotError(
                f"{path} has format {archive.format}, and this version of keepsake_ros reads "
                f"formats 1 to {FORMAT}{consequence}"
            )
        archive.read_index()
        yield archive


@contextmanager
def refusing(path: Path, consequence: str = "") -> Iterator[None]:
    """Whatever goes wrong in making sense of a file is the file's fault."""
    try:
        yield
    except (SnapshotError, MemoryError, torch.cuda.OutOfMemoryError):
        raise
    except Exception as error:
        # These name the file: it is locked or protected, or the disk has failed.
        if isinstance(error, OSError) and error.filename:
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SnapshotError(f"{path} is damaged or no snapshot ({cause}){consequence}") from error
