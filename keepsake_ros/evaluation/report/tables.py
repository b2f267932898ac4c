"""The summary in rows and words, and every run as CSV."""

import csv
import io
from typing import Any

HEADINGS = {
    "revisit_error": "revisit error [95% interval]",
    "excess_revisit_error": "excess",
    "retention_gap": "retention gap",
    "selection_gap": "selection gap",
    "view_mismatch": "mismatch",
    "memory_corruption": "corruption",
    "found_share": "found",
    "stored_items": "items",
    "stored_bytes": "MB",
    "update_ms": "update ms",
    "query_ms": "query ms",
}


def summary_rows(result: dict[str, Any]) -> list[list[str]]:
    """The headings, then one row for each rule, budget and policy, with the best first."""
    rows = sorted(
        result["summary"], key=lambda r: (r["rule"], r["budget"], r["revisit_error"]["mean"])
    )
    return [
        ["rule", "budget", "policy", *HEADINGS.values()],
        *(
            [r["rule"], str(r["budget"]), r["policy"], *(_cell(k, r[k]) for k in HEADINGS)]
            for r in rows
        ),
    ]


def _cell(key: str, value: Any) -> str:
    if value is None:
        return "-"
    if key == "revisit_error":
        return "{mean:.3f} [{low:.3f}, {high:.3f}]".format(**value)
    if isinstance(value, dict):
        return f"{value['mean']:.0%}" if key == "found_share" else f"{value['mean']:.3f}"
    if key == "stored_bytes":
        return f"{value / 1e6:.1f}"
    return f"{value:.0f}" if key == "stored_items" else f"{value:.3f}"


def advice_text(result: dict[str, Any]) -> str:
    offered = max(recording["frames_offered"] for recording in result["recordings"])
    few = f"At most {offered} frames passed the gate: record for longer, or relax the gate."
    if not (advice := result["advice"]):
        if result["policies"] == ["unbounded"]:
            return "No bounded policy was compared."
        return f"No budget tried ever filled, so the policies cannot be compared. {few}"
    text = (
        f"Use {advice['policy']} with a budget of {advice['budget']}. Its revisit error is "
        f"{advice['revisit_error']:.3f}, against {advice['one_view_error']:.3f} "
        "for the best single view."
    )
    if advice["enough"]:
        text += " That is the smallest budget tried that removes three quarters of it."
    elif advice["larger_budgets_never_fill"]:
        text += f" The larger budgets never filled. {few}"
    else:
        text += " No budget tried removes three quarters of that, so try larger ones too."
    if others := advice["not_clearly_worse"]:
        text += f" Not clearly worse: {', '.join(others)}."
    read = sum(recording["frames_read"] for recording in result["recordings"])
    drops = (item for recording in result["recordings"] for item in recording["dropped"].items())
    if faulty := sum(
        count for reason, count in drops if reason not in ("redundant", "rate_limited")
    ):
        text += f" {faulty} of {read} frames could not be used: see the notes."
    return text


def runs_csv(result: dict[str, Any]) -> bytes:
    columns = [key for key in result["runs"][0] if key != "retained"]
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([_as_text(run[key]) for key in columns] for run in result["runs"])
    # The byte-order mark tells spreadsheets the encoding.
    return file.getvalue().encode("utf-8-sig")


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
