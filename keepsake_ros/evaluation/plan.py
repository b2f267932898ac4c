"""What one sweep is to do."""

from dataclasses import dataclass
from pathlib import Path

from keepsake_ros.policies import Policy, make_policy
from keepsake_ros.retrieval.rule import Rule
from keepsake_ros.settings.combined import Settings
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.own_code import is_import_path, load_class
from keepsake_ros.sources import SourceOptions


@dataclass(frozen=True)
class Plan:
    settings: Settings
    source: SourceOptions
    # Policies and rules are built-in names or import paths.
    policies: list[str]
    budgets: list[int]
    rules: list[str]
    # The judge's encoder settings. With the encoder "none", it judges by pose.
    judge: MemorySettings
    # Also judge the frames that the gate skips.
    judge_all: bool
    # Features from files, in place of the encoder's and the judge's.
    features: Path | None
    judge_features: Path | None
    # A query for a revisit leaves out the frames of this many seconds.
    revisit_gap: float
    # The keyframes in one context set, and behind one rendered view.
    context_size: int
    cache: Path

    def is_bounded(self, policy: str) -> bool:
        return make_policy(self.settings.replace(policy=policy)).is_bounded

    def load_own_code(self) -> None:
        """Imports a user's policies and rules. Raises InputError for one that does not load."""
        for names, base in ((self.policies, Policy), (self.rules, Rule)):
            for name in filter(is_import_path, names):
                load_class(name, base)
