"""A fixed-budget visual memory for a robot's world model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keepsake_ros.change import Change
    from keepsake_ros.errors import (
        EncoderError,
        InputError,
        KeepsakeError,
        MemoryFullError,
        NotStoredError,
        SnapshotError,
    )
    from keepsake_ros.intrinsics import Intrinsics
    from keepsake_ros.keyframe import Keyframe
    from keepsake_ros.memory import Memory
    from keepsake_ros.retrieval.hits import Hits
    from keepsake_ros.settings import Settings

__all__ = [
    "Change",
    "EncoderError",
    "Hits",
    "InputError",
    "Intrinsics",
    "KeepsakeError",
    "Keyframe",
    "Memory",
    "MemoryFullError",
    "NotStoredError",
    "Settings",
    "SnapshotError",
]

# Names load on first use, so that `import keepsake_ros.msg` and `--help` do not pay for torch.
_HOMES = ("errors", "settings", "intrinsics", "keyframe", "retrieval.hits", "memory")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
