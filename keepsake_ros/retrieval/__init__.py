"""Retrieval: which keyframes see what a target pose sees."""

from collections.abc import Callable, Iterable
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from keepsake_ros import limits
from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.frames import check_origin
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.compute.arrays import ArrayLike, as_floats, as_integers
from keepsake_ros.compute.device import full_precision, query_stream
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import intrinsics_rows
from keepsake_ros.geometry.poses import checked_poses
from keepsake_ros.retrieval.frustum import Frustum
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.memcam import MemCam
from keepsake_ros.retrieval.rule import Query, Ranking, Rule
from keepsake_ros.retrieval.worldmem import WorldMem
from keepsake_ros.settings.memory import MemorySettings

# Bounds the memory that a long query takes on a large bank.
_PAIRS_AT_ONCE = 1 << 18

RULES: dict[str, Callable[[Bank, MemorySettings], Rule]] = {
    "frustum": Frustum,
    "memcam": MemCam,
    "worldmem": WorldMem,
}


def retrieve(
    bank: Bank,
    settings: MemorySettings,
    poses: ArrayLike,
    k: int,
    rule: str | None,
    intrinsics: ArrayLike | None,
    exclude: Iterable[int] | None,
    origin: Origin | None,
    joint: bool,
) -> Hits:
    rule = settings.rule if rule is None else rule
    if not isinstance(rule, str) or rule not in RULES:
        raise InputError(f"rule should be one of {', '.join(RULES)}, not {rule!r}")
    check_k(k)
    if joint and rule != "worldmem":
        raise InputError(f"only the worldmem rule chooses jointly, not {rule}")
    targets = checked_poses(as_floats(poses, "poses"), limits.MAX_TARGETS)
    cameras = None
    if intrinsics is not None:
        given = as_floats(intrinsics, "intrinsics")
        cameras = intrinsics_rows(given, len(targets), None, settings.fov_deg)
    excluded = excluded_from(bank, exclude, origin)
    if not bank.keyframes:
        return Hits.none(bank, len(targets), k)
    width, device = min(int(k), len(bank.keyframes)), bank.poses.device
    step = len(targets) if joint else max(_PAIRS_AT_ONCE // len(bank.keyframes), 1)
    parts = []
    with full_precision(device), query_stream(device):
        if rule not in bank.rules:
            bank.rules[rule] = RULES[rule](bank, settings)
        for start in range(0, len(targets), step):
            some = None if cameras is None else cameras[start : start + step]
            query = Query(targets[start : start + step], some, excluded, width, joint)
            parts.append(bank.rules[rule].rank(query))
    return Hits.of(bank, Ranking.joined(parts), k)


def check_k(k: int) -> None:
    if isinstance(k, bool) or not isinstance(k, int | Integral) or not 1 <= k <= limits.MAX_K:
        raise InputError(f"k should be an integer from 1 to {limits.MAX_K}, not {k!r}")


def excluded_from(
    bank: Bank, exclude: Iterable[int] | None, origin: Origin | None
) -> NDArray[np.bool_] | None:
    if exclude is None and origin is None:
        return None
    flags = np.isin(bank.ids, as_integers(() if exclude is None else exclude, "exclude"))
    if origin is not None:
        check_origin(origin)
        flags |= np.array([keyframe.origin != origin for keyframe in bank.keyframes], bool)
    return flags
