"""Finds a trajectory's columns by the names in its header."""

import re
from collections import defaultdict
from typing import NamedTuple

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.sources.table import Table

_BRACKETED = r"\[.*?\]|\(.*?\)"
_STAMP_NAME = re.compile(r"stamp|time|^(t|ts|secs?|seconds)$|^t_")
_POSITION_PREFIX = re.compile(r"^[tp]?[_ .]?$|^p[_ ]|pos|trans")
_UNITS_NS = {"s": SECOND, "sec": SECOND, "ms": 10**6, "us": 10**3, "µs": 10**3, "ns": 1}
# q0 is the scalar part.
_NUMBERED_AXES = {"0": "w", "1": "x", "2": "y", "3": "z"}
_ADVICE = "name its columns timestamp, tx, ty, tz, qx, qy, qz and qw, in any order"


class Columns(NamedTuple):
    """Indices into a row of `width` fields."""

    width: int
    stamp: int
    # The position, then the quaternion as x, y, z, w.
    placement: tuple[int, ...]
    # None if the header does not say.
    unit_ns: int | None = None


def named_columns(table: Table, width: int) -> Columns | None:
    """None if no header names a pose. Raises InputError if one does, and leaves a doubt."""
    for heading in reversed(table.headings):
        # A remark may stand before the names, as in "format: timestamp tx ...".
        labels = _labels(heading.lower().rpartition(": ")[2])
        names = [re.sub(_BRACKETED, "", label).strip(' "#%') for label in labels]
        if not any(re.fullmatch(r"q.*[w0-4]|q[xyz]|.*[_ .]w|w|yaw", name) for name in names):
            continue
        # Words of a remark may stand on either side of the names.
        for start in range(max(len(names) - width, 0) + 1):
            span = slice(start, start + width)
            if columns := _columns(labels[span], names[span]):
                return columns
        # A remark of another length merely uses such a word.
        if abs(len(names) - width) <= 1:
            raise InputError(
                f"{table.path} has the header {heading[:120]!r}, which does not name one stamp, "
                f"position and quaternion in rows of {width} fields: {_ADVICE}"
            )
    return None


def _labels(heading: str) -> list[str]:
    if re.search(r"[,;\t]", heading):
        return re.split(r"\s*[,;]\s*|\t+", heading)
    return re.findall(rf"[^\s\[(]+(?:\s*(?:{_BRACKETED}))?", heading)


def _columns(labels: list[str], names: list[str]) -> Columns | None:
    # For each prefix, such as q or position., the column of each axis.
    vectors: dict[str, dict[str, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        prefix, axis = name[:-1], name[-1:]
        if prefix.startswith("q"):
            axis = _NUMBERED_AXES.get(axis, axis)
        if axis in ("x", "y", "z", "w") and axis in vectors[prefix]:
            return None
        vectors[prefix][axis] = index
    quaternions = [axes for axes in vectors.values() if axes.keys() >= set("xyzw")]
    positions = [
        axes
        for prefix, axes in vectors.items()
        if axes.keys() >= set("xyz") and "w" not in axes and _POSITION_PREFIX.search(prefix)
    ]
    stamps = [index for index, name in enumerate(names) if _STAMP_NAME.search(name)]
    # A table from a bag has both the time of recording and the message's stamp.
    stamps = [index for index in stamps if "stamp" in names[index]] or stamps
    if not len(quaternions) == len(positions) == len(stamps) == 1:
        return None
    placement = [positions[0][axis] for axis in "xyz"] + [quaternions[0][axis] for axis in "xyzw"]
    last_word = re.findall(r"[a-zµ]+", labels[stamps[0]])[-1]
    return Columns(len(names), stamps[0], tuple(placement), _UNITS_NS.get(last_word))
