"""Keys that change with whatever a cached result depends on."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import keepsake_ros
from keepsake_ros.files import written_whole

ALL_CODE = "**/*.py"
_PACKAGE = Path(keepsake_ros.__file__).parent
_KEY_LENGTH = 32


def key_of(*parts: object) -> str:
    """A name for a file, from the parts' `repr`."""
    text = repr(parts).encode(errors="backslashreplace")
    return hashlib.sha256(text).hexdigest()[:_KEY_LENGTH]


def files_key(paths: Iterable[Path]) -> str:
    """By size and times, since hashing a large bag takes as long as reading it."""
    return key_of(*((str(path.resolve()), _state_of(path)) for path in paths))


def _state_of(path: Path) -> tuple[int, int, int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def code_key(*patterns: str) -> str:
    """From this package's files, so that an upgrade or an edit is never answered from the cache."""
    return key_of(*(file.read_bytes() for pattern in patterns for file in code_files(pattern)))


def code_files(pattern: str) -> list[Path]:
    """Raises FileNotFoundError if none match, as after a move: the key would then never change."""
    files = sorted(_PACKAGE.glob(pattern))
    if not files:
        raise FileNotFoundError(f"no file in {_PACKAGE} matches {pattern}")
    return files


def cached_json(path: Path, compute: Callable[[], object]) -> Any:
    """What the file holds. If it is missing or damaged, it is computed and written first."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        text = json.dumps(compute())
    with written_whole(path) as file:
        file.write(text.encode())
    return json.loads(text)
