"""Tables with a stamp, a position and a quaternion in each row."""

from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.intake.messages import SECOND
from keepsake_ros.sources.dataset import Trajectory
from keepsake_ros.sources.formats.columns import Columns, named_columns
from keepsake_ros.sources.formats.matrices import LOST
from keepsake_ros.sources.recording import PoseFile
from keepsake_ros.sources.table import LATEST_SECONDS, STAMP_UNITS, Row, Table

SCALAR_LAST = Columns(width=8, stamp=0, placement=(1, 2, 3, 4, 5, 6, 7))
SCALAR_FIRST = Columns(width=8, stamp=0, placement=(1, 2, 3, 5, 6, 7, 4))
_YEAR_2001 = 10**9 * SECOND


def first_row(path: Path) -> Row:
    return next(Table(path).rows())


def header_of(path: Path) -> Columns | None:
    table = Table(path)
    return named_columns(table, len(next(table.rows()).fields))


def is_in_seconds(row: Row) -> bool:
    """Whether the first field can be a stamp in seconds."""
    return row.has_lost_stamp(0) or abs(float(row.fields[0])) < LATEST_SECONDS


def read_poses(
    path: Path, columns: Columns, expected: str, rows: Iterable[Row] | None = None
) -> Trajectory:
    """`expected` describes a row, for the message that a bad one gets."""
    stamps, placements = array("q"), array("d")
    lost = []
    unit_ns = None
    for number, row in enumerate(rows or Table(path).rows()):
        if len(row.fields) != columns.width:
            raise row.refuse(expected)
        if row.has_lost_stamp(columns.stamp):
            lost.append(number)
            placements.extend(LOST)
            continue
        unit_ns = unit_ns or unit_of(row, columns)
        stamps.append(row.stamp_ns(unit_ns, columns.stamp))
        placements.extend(row.numbers(columns.placement))
    if not stamps:
        raise row.refuse("a row whose stamp is a number")
    filled = _with_lost_rows(np.array(stamps), lost)
    order = np.argsort(filled, kind="stable")
    *vector, scalar = columns.placement[3:]
    written = PoseFile(quaternion_order="wxyz" if scalar < min(vector) else "xyzw")
    notes = (f"{len(lost)} rows of {path} have no stamp, and count as lost poses",) if lost else ()
    ordered = np.array(placements).reshape(len(filled), -1)[order]
    return Trajectory(filled[order], ordered, [path], written, notes=notes)


def _with_lost_rows(stamps: NDArray[np.int64], lost: list[int]) -> NDArray[np.int64]:
    """A row without a stamp keeps its place, since frames may be paired with rows by number."""
    if not lost:
        return stamps
    count = len(stamps) + len(lost)
    known = np.delete(np.arange(count), lost)
    elapsed = stamps - stamps[0]
    step = elapsed[-1] / (known[-1] - known[0]) if len(stamps) > 1 else SECOND
    beyond_the_ends = lost - np.clip(lost, known[0], known[-1])
    guesses = np.interp(lost, known, elapsed) + step * beyond_the_ends
    filled = np.empty(count, np.int64)
    filled[known] = stamps
    filled[lost] = stamps[0] + np.rint(guesses).astype(np.int64)
    return filled


def unit_of(row: Row, columns: Columns) -> int:
    """The header's unit, or else the one in which the stamp is a date, or else seconds."""
    if columns.unit_ns:
        return columns.unit_ns
    (stamp,) = row.numbers([columns.stamp])
    for unit_ns in STAMP_UNITS.values():
        if _YEAR_2001 <= stamp * unit_ns < LATEST_SECONDS * SECOND:
            return unit_ns
    # EuRoC's columns are in nanoseconds, which a simulator counts from zero.
    return 1 if columns.placement == SCALAR_FIRST.placement and stamp >= LATEST_SECONDS else SECOND
