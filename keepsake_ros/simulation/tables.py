"""A simulation's results as text for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from keepsake_ros.simulation.summary import score_in
from keepsake_ros.text import printable

_HEADINGS = {
    "revisit_psnr": "revisit PSNR",
    "round_trip.psnr": "trip PSNR",
    "round_trip.ssim": "trip SSIM",
    "round_trip.lpips": "trip LPIPS",
    "truth.psnr": "truth PSNR",
    "truth.ssim": "truth SSIM",
    "truth.lpips": "truth LPIPS",
    "memory_corruption": "corruption",
    "view_mismatch": "mismatch",
}


def describe_run(run: Mapping[str, Any]) -> list[str]:
    """The lines for one seed."""
    policies = run["policies"]
    names = [
        name
        for name in _HEADINGS
        if any(score_in(scores, name) is not None for scores in policies.values())
    ]
    rows = [["", "kept", *(_HEADINGS[name] for name in names)]]
    for policy, scores in policies.items():
        cells = [_number(name, score_in(scores, name)) for name in names]
        rows.append([policy, str(len(scores["retained"])), *cells])
    title = (
        f"{printable(run['path'])}, seed {run['seed']}: "
        f"{run['frames']} frames, {run['revisits']} revisits."
    )
    return [title, *_aligned(rows), *_reasons(run)]


def describe_seeds(result: Mapping[str, Any]) -> list[str]:
    """The lines for several seeds: the means, then the policy's lead over each baseline."""
    means, runs = result["means"], result["runs"]
    names = [name for name in _HEADINGS if any(scores[name] for scores in means.values())]
    rows = [["", *(_HEADINGS[name] for name in names)]]
    for policy, scores in means.items():
        cells = [_number(name, scores[name] and scores[name]["mean"]) for name in names]
        rows.append([policy, *cells])
    title = (
        f"{printable(result['path'])}, means over seeds {runs[0]['seed']} to {runs[-1]['seed']}: "
        f"{runs[0]['frames']} frames and at least {min(run['revisits'] for run in runs)} revisits."
    )
    lines = [title, *_aligned(rows)]

    if baselines := result["differences"]:
        rows = [["", *baselines]]
        for name in names:
            best = result["best_baseline"][name]
            cells = [
                _interval(name, scores[name]) + ("*" if baseline == best else " ")
                for baseline, scores in baselines.items()
            ]
            rows.append([_HEADINGS[name], *cells])
        title = (
            f"{printable(result['policy'])} minus each baseline, with paired 95% intervals. "
            "* marks the best baseline that has a budget."
        )
        lines += ["", title, *_aligned(rows)]
    return lines + [line for run in runs for line in _reasons(run)]


def _reasons(run: Mapping[str, Any]) -> list[str]:
    return [
        f"{printable(policy)} has no picture scores on seed {run['seed']}: {reason}."
        for policy, scores in run["policies"].items()
        if (reason := scores["following"]["reason"])
    ]


def _number(name: str, value: float | None, sign: str = "") -> str:
    decimals = 2 if name.endswith("psnr") else 3
    return "-" if value is None else f"{value:{sign}.{decimals}f}"


def _interval(name: str, interval: Mapping[str, float] | None) -> str:
    if interval is None:
        return "-"
    mean, low, high = (_number(name, interval[key], "+") for key in ("mean", "low", "high"))
    return f"{mean} ({low} to {high})"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """With the first column to the left, and the others to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        row[0].ljust(first)
        + "".join(cell.rjust(width + 2) for cell, width in zip(row[1:], others, strict=True))
        for row in rows
    ]
