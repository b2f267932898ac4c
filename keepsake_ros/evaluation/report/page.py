"""One self-contained web page."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from keepsake_ros.evaluation.report.charts import Map, error_against_budget
from keepsake_ros.evaluation.report.tables import advice_text, summary_rows
from keepsake_ros.evaluation.sweep import MOST_ON_A_SHEET
from keepsake_ros.pictures.sheets import evenly

# Pictures of a whole fleet would make a page that no browser opens.
MOST_DETAILED = 8


def render(result: dict[str, Any], sweeps: dict[str, dict[str, Any]]) -> bytes:
    loader = PackageLoader("keepsake_ros", "evaluation/report")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(evenly=evenly, most_on_a_sheet=MOST_ON_A_SHEET)
    detailed = [
        {"name": name, "trials": sweep["trials"], "map": Map(details["poses"]), **details}
        for name, sweep in sweeps.items()
        if (details := sweep["details"])
    ]
    page = environment.get_template("page.html").render(
        result=result,
        advice=advice_text(result),
        table=summary_rows(result),
        chart=error_against_budget(_errors(result), result["budgets"]),
        detailed=detailed,
    )
    return page.encode(errors="replace")


def _errors(result: dict[str, Any]) -> dict[str, list[float]]:
    errors: dict[str, list[float]] = {}
    for row in result["summary"]:
        if row["rule"] == result["rules"][0]:
            errors.setdefault(row["policy"], []).append(row["revisit_error"]["mean"])
    offline = [
        list(recording["offline_revisit_error"].values()) for recording in result["recordings"]
    ]
    return errors | {"offline choice": np.mean(offline, axis=0).tolist()}
