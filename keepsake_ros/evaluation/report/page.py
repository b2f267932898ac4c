"""Web pages that need no other file."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from keepsake_ros.evaluation.details import MOST_ON_A_SHEET
from keepsake_ros.evaluation.map_view import MAP_SIZE
from keepsake_ros.evaluation.report.advice import advice_text
from keepsake_ros.evaluation.report.charts import against_budget, svg_points
from keepsake_ros.evaluation.report.tables import rollout_rows, summary_rows
from keepsake_ros.pictures.sheets import evenly

# Pictures of a whole fleet would make a page that no browser opens.
MOST_DETAILED = 8


def sweep_page(result: dict[str, Any], sweeps: dict[str, dict[str, Any]]) -> bytes:
    offline = [list(each["offline_revisit_error"].values()) for each in result["recordings"]]
    errors = _by_policy(result, "revisit_error") | {"offline choice": np.mean(offline, 0).tolist()}
    holes = _by_policy(result, "holes", scale=100)
    detailed = [
        {"name": name, "trials": sweep["trials"], **sweep["details"]}
        for name, sweep in sweeps.items()
        if sweep["details"]
    ]
    return _filled(
        "sweep.html",
        result=result,
        advice=advice_text(result),
        table=summary_rows(result),
        error_chart=against_budget(errors, result["budgets"]),
        holes_chart=against_budget(holes, result["budgets"]) if holes else None,
        detailed=detailed,
        most_on_a_sheet=MOST_ON_A_SHEET,
        map_size=MAP_SIZE,
    )


def rollouts_page(result: dict[str, Any], examples: dict[str, list[dict[str, Any]]]) -> bytes:
    return _filled("rollouts.html", result=result, table=rollout_rows(result), examples=examples)


def _by_policy(result: dict[str, Any], measure: str, scale: float = 1) -> dict[str, list[float]]:
    """A measure that does not depend on the rule, at each budget."""
    lines: dict[str, list[float]] = {}
    for row in result["summary"]:
        if row["rule"] == result["rules"][0] and row[measure]:
            lines.setdefault(row["policy"], []).append(scale * row[measure]["mean"])
    return lines


def _filled(template: str, **values: object) -> bytes:
    environment = Environment(
        loader=PackageLoader("keepsake_ros", "evaluation/report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(evenly=evenly, points=svg_points)
    return environment.get_template(template).render(values).encode(errors="replace")
