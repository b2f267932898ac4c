"""From each recording's trials to rows, intervals and advice."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.geometry.poses import Floats

QUALITY = (
    "revisit_error",
    "excess_revisit_error",
    "retention_gap",
    "selection_gap",
    "view_mismatch",
    "memory_corruption",
    "found_share",
)
VALUES = ("revisit_error_p95", "stored_items", "stored_bytes", "update_ms", "query_ms")
# A budget is enough when it leaves this share of the error of remembering the best single view.
ENOUGH = 0.25
_RESAMPLES = 10_000


class Cell(NamedTuple):
    policy: str
    budget: int
    rule: str


def summarise(plan: Plan, sweeps: dict[str, dict[str, Any]]) -> dict[str, Any]:
    runs = []
    series: dict[tuple[Cell, str], list[list[float]]] = {}
    for name, sweep in sweeps.items():
        for cell, segments, values in _cells(sweep):
            means = {
                key: float(np.mean(segments[key])) if key in segments else None for key in QUALITY
            }
            runs.append({"recording": name, **cell._asdict(), **means, **values})
            for key, parts in segments.items():
                series.setdefault((cell, key), []).append(parts)

    # One recording gives nothing to resample but its own stretches.
    by_recording = len(sweeps) > 1
    units = {
        key: np.array([np.mean(parts) for parts in each] if by_recording else each[0])
        for key, each in series.items()
    }
    reference = "keepsake" if "keepsake" in plan.policies else plan.policies[0]
    summary = []
    for cell in itertools.starmap(Cell, itertools.product(plan.policies, plan.budgets, plan.rules)):
        row: dict[str, Any] = cell._asdict() | dict.fromkeys(QUALITY)
        for key in (key for key in QUALITY if (cell, key) in units):
            difference = units[cell, key] - units[cell._replace(policy=reference), key]
            row[key] = bootstrap(units[cell, key]) | {"minus_reference": bootstrap(difference)}
        own = [run for run in runs if Cell(run["policy"], run["budget"], run["rule"]) == cell]
        for key in VALUES:
            known = [run[key] for run in own if run[key] is not None]
            row[key] = float(np.mean(known)) if known else None
        summary.append(row)

    one_view = float(np.mean([np.mean(sweep["one_view"]) for sweep in sweeps.values()]))
    return {
        "recordings": [_about(name, sweep) for name, sweep in sweeps.items()],
        "runs": runs,
        "summary": summary,
        "reference": reference,
        "intervals_over": "recordings" if by_recording else "stretches of the recording",
        "advice": _advice(plan, units, one_view, max(s["frames_offered"] for s in sweeps.values())),
    }


def bootstrap(values: Floats) -> dict[str, float]:
    """A 95% percentile interval of the mean. The fixed seed pairs it across policies."""
    picks = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    low, high = np.percentile(values[picks].mean(1), (2.5, 97.5))
    return {"mean": float(values.mean()), "low": float(low), "high": float(high)}


def _cells(sweep: dict[str, Any]) -> Iterator[tuple[Cell, dict[str, list[float]], dict[str, Any]]]:
    for trial in sweep["trials"]:
        excess = np.subtract(trial["series"]["revisit_error"], sweep["offline"][trial["budget"]])
        for rule, queries in trial["rules"].items():
            segments = (
                trial["series"] | queries["series"] | {"excess_revisit_error": excess.tolist()}
            )
            values = dict.fromkeys(VALUES) | trial["values"] | queries["values"]
            cell = Cell(trial["policy"], trial["budget"], rule)
            yield cell, segments, values | {"retained": trial["retained"]}


def _about(name: str, sweep: dict[str, Any]) -> dict[str, Any]:
    counts = ("frames_read", "frames_judged", "frames_offered", "updates", "dropped", "notes")
    offline = {str(budget): float(np.mean(parts)) for budget, parts in sweep["offline"].items()}
    return {"name": name, **{key: sweep[key] for key in counts}, "offline_revisit_error": offline}


def _advice(
    plan: Plan, units: dict[tuple[Cell, str], Floats], one_view: float, offered: int
) -> dict[str, Any] | None:
    """The best bounded policy at the smallest budget that is enough, or else at the largest."""
    policies = [policy for policy in plan.policies if policy != "unbounded"]
    # A budget that never fills evicts nothing, and so compares nothing.
    budgets = [budget for budget in plan.budgets if budget < offered]
    if not policies or not budgets:
        return None
    for budget in budgets:
        errors = {p: units[Cell(p, budget, plan.rules[0]), "revisit_error"] for p in policies}
        best, *others = sorted(policies, key=lambda policy: errors[policy].mean())
        if enough := bool(errors[best].mean() <= max(ENOUGH * one_view, 1e-6)):
            break
    return {
        "policy": best,
        "budget": budget,
        "revisit_error": float(errors[best].mean()),
        "one_view_error": one_view,
        "enough": enough,
        "larger_budgets_never_fill": budgets != plan.budgets,
        "not_clearly_worse": [p for p in others if bootstrap(errors[p] - errors[best])["low"] <= 0],
    }
