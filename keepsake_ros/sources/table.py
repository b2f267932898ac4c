"""Text tables whose first column is a number."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.text import read_text

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
# ROS keeps seconds in 32 bits.
LATEST_SECONDS = 2**31
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]+[\s;]")


class Row(NamedTuple):
    place: str
    text: str
    fields: list[str]

    def refuse(self, expected: str) -> InputError:
        return InputError(f"{self.place} should be {expected}, but is {self.text[:120]!r}")

    def stamp_ns(self, unit_ns: int = SECOND) -> int:
        # A float would round today's stamps to 200 ns.
        stamp = Decimal(self.fields[0]) * unit_ns
        if abs(stamp) >= LATEST_SECONDS * SECOND:
            unit = "seconds" if unit_ns == SECOND else "nanoseconds"
            raise InputError(
                f"{self.place}: the stamp {self.fields[0]} is too large to be in {unit}"
            )
        return round(stamp)


class Table:
    """Spaces, tabs, commas or semicolons separate fields."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The comments and titles above the first row.
        self.headings: list[str] = []

    def rows(self) -> Iterator[Row]:
        started = False
        for number, line in enumerate(read_text(self.path).splitlines(), start=1):
            text = line.strip().rstrip(",; \t")
            row = Row(f"{self.path} line {number}", text, split(text))
            if NUMBER.fullmatch(row.fields[0]):
                if _DECIMAL_COMMA.search(text) and "." not in row.fields[0] + row.fields[1]:
                    raise row.refuse("written with decimal points")
                started = True
                yield row
            elif not started and not text[:1].isdigit():
                self.headings.append(text.lstrip("# "))
            elif text and not text.startswith("#"):
                raise row.refuse("a row that starts with a number")
        if not started:
            raise InputError(f"{self.path} has no rows of numbers")


def split(text: str) -> list[str]:
    return [field.strip('"') for field in _SEPARATOR.split(text)]
