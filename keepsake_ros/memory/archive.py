"""A snapshot's file: an uncompressed ZIP of a JSON manifest and raw arrays, each with a CRC."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import torch

from keepsake_ros.compute.arrays import bytes_of, tensor_of
from keepsake_ros.errors import SnapshotError
from keepsake_ros.files import written_whole
from keepsake_ros.memory.formats import FORMAT, migrated

# An object of the manifest.
Entry: TypeAlias = dict[str, Any]

_MANIFEST = "manifest.json"
_MOST_MANIFEST_BYTES = 1 << 28


class ArchiveWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def put(self, tensor: torch.Tensor | None) -> Entry | None:
        """Writes an array, and gives the entry by which the manifest refers to it."""
        if tensor is None:
            return None
        name = f"arrays/{len(self._archive.filelist)}"
        self._archive.writestr(zipfile.ZipInfo(name), bytes_of(tensor).data)
        dtype = str(tensor.dtype).removeprefix("torch.")
        return {"file": name, "dtype": dtype, "shape": tensor.shape}

    def put_manifest(self, manifest: Entry) -> None:
        text = json.dumps({"format": FORMAT, **manifest})
        self._archive.writestr(zipfile.ZipInfo(_MANIFEST), text)


class ArchiveReader:
    """Nothing is compressed and each array is read once, so no more is allocated than the file."""

    def __init__(self, archive: zipfile.ZipFile, manifest: Entry) -> None:
        self._archive = archive
        self._unread = set(archive.namelist())
        # In the current form, though its "format" is still the file's.
        self.manifest = manifest

    def get(self, entry: Entry) -> torch.Tensor:
        name = entry["file"]
        self._unread.remove(name)
        return tensor_of(name, entry["dtype"], entry["shape"], bytearray(self._archive.read(name)))

    def check_every_part(self) -> None:
        if damaged := self._archive.testzip():
            raise ValueError(f"the checksum of {damaged} is wrong")


@contextmanager
def writing(path: Path) -> Iterator[ArchiveWriter]:
    """The path gets the file only once it is complete."""
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        yield ArchiveWriter(archive)


@contextmanager
def reading(path: Path, consequence: str = "") -> Iterator[ArchiveReader]:
    """Any error inside the block becomes a SnapshotError, which ends with the consequence."""
    if not path.is_file():
        raise SnapshotError(f"{path} is not a file")
    with path.open("rb") as file, refusing(path, consequence), zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
        claimed = sum(max(part.file_size, part.compress_size) for part in parts)
        if (
            any(part.compress_type != zipfile.ZIP_STORED for part in parts)
            or claimed > path.stat().st_size
            or archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES
        ):
            raise ValueError("its index is malformed")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] not in range(1, FORMAT + 1):
            raise SnapshotError(
                f"{path} has format {manifest['format']!r}, and this version of keepsake_ros reads "
                f"formats 1 to {FORMAT}{consequence}"
            )
        yield ArchiveReader(archive, migrated(manifest))


@contextmanager
def refusing(path: Path, consequence: str = "") -> Iterator[None]:
    """Whatever goes wrong in making sense of a file is the file's fault."""
    try:
        yield
    except (SnapshotError, MemoryError, torch.cuda.OutOfMemoryError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SnapshotError(f"{path} is damaged or no snapshot ({cause}){consequence}") from error
