"""Results in rows, for the terminal and the page, and as CSV."""

import csv
import io
from typing import Any, NamedTuple


class _Column(NamedTuple):
    heading: str
    # The format of a value.
    form: str
    shows_interval: bool = False
    unit: float = 1


_SWEEP_COLUMNS = {
    "holes": _Column("holes [95% interval]", ".1%", shows_interval=True),
    "context_holes": _Column("context holes", ".1%"),
    "revisit_error": _Column("revisit error [95% interval]", ".3f", shows_interval=True),
    "excess_revisit_error": _Column("excess", ".3f"),
    "retention_gap": _Column("retention gap", ".3f"),
    "selection_gap": _Column("selection gap", ".3f"),
    "view_mismatch": _Column("mismatch", ".3f"),
    "found_share": _Column("found", ".0%"),
    "render_psnr": _Column("render dB", ".1f"),
    "render_share": _Column("rendered", ".0%"),
    "stored_items": _Column("items", ".0f"),
    "stored_bytes": _Column("MB", ".1f", unit=1e6),
    "update_ms": _Column("update ms", ".3f"),
    "query_ms": _Column("query ms", ".3f"),
}
_ROLLOUT_COLUMNS = {
    "revisit_psnr": _Column("revisit PSNR", ".2f", shows_interval=True),
    "revisit_ssim": _Column("revisit SSIM", ".3f", shows_interval=True),
    "revisit_lpips": _Column("revisit LPIPS", ".3f", shows_interval=True),
    "corruption": _Column("corruption", ".3f", shows_interval=True),
}


def summary_rows(result: dict[str, Any]) -> list[list[str]]:
    """The headings, then a row for each rule, budget and policy, with the best policy first."""

    def rank(row: dict[str, Any]) -> tuple[str, int, float]:
        return row["rule"], row["budget"], (row["holes"] or row["revisit_error"])["mean"]

    rows = sorted(result["summary"], key=rank)
    measured = {
        key: column
        for key, column in _SWEEP_COLUMNS.items()
        if any(row[key] is not None for row in rows)
    }
    return _table(rows, ["rule", "budget", "policy"], measured)


def rollout_rows(result: dict[str, Any]) -> list[list[str]]:
    """The headings, a row for each rollout, and their mean if there are several."""
    rows = list(result["rollouts"])
    if len(rows) > 1:
        rows.append(
            {"name": "mean [95% interval]", "frames": "", "revisits": ""} | result["summary"]
        )
    return _table(rows, ["name", "frames", "revisits"], _ROLLOUT_COLUMNS)


def _table(
    rows: list[dict[str, Any]], labels: list[str], columns: dict[str, _Column]
) -> list[list[str]]:
    table = [labels + [column.heading for column in columns.values()]]
    for row in rows:
        cells = [_cell(row[key], column) for key, column in columns.items()]
        table.append([str(row[label]) for label in labels] + cells)
    return table


def _cell(value: float | dict[str, float] | None, column: _Column) -> str:
    if value is None:
        return "-"
    if not isinstance(value, dict):
        return format(value / column.unit, column.form)
    mean, low, high = (_cell(value[key], column) for key in ("mean", "low", "high"))
    return f"{mean} [{low}, {high}]" if column.shows_interval else mean


def as_lines(table: list[list[str]]) -> list[str]:
    """With the columns lined up."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    """Lists are left out."""
    columns = [key for key, value in rows[0].items() if not isinstance(value, list)]
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([_as_text(row[key]) for key in columns] for row in rows)
    # The byte-order mark tells spreadsheets the encoding.
    return file.getvalue().encode("utf-8-sig")


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
