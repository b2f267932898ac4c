"""What one sweep is to do."""

from dataclasses import dataclass
from pathlib import Path

from keepsake_ros.settings.combined import Settings
from keepsake_ros.sources import SourceOptions


@dataclass(frozen=True)
class Plan:
    settings: Settings
    source: SourceOptions
    policies: list[str]
    budgets: list[int]
    rules: list[str]
    # A DINOv2 model, or "none" to judge by pose.
    judge: str
    # Also judge the frames that the gate skips.
    judge_all: bool
    # Features from files, in place of the encoder's and the judge's.
    features: Path | None
    judge_features: Path | None
    cache: Path
