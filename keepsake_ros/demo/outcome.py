"""What the demo learns from the node."""

from typing import NamedTuple

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels


class View(NamedTuple):
    pose: Floats
    image: Pixels


class Outcome(NamedTuple):
    retained: dict[int, View]
    # For each target, an id and its score, or None where nothing stored sees it.
    hits: list[tuple[int, float] | None]
    diagnostics: dict[str, str]
