"""How commands show and export a retained set."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keepsake_ros.errors import InputError

if TYPE_CHECKING:
    from keepsake_ros.bank.keyframe import Keyframe


def check_export(out: Path | None) -> None:
    if out and (folder := out / "keyframes").exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty: remove it, or choose another --out")


def export_images(keyframes: Iterable["Keyframe"], out: Path | None) -> None:
    if out:
        from PIL import Image

        (out / "keyframes").mkdir(parents=True, exist_ok=True)
        for keyframe in keyframes:
            if keyframe.image is not None:
                image = Image.fromarray(keyframe.image.numpy(force=True))
                image.save(out / "keyframes" / f"{keyframe.id}.png", compress_level=1)


def keyframe_json(keyframe: "Keyframe") -> dict[str, Any]:
    from keepsake_ros.rotations import quaternion_of

    return {
        "id": keyframe.id,
        "stamp_ns": keyframe.stamp_ns,
        "position": keyframe.pose[:3, 3].tolist(),
        "orientation": quaternion_of(keyframe.pose),
    }


def keyframe_lines(retained: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield f"{'id':>6} {'stamp (s)':>17}  position (m)"
    for keyframe in retained:
        position = " ".join(f"{value:8.3f}" for value in keyframe["position"])
        yield f"{keyframe['id']:6} {keyframe['stamp_ns'] / 1e9:17.3f} {position}"
