"""A fixed-budget visual memory for a robot's world model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keepsake_ros.bank.change import Change
    from keepsake_ros.bank.keyframe import Keyframe
    from keepsake_ros.errors import (
        EncoderError,
        InputError,
        KeepsakeError,
        MemoryFullError,
        NotStoredError,
        SnapshotError,
    )
    from keepsake_ros.geometry.intrinsics import Intrinsics
    from keepsake_ros.memory.conventions import Conventions
    from keepsake_ros.memory.memory import Memory
    from keepsake_ros.policies.pool import Policy, Pool, Selection
    from keepsake_ros.retrieval.hits import Hits
    from keepsake_ros.retrieval.rendering import Rendered
    from keepsake_ros.retrieval.rule import Query, Ranking, Rule
    from keepsake_ros.settings.combined import Settings

__all__ = [
    "Change",
    "Conventions",
    "EncoderError",
    "Hits",
    "InputError",
    "Intrinsics",
    "KeepsakeError",
    "Keyframe",
    "Memory",
    "MemoryFullError",
    "NotStoredError",
    "Policy",
    "Pool",
    "Query",
    "Ranking",
    "Rendered",
    "Rule",
    "Selection",
    "Settings",
    "SnapshotError",
]

# Names load on first use, so that `import keepsake_ros.msg` and `--help` do not pay for torch.
# These modules are searched in order, the lightest first.
_HOMES = (
    "errors",
    "settings.combined",
    "geometry.intrinsics",
    "bank.keyframe",
    "bank.change",
    "retrieval.rule",
    "retrieval.hits",
    "retrieval.rendering",
    "policies.pool",
    "memory.conventions",
    "memory.memory",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
