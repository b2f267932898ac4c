"""Format 1: an uncompressed ZIP of a JSON manifest and raw arrays, migrated as it is read.

Every format stays readable, and test/data has a sample of each.
"""

import json
import zipfile

import torch

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.frames import checked_images
from keepsake_ros.bank.grids import colour_grids_of, depth_grids_of
from keepsake_ros.compute.arrays import tensor_of
from keepsake_ros.memory.parts import MANIFEST, Entry, Part

_MANIFEST_FILE = "manifest.json"
_MOST_MANIFEST_BYTES = 1 << 28
_POLICY_PART = "policy/whole"
_NO_BLOCK_OR_DOUBT = {"earlier_frames": (), "doubted": False}


class ZipArchive:
    """Nothing is compressed and each array is read once, so no more is allocated than the file."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        files = archive.infolist()
        claimed = sum(max(file.file_size, file.compress_size) for file in files)
        if (
            any(file.compress_type != zipfile.ZIP_STORED for file in files)
            or claimed > size
            or archive.getinfo(_MANIFEST_FILE).file_size > _MOST_MANIFEST_BYTES
        ):
            raise ValueError("its index is malformed")
        self._archive = archive
        self._unread = set(archive.namelist())
        self._manifest = json.loads(archive.read(_MANIFEST_FILE))
        self.size = size
        self.format = self._manifest["format"]
        if self.format != 1:
            raise ValueError(f"a ZIP should have format 1, not {self.format!r}")
        entries = self._manifest["keyframes"]
        self._rows = {str(entry["id"]): row for row, entry in enumerate(entries)}
        if len(self._rows) < len(entries):
            raise ValueError("two keyframes have one id")
        features = self._manifest["features"]
        self._features = None if features is None else self._array(features).float()

    def names(self, prefix: str) -> list[str]:
        names = [f"keyframe/{id}" for id in self._rows]
        if self._manifest["policy_state"]:
            names.append(_POLICY_PART)
        return sorted(name for name in names if name.startswith(prefix))

    def part(self, name: str) -> Part:
        manifest = self._manifest
        if name == MANIFEST:
            return Part(manifest | {"conventions": {}, "clock": self._clock(), "erasures": 0})
        if name == _POLICY_PART:
            arrays = {key: self._array(each) for key, each in manifest["policy_state"].items()}
            return Part({"rows": {}}, arrays)
        kind, id, *_ = name.split("/")
        if kind == "keyframe":
            return Part(manifest["keyframes"][self._rows[id]] | _NO_BLOCK_OR_DOUBT)
        return self._frame(self._rows[id])

    def check_every_part(self) -> None:
        if damaged := self._archive.testzip():
            raise ValueError(f"the checksum of {damaged} is wrong")

    def _clock(self) -> Entry:
        since = self._manifest["clock_since"]
        stamps = [
            entry["stamp_ns"]
            for entry in self._manifest["keyframes"]
            if entry["id"] >= since and not entry["generation"]
        ]
        return {"since": since, "latest_ns": max(stamps, default=0)}

    def _frame(self, row: int) -> Part:
        """It had no grids, so they are made now."""
        entry = self._manifest["keyframes"][row]
        arrays = {f"tensors.{name}": self._array(each) for name, each in entry["tensors"].items()}
        if entry["image"] is not None:
            (arrays["image"],) = checked_images([self._array(entry["image"])])
        if self._features is not None:
            arrays["features"] = self._features[row]
        (depth_grid,) = depth_grids_of([arrays.get(f"tensors.{DEPTH}")])
        (colour_grid,) = colour_grids_of([arrays.get("image")])
        for name, grid in (("depth_grid", depth_grid), ("colour_grid", colour_grid)):
            if grid is not None:
                arrays[name] = torch.from_numpy(grid)
        return Part({"packed": {}}, arrays)

    def _array(self, entry: Entry) -> torch.Tensor:
        name = entry["file"]
        self._unread.remove(name)
        return tensor_of(name, entry["dtype"], entry["shape"], bytearray(self._archive.read(name)))
