"""Coordinates for the page's charts. The template turns them into SVG."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

# These stay distinct under the common kinds of colour blindness.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"),
    *("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#000000"),
)
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 410, 10, 250
_MOST_STEPS = 6
_ROUND_STEPS = [digit * 10.0**power for power in range(-4, 3) for digit in (1, 2, 5)]


def svg_points(points: Iterable[Iterable[float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def against_budget(values: dict[str, list[float]], budgets: list[int]) -> dict[str, Any]:
    """A line for each name, with budgets on a log scale and values from 0 up."""
    highest = max(*itertools.chain(*values.values()), _ROUND_STEPS[0])
    step = next(step for step in _ROUND_STEPS if highest <= _MOST_STEPS * step)
    ticks = step * np.arange(math.ceil(highest / step) + 1)

    def heights(of: Iterable[float]) -> list[float]:
        return [float(_BOTTOM - (_BOTTOM - _TOP) * value / ticks[-1]) for value in of]

    logs = np.log(budgets)
    xs = np.interp(logs, (logs[0], logs[-1]), (_LEFT, _RIGHT)).tolist()
    lines = [
        {"name": name, "colour": colour, "dots": list(zip(xs, heights(line), strict=True))}
        for (name, line), colour in zip(values.items(), itertools.cycle(_COLOURS))
    ]
    return {
        "lines": lines,
        "x_ticks": list(zip(xs, budgets, strict=True)),
        "y_ticks": [(y, f"{tick:.3g}") for y, tick in zip(heights(ticks), ticks, strict=True)],
    }
