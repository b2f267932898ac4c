"""From each recording's trials to rows, intervals and advice."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.scores.stretches import Stretches, mean_of
from keepsake_ros.measures.intervals import Sample

WITH_INTERVALS = (
    "holes",
    "context_holes",
    "revisit_error",
    "excess_revisit_error",
    "retention_gap",
    "selection_gap",
    "view_mismatch",
    "memory_corruption",
    "found_share",
    "render_psnr",
    "render_share",
)
WITHOUT_INTERVALS = ("revisit_error_p95", "stored_items", "stored_bytes", "update_ms", "query_ms")
_ABOUT_A_RECORDING = (
    "frames_read",
    "frames_judged",
    "frames_offered",
    "frames_with_depth",
    "updates",
    "revisits",
    "least_holes",
    "dropped",
    "notes",
)
# A budget is enough if it misses at most this share of the surfaces that all offered frames see...
_ENOUGH_HOLES = 0.1
# ...or, without depth, if it leaves at most this share of the error of the best single view.
_ENOUGH_ERROR = 0.25
_ROUNDING = 1e-6


class Cell(NamedTuple):
    policy: str
    budget: int
    rule: str


class _Run(NamedTuple):
    """One cell on one recording."""

    recording: str
    cell: Cell
    stretches: dict[str, Stretches]
    values: dict[str, Any]


def summarise(plan: Plan, sweeps: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The `runs`, `summary`, `recordings` and `advice` of the results, from sweeps by name."""
    runs = [run for name, sweep in sweeps.items() for run in _runs(name, sweep)]
    cells = [Cell(*each) for each in itertools.product(plan.policies, plan.budgets, plan.rules)]
    runs_of = {cell: [run for run in runs if run.cell == cell] for cell in cells}
    samples = {cell: _samples(runs_of[cell]) for cell in cells}
    reference = "keepsake" if "keepsake" in plan.policies else plan.policies[0]
    summary = [
        cell._asdict()
        | _intervals(samples[cell], samples[cell._replace(policy=reference)])
        | {key: _mean([run.values[key] for run in runs_of[cell]]) for key in WITHOUT_INTERVALS}
        for cell in cells
    ]
    return {
        "recordings": [_about(name, sweep) for name, sweep in sweeps.items()],
        "runs": [_row(run) for run in runs],
        "summary": summary,
        "reference": reference,
        "intervals_over": "recordings" if len(sweeps) > 1 else "stretches of the recording",
        "advice": _advice(plan, samples, list(sweeps.values())),
    }


def _runs(name: str, sweep: dict[str, Any]) -> Iterator[_Run]:
    for trial in sweep["trials"]:
        errors, frames = trial["stretches"]["revisit_error"]
        offline_errors, _ = sweep["offline"][str(trial["budget"])]
        excess = [np.subtract(errors, offline_errors).tolist(), frames]
        for rule, of_rule in trial["rules"].items():
            yield _Run(
                name,
                Cell(trial["policy"], trial["budget"], rule),
                trial["stretches"] | of_rule["stretches"] | {"excess_revisit_error": excess},
                trial["values"] | of_rule["values"] | {"retained": trial["retained"]},
            )


def _row(run: _Run) -> dict[str, Any]:
    means = {key: mean_of(run.stretches.get(key)) for key in WITH_INTERVALS}
    return {"recording": run.recording, **run.cell._asdict(), **means, **run.values}


def _samples(runs: list[_Run]) -> dict[str, Sample]:
    """Of each measure that was taken. One recording has nothing to resample but its stretches."""
    samples = {}
    for key in WITH_INTERVALS:
        means = np.array([mean_of(run.stretches.get(key)) for run in runs], float)
        was_taken = ~np.isnan(means)
        if not was_taken.any():
            continue
        if len(runs) == 1:
            samples[key] = Sample(*np.array(runs[0].stretches[key]))
        else:
            samples[key] = Sample(np.nan_to_num(means), was_taken.astype(float))
    return samples


def _intervals(samples: dict[str, Sample], reference: dict[str, Sample]) -> dict[str, Any]:
    intervals: dict[str, Any] = dict.fromkeys(WITH_INTERVALS)
    for key, sample in samples.items():
        difference = sample.minus(reference[key]) if key in reference else None
        intervals[key] = {**sample.interval(), "minus_reference": difference}
    return intervals


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _about(name: str, sweep: dict[str, Any]) -> dict[str, Any]:
    offline = {budget: mean_of(errors) for budget, errors in sweep["offline"].items()}
    counts = {key: sweep[key] for key in _ABOUT_A_RECORDING}
    return {"name": name, **counts, "offline_revisit_error": offline}


def _advice(
    plan: Plan, samples: dict[Cell, dict[str, Sample]], sweeps: list[dict[str, Any]]
) -> dict[str, Any] | None:
    """The best bounded policy at the smallest budget that is enough, or else at the largest."""
    policies = list(filter(plan.is_bounded, plan.policies))
    # A budget that never fills evicts nothing, and so compares nothing.
    offered = max(sweep["frames_offered"] for sweep in sweeps)
    budgets = [budget for budget in plan.budgets if budget < offered]
    if not policies or not budgets:
        return None

    one_view_error = float(np.mean([sweep["one_view_error"] for sweep in sweeps]))
    least_holes = _mean([sweep["least_holes"] for sweep in sweeps])
    if least_holes is None:
        measure, enough = "revisit_error", max(_ENOUGH_ERROR * one_view_error, _ROUNDING)
    else:
        measure, enough = "holes", least_holes + _ENOUGH_HOLES * (1 - least_holes)
    for budget in budgets:
        scores = {p: samples[Cell(p, budget, plan.rules[0])][measure] for p in policies}
        best, *others = sorted(policies, key=lambda policy: scores[policy].mean)
        if scores[best].mean <= enough:
            break
    chosen = samples[Cell(best, budget, plan.rules[0])]
    return {
        "policy": best,
        "budget": budget,
        "by": measure,
        "holes": chosen["holes"].mean if "holes" in chosen else None,
        "least_holes": least_holes,
        "revisit_error": chosen["revisit_error"].mean,
        "one_view_error": one_view_error,
        "enough": scores[best].mean <= enough,
        "larger_budgets_never_fill": budgets != plan.budgets,
        "not_clearly_worse": [p for p in others if scores[p].minus(scores[best])["low"] <= 0],
    }
