"""Text tables whose first column is a number."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.text import read_text

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
# ROS keeps seconds in 32 bits.
LATEST_SECONDS = 2**31
STAMP_UNITS = {"seconds": SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
# How programs print a value that they lost.
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
# A line above the first row is a damaged row, and no title, if it has this many numbers.
_NUMBERS_IN_A_ROW = 7
# It only looks like a comment.
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_LONGEST_QUOTE = 120
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]+[\s;]")


class Row(NamedTuple):
    place: str
    text: str
    fields: list[str]

    def refuse(self, expected: str) -> InputError:
        return InputError(
            f"{self.place} should be {expected}, but is {self.text[:_LONGEST_QUOTE]!r}"
        )

    def numbers(self, columns: Iterable[int] | None = None) -> list[float]:
        """Those in the given columns, or in all."""
        fields = self.fields if columns is None else [self.fields[column] for column in columns]
        try:
            return [float(field) for field in fields]
        except ValueError as error:
            raise InputError(f"{self.place}: {error}") from None

    def has_lost_stamp(self, column: int) -> bool:
        return bool(_NOT_FINITE.fullmatch(self.fields[column]))

    def stamp_ns(self, unit_ns: int = SECOND, column: int = 0) -> int:
        text = self.fields[column]
        if not NUMBER.fullmatch(text):
            raise self.refuse("a row whose stamp is a number")
        # A float would round today's stamps to 200 ns.
        stamp = Decimal(text) * unit_ns
        if abs(stamp) >= LATEST_SECONDS * SECOND:
            (unit,) = (name for name, size in STAMP_UNITS.items() if size == unit_ns)
            raise InputError(f"{self.place}: the stamp {text} is too large to be in {unit}")
        return round(stamp)


class Table:
    """Spaces, tabs, commas or semicolons separate fields."""

    def __init__(self, path: Path, most_fields: int = 1 << 16) -> None:
        """The last of `most_fields` takes the rest of its line."""
        self.path = path
        self._most_splits = most_fields - 1
        # The comments and titles above the first row.
        self.headings: list[str] = []

    def rows(self) -> Iterator[Row]:
        started = False
        for number, line in enumerate(read_text(self.path).splitlines(), start=1):
            text = line.replace('"', "").strip().rstrip(",; \t")
            fields = _SEPARATOR.split(text, self._most_splits)
            row = Row(f"{self.path} line {number}", text, fields)
            if NUMBER.fullmatch(row.fields[0]) or _NOT_FINITE.fullmatch(row.fields[0]):
                if _DECIMAL_COMMA.search(text) and "." not in row.fields[0] + row.fields[1]:
                    raise row.refuse("written with decimal points")
                started = True
                yield row
            elif _SPREADSHEET_ERROR.match(text):
                raise row.refuse("a row that starts with a number")
            elif not started and _is_heading(row):
                self.headings.append(text.lstrip("# "))
            elif text and not text.startswith("#"):
                raise row.refuse("a row that starts with a number")
        if not started:
            raise InputError(f"{self.path} has no rows of numbers")


def _is_heading(row: Row) -> bool:
    numbers = [field for field in row.fields if NUMBER.fullmatch(field)]
    is_damaged_row = row.text[:1].isdigit() or len(numbers) >= _NUMBERS_IN_A_ROW
    return row.text.startswith("#") or not is_damaged_row
