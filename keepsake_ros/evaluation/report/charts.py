"""Coordinates for the page's drawings. The template turns them into SVG."""

import math
from typing import Any

import numpy as np

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.pictures.sheets import evenly

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_COLOURS_OF_ABLATIONS = ("#332288", "#882255", "#999933", "#44aa99", "#aa4499")
_MAP_SIZE, _MAP_MARGIN = 420, 28


def _points(points: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def error_against_budget(errors: dict[str, list[float]], budgets: list[int]) -> dict[str, Any]:
    """In a box from x = 50 to 430 and y = 10 to 250, with budgets on a log scale."""
    highest = max(max(max(values) for values in errors.values()), 1e-3)
    step = next(s * 10.0**e for e in range(-4, 1) for s in (1, 2, 5) if highest <= 6 * s * 10.0**e)
    top = math.ceil(highest / step) * step
    logs = np.log(budgets)
    xs = 70 + 340 * (logs - logs[0]) / (logs[-1] - logs[0] or 1)
    lines = []
    for (name, values), colour in zip(
        errors.items(), [*_COLOURS, *_COLOURS_OF_ABLATIONS, "#000"], strict=False
    ):
        dots = [(float(x), 250 - 240 * value / top) for x, value in zip(xs, values, strict=True)]
        lines.append({"name": name, "colour": colour, "dots": dots, "points": _points(dots)})
    return {
        "lines": lines,
        "x_ticks": list(zip(xs.tolist(), budgets, strict=True)),
        "y_ticks": [(250 - 240 * v / top, f"{v:.3g}") for v in np.arange(0, top + step / 2, step)],
    }


class Map:
    """The path from above, whichever way is up: along the world axis nearest the cameras' down."""

    def __init__(self, poses: Floats) -> None:
        self._poses = poses
        down = poses[:, :3, 1].mean(0)
        up = int(np.abs(down).argmax())
        self._axes = [(up + 1) % 3, (up + 2) % 3]
        self._signs = np.array([1, 1 if down[up] > 0 else -1])
        self.plane = "".join("xyz"[axis] for axis in self._axes)
        flat = poses[:, self._axes, 3] * self._signs
        self.metres = max(float(np.ptp(flat, axis=0).max()), 1e-3)
        centred = flat - (flat.min(0) + flat.max(0)) / 2
        self._flat = centred * (_MAP_SIZE - 2 * _MAP_MARGIN) / self.metres + _MAP_SIZE / 2
        self.path = _points(self._flat[evenly(range(len(poses)), 1500)])

    def wedge(self, row: int) -> str:
        """A triangle that opens the way the camera looks."""
        ahead = self._poses[row, self._axes, 2] * self._signs
        ahead = 18 * ahead / max(math.hypot(*ahead), 0.3)
        aside, at = 0.4 * np.array([-ahead[1], ahead[0]]), self._flat[row]
        return _points([at, at + ahead + aside, at + ahead - aside])
