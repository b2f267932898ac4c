"""A memory in one file: an uncompressed ZIP of a JSON manifest and raw arrays, each with a CRC."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from keepsake_ros import limits
from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.frames import checked_images, unit_features
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.arrays import bytes_of, tensor_of
from keepsake_ros.errors import SnapshotError
from keepsake_ros.files import written_whole
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.settings.memory import MemorySettings

FORMAT = 1
_MANIFEST = "manifest.json"
_MOST_MANIFEST_BYTES = 1 << 28


class Snapshot(NamedTuple):
    settings: MemorySettings
    world_frame: str
    # Without the policy's state, which only the policy can read.
    bank: Bank
    policy_arrays: Mapping[str, torch.Tensor]


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    """It replaces only a whole snapshot of the same map."""
    settings, world_frame, bank, policy_arrays = snapshot
    if path.exists() and path.stat().st_size:
        with _opened(path, ", so it is not overwritten") as (archive, earlier):
            if damaged := archive.testzip():
                raise ValueError(f"the checksum of {damaged} is wrong")
            other, frame = earlier["settings"]["map_id"], earlier["world_frame"]
            if (other, frame) != (settings.map_id, world_frame):
                raise SnapshotError(
                    f"{path} is of the map {other!r} in {frame!r}, so it is not overwritten"
                )
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:

        def put(tensor: torch.Tensor | None) -> dict[str, Any] | None:
            if tensor is None:
                return None
            name = f"arrays/{len(archive.filelist)}"
            archive.writestr(zipfile.ZipInfo(name), bytes_of(tensor).data)
            return {
                "file": name,
                "dtype": str(tensor.dtype).removeprefix("torch."),
                "shape": tensor.shape,
            }

        keyframes = [
            {
                "id": keyframe.id,
                "stamp_ns": keyframe.stamp_ns,
                "generation": keyframe.generation,
                "pose": keyframe.pose.tolist(),
                "mount": None if keyframe.mount is None else keyframe.mount.tolist(),
                "intrinsics": keyframe.intrinsics,
                "trust": trust,
                "pinned": keyframe.id in bank.pinned,
                "image": put(keyframe.image),
                "tensors": {name: put(tensor) for name, tensor in keyframe.tensors.items()},
            }
            for keyframe, trust in zip(
                bank.keyframes, np.broadcast_to(bank.trust, len(bank.ids)).tolist(), strict=True
            )
        ]
        manifest = {
            "format": FORMAT,
            "settings": settings.values(MemorySettings.fields.keys() - {"device"}),
            "world_frame": world_frame,
            "encoder": bank.encoder,
            "version": bank.version,
            "next_id": bank.next_id,
            "clock_since": bank.clock_since,
            "keyframes": keyframes,
            "features": put(bank.features),
            "policy_state": {name: put(array) for name, array in policy_arrays.items()},
        }
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))


def read_snapshot(path: Path) -> Snapshot:
    """On the CPU. Nothing is allocated beyond the file's own size."""
    with _opened(path) as (archive, manifest):
        unread = set(archive.namelist())

        def get(entry: dict[str, Any]) -> torch.Tensor:
            unread.remove(entry["file"])
            data = bytearray(archive.read(entry["file"]))
            return tensor_of(entry["file"], entry["dtype"], entry["shape"], data)

        entries, keyframes = manifest["keyframes"], []
        for entry in entries:
            id, generation = (_whole(entry[name], 0) for name in ("id", "generation"))
            image = entry["image"] and checked_images([get(entry["image"])])[0]
            camera = Intrinsics.from_row(np.array(entry["intrinsics"], np.float64))
            tensors = {name: get(each) for name, each in entry["tensors"].items()}
            mount = entry["mount"] and _pose(entry["mount"])
            stamp_ns, pose = _whole(entry["stamp_ns"], -(2**63)), _pose(entry["pose"])
            _require(
                min(camera.fx, camera.fy, camera.width, camera.height) > 0
                and max(map(abs, camera)) < 1e15
                and not np.isnan(camera).any()
                and (image is None or torch.is_tensor(image)),
                "a keyframe",
            )
            keyframes.append(
                Keyframe(id, stamp_ns, generation, pose, camera, image, tensors, mount)
            )
        features = None if manifest["features"] is None else get(manifest["features"])
        if features is not None:
            unit_features(features, len(keyframes), features.device)
        bank = Bank(
            version=_whole(manifest["version"], 0),
            next_id=_whole(manifest["next_id"], 0),
            clock_since=_whole(manifest["clock_since"], 0),
            keyframes=tuple(keyframes),
            poses=torch.from_numpy(np.reshape([each.pose for each in keyframes], (-1, 4, 4))),
            features=None if features is None else features.float(),
            trust=np.array([entry["trust"] for entry in entries], np.float64),
            pinned=frozenset(entry["id"] for entry in entries if entry["pinned"]),
            encoder=manifest["encoder"] and str(manifest["encoder"]),
        )
        _require(bool((np.diff([*bank.ids, bank.next_id]) > 0).all()), "the order of its ids")
        _require(
            np.shape(bank.trust) == bank.ids.shape and bool(np.all(np.greater(bank.trust, 0))),
            "a trust",
        )
        arrays = {name: get(entry) for name, entry in manifest["policy_state"].items()}
        _check_views(arrays, bank)
        return Snapshot(
            MemorySettings.parse(manifest["settings"]), str(manifest["world_frame"]), bank, arrays
        )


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


@contextmanager
def _opened(path: Path, consequence: str = "") -> Iterator[tuple[zipfile.ZipFile, Any]]:
    if not path.is_file():
        raise SnapshotError(f"{path} is not a file")
    with path.open("rb") as file, refusing(path, consequence), zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
        stored = all(part.compress_type == zipfile.ZIP_STORED for part in parts)
        fits = sum(max(part.file_size, part.compress_size) for part in parts) <= path.stat().st_size
        _require(
            stored and fits and archive.getinfo(_MANIFEST).file_size <= _MOST_MANIFEST_BYTES,
            "its index",
        )
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] != FORMAT:
            raise SnapshotError(
                f"{path} has format {manifest['format']!r}, not {FORMAT}{consequence}"
            )
        yield archive, manifest


def _check_views(arrays: Mapping[str, torch.Tensor], bank: Bank) -> None:
    _require(all(bool(array.isfinite().all()) for array in arrays.values()), "the policy's state")
    if arrays:
        count = len(arrays["views.poses"])
        _pose_rows(arrays["views.poses"].numpy())
        features = arrays.get("views.features")
        wanted = None if bank.features is None else (torch.float32, (count, bank.features.shape[1]))
        _require(
            wanted == (None if features is None else (features.dtype, features.shape)),
            "its summary",
        )
        others = (a for name, a in arrays.items() if name in ("views.stamps", "views.weights"))
        _require(all(array.shape == (count,) for array in others), "its summary")


def _pose_rows(poses: Floats) -> None:
    _require(poses.dtype == np.float64 and poses.ndim == 3, "a pose")
    if len(poses):
        checked_poses(poses.copy(), limits.MAX_FRAMES_PER_UPDATE * 4)


def _pose(values: object) -> Floats:
    pose = np.array(values, np.float64)
    _pose_rows(pose[None])
    pose.flags.writeable = False
    return pose


def _whole(value: object, least: int) -> int:
    if type(value) is not int or not least <= value < 2**63:
        raise ValueError(f"{value!r} is not a usable integer")
    return value


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is malformed")
