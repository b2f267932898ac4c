"""Retrieval: which keyframes see what a target pose sees."""

import weakref
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from keepsake_ros import limits
from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.frames import check_origin
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.compute.arrays import ArrayLike, as_floats, as_integers
from keepsake_ros.compute.device import full_precision, query_stream
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import intrinsics_rows, target_rows
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.retrieval.coverage import coverage_of
from keepsake_ros.retrieval.frustum import Frustum
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.joint import joint_ranking
from keepsake_ros.retrieval.memcam import MemCam
from keepsake_ros.retrieval.rule import Query, Ranking, Rule
from keepsake_ros.retrieval.work import check_k, check_render_work, check_work, work_of
from keepsake_ros.retrieval.worldmem import WorldMem
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.own_code import is_import_path, load_class

__all__ = [
    "RULES",
    "check_k",
    "check_render_work",
    "check_work",
    "checked_targets",
    "excluded_from",
    "retrieve",
    "work_of",
]

RULES: dict[str, type[Rule]] = {"frustum": Frustum, "memcam": MemCam, "worldmem": WorldMem}
# A rule that cannot choose jointly is asked for at least this many keyframes for each target.
_LEAST_PICKS_TO_JOIN = 16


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
    """Answers `Memory.retrieve` from one version of the bank."""
    name = settings.rule if rule is None else rule
    rule_class, device, stored = _rule_class(name), bank.device, len(bank.keyframes)
    with full_precision(device), query_stream(device):
        targets, cameras = checked_targets(bank, settings, poses, intrinsics)
        check_work(len(targets), k, stored, name)
        excluded = excluded_from(bank, exclude, origin)
        if not stored:
            return Hits.none(bank, len(targets), k)
        if name not in bank.rules:
            # A cycle would keep evicted images until the garbage collector next ran.
            bank.rules[name] = rule_class(weakref.proxy(bank), settings)
        query = Query(targets, cameras, excluded, min(int(k), stored), bool(joint))
        ranking = _ranking(bank.rules[name], query, stored)
        if ranking.coverage is None:
            ranking = ranking._replace(coverage=coverage_of(bank, settings, query, ranking))
    return Hits.of(bank, ranking, k)


def checked_targets(
    bank: Bank, settings: MemorySettings, poses: ArrayLike, intrinsics: ArrayLike | None
) -> tuple[Floats, Floats]:
    """(N,4,4) poses and (N,6) intrinsics, which are the newest keyframe's unless given."""
    targets = checked_poses(as_floats(poses, "poses"), limits.MAX_TARGETS)
    newest = bank.keyframes[-1].intrinsics if bank.keyframes else None
    if intrinsics is not None:
        given = as_floats(intrinsics, "intrinsics")
        return targets, target_rows(given, len(targets), newest, settings.fov_deg)
    if newest is None:
        return targets, intrinsics_rows(None, len(targets), None, settings.fov_deg)
    return targets, np.full((len(targets), 6), newest, np.float64)


def excluded_from(
    bank: Bank, exclude: Iterable[int] | None, origin: Origin | None
) -> NDArray[np.bool_] | None:
    """(B,) flags for the keyframes that have one of these ids, or another origin."""
    if exclude is None and origin is None:
        return None
    flags = np.isin(bank.ids, as_integers(() if exclude is None else exclude, "exclude"))
    if origin is not None:
        check_origin(origin)
        flags |= (bank.columns.generations > 0) != (origin == "generated")
    return flags


def _rule_class(name: str) -> type[Rule]:
    if isinstance(name, str) and name in RULES:
        return RULES[name]
    if isinstance(name, str) and is_import_path(name):
        own_rule: type[Rule] = load_class(name, Rule)
        return own_rule
    raise InputError(f"rule should be one of {', '.join(RULES)}, or module:Class, not {name!r}")


def _ranking(rule: Rule, query: Query, stored: int) -> Ranking:
    """The rule's answer, with a row for each target."""
    if query.joint and not rule.chooses_jointly:
        each = query._replace(k=min(max(query.k, _LEAST_PICKS_TO_JOIN), stored), joint=False)
        ranking = joint_ranking(_checked_ranking(rule, each, stored), query.k)
    else:
        ranking = _checked_ranking(rule, query, stored)
    if query.joint:
        first = np.zeros(len(query.poses), np.intp)
        rows, scores, found, coverage = ranking
        return Ranking(rows[first], scores[first], found[first], coverage)
    return ranking


def _checked_ranking(rule: Rule, query: Query, stored: int) -> Ranking:
    """A user's rule that breaks its contract gets a clear error, not a wrong answer."""
    ranking, name = rule.rank(query), type(rule).__name__
    if not isinstance(ranking, Ranking):
        raise InputError(f"{name}.rank should return a Ranking, not {type(ranking).__name__}")
    rows, scores = np.asarray(ranking.rows), np.asarray(ranking.scores)
    found = np.asarray(ranking.found, bool)
    height = 1 if query.joint else len(query.poses)
    fits = rows.ndim == 2 and len(rows) == height and 1 <= rows.shape[1] <= query.k
    if not (fits and rows.shape == scores.shape == found.shape):
        raise InputError(
            f"{name}.rank should return arrays of shape {(height, query.k)}, "
            f"not {rows.shape}, {scores.shape} and {found.shape}"
        )
    rows = np.where(found, rows, 0)
    if rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= stored:
        raise InputError(f"{name}.rank should return rows from 0 to {stored - 1}, not ids")
    if query.excluded is not None and (found & query.excluded[rows]).any():
        raise InputError(f"{name}.rank returned a keyframe that query.excluded rules out")
    return Ranking(rows, scores, found, ranking.coverage)
