"""Text tables whose first column is a stamp in seconds."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.text import read_text

_STAMP = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
# ROS keeps seconds in 32 bits.
_LATEST_SECONDS = 2**31


class Row(NamedTuple):
    place: str
    stamp_ns: int
    fields: list[str]


class Table(NamedTuple):
    # The comments and titles above the first row, each split into fields.
    headings: list[list[str]]
    rows: list[Row]


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """Rows in the order of their stamps. Spaces, tabs, commas or semicolons separate fields."""
    headings: list[list[str]] = []
    rows: list[Row] = []
    for place, line in _lines(path):
        fields = [field.strip('"') for field in _SEPARATOR.split(line.lstrip("# "))]
        is_data = not line.startswith("#") and bool(_STAMP.fullmatch(fields[0]))
        if not is_data and not rows and (line.startswith("#") or not line[0].isdigit()):
            headings.append(fields)
        elif not line.startswith("#"):
            if not is_data or len(fields) != len(columns):
                raise InputError(
                    f"{place} should be '{' '.join(columns)}' ({len(columns)} fields, with decimal "
                    f"points), but is {line[:120]!r}"
                )
            rows.append(Row(place, _nanoseconds(fields[0], place), fields[1:]))
    if not rows:
        raise InputError(f"{path} has no rows of '{' '.join(columns)}'")
    return Table(headings, sorted(rows, key=lambda row: row.stamp_ns))


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if content := line.strip().rstrip(",; \t"):
            yield f"{path} line {number}", content


def _nanoseconds(text: str, place: str) -> int:
    # A float would round today's stamps to 200 ns.
    seconds = Decimal(text)
    if abs(seconds) >= _LATEST_SECONDS:
        raise InputError(f"{place}: the stamp {text} is too large to be in seconds")
    return round(seconds * SECOND)
