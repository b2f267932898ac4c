"""Keys that change with whatever a cached result depends on."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import keepsake_ros
from keepsake_ros.files import written_whole


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def files_key(paths: Iterable[Path]) -> str:
    """By size and times, since hashing a large bag takes as long as reading it."""

    def state(path: Path) -> object:
        status = path.stat() if path.exists() else None
        return str(path.resolve()), status and (
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
        )

    return key_of(*map(state, paths))


@functools.cache
def code_key(*patterns: str) -> str:
    """So that an upgrade, or an edit to a policy, is never answered from the cache."""
    package = Path(keepsake_ros.__file__).parent
    return key_of(
        *(file.read_bytes() for pattern in patterns for file in sorted(package.glob(pattern)))
    )


def cached_json(path: Path, compute: Callable[[], object]) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        text = json.dumps(compute())
    with written_whole(path) as file:
        file.write(text.encode())
    return json.loads(text)
