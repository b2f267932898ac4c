"""Every policy, budget and rule on one recording. Whatever is finished is read from the cache."""

import itertools
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from keepsake_ros.compute.device import usable_cores
from keepsake_ros.encoder.encoder import uses_extremes
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.cache import ALL_CODE, cached_json, code_key, files_key, key_of
from keepsake_ros.evaluation.details import details_of
from keepsake_ros.evaluation.features import CachedFeatures, GivenFeatures
from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.scores.coverage import holes_of
from keepsake_ros.evaluation.scores.judge import (
    AppearanceJudge,
    Judge,
    PoseJudge,
    offline_choices,
    revisit_errors,
)
from keepsake_ros.evaluation.scores.revisit_queries import Question, find_questions
from keepsake_ros.evaluation.scores.stretches import in_stretches, mean_of
from keepsake_ros.evaluation.track import Track, extract
from keepsake_ros.evaluation.trial import run_trial
from keepsake_ros.settings.combined import ReplaySettings
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.own_code import is_import_path
from keepsake_ros.sources import Recording, open_recording

# A trial stores no pixels, so it cannot apply a limit on megabytes.
_NO_LIMIT_MB = 1e7
_SWEPT_SETTINGS = {"policy", "budget", "rule"}


def sweep(path: Path, plan: Plan, *, detailed: bool) -> dict[str, Any]:
    """Plain data, which a cluster can send back. `detailed` adds what the report draws."""
    torch.set_num_threads(plan.settings.threads or usable_cores())
    work = _Sweep(path, plan)
    # One thread gives the same sums on any machine, and suits the trials' small operations.
    torch.set_num_threads(1)
    grid = list(itertools.product(plan.policies, plan.budgets))
    trials = [work.trial(*cell) for cell in tqdm(grid, unit="trial", disable=None, leave=False)]
    track = work.track
    return {
        **track.account._asdict(),
        "frames_judged": len(track),
        "frames_offered": len(track.offered),
        # The account counts only those that passed the gate.
        "frames_with_depth": int(track.has_depth.sum()),
        "updates": len(track.chunk_sizes),
        **work.references(),
        "trials": trials,
        "details": details_of(track, trials) if detailed else None,
    }


class _Sweep:
    """What the trials share. The costly parts wait until a trial is missing from the cache."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self._plan = plan
        recording = open_recording(path, plan.source)
        self._for_policies = self._features(recording, plan.features, plan.settings)
        self._for_judge = self._features(recording, plan.judge_features, plan.judge)
        self._loaded: dict[bool, torch.Tensor] = {}
        try:
            self.track = self._track(recording)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def trial(self, policy: str, budget: int) -> dict[str, Any]:
        plan = self._plan
        values = plan.settings.values(MemorySettings.fields)
        # An unbounded policy ignores its budget, so one trial of it serves for all.
        values["budget"] = budget if plan.is_bounded(policy) else plan.budgets[-1]
        values |= {"policy": policy, "budget_mb": _NO_LIMIT_MB}
        settings = MemorySettings.parse(values)

        def run() -> dict[str, Any]:
            features = self._policy_features(uses_extremes(settings))
            return run_trial(self.track, features, self._judge, self._questions, settings, plan)

        if any(map(is_import_path, [policy, *plan.rules])):
            # No key could cover every module and file that a user's code reads.
            result = run()
        else:
            features_key = self._for_policies and self._for_policies.key
            result = self._cached(run, features_key, settings, plan.rules, plan.context_size)
        return {"policy": policy, "budget": budget, **result}

    def references(self) -> dict[str, Any]:
        """What the trials are compared with."""
        track, budgets = self.track, self._plan.budgets

        def measure() -> dict[str, Any]:
            choices = offline_choices(self._judge, [1, *budgets])
            errors = [in_stretches(revisit_errors(self._judge, rows)) for rows in choices]
            least_holes = holes_of(track, track.offered)[0] if track.has_depth.any() else None
            return {
                "one_view_error": mean_of(errors[0]),
                "offline": dict(zip(map(str, budgets), errors[1:], strict=True)),
                "least_holes": mean_of(least_holes),
                "revisits": sum(len(question.targets) for question in self._questions.values()),
            }

        return dict(self._cached(measure, "references", budgets))

    def _features(
        self, recording: Recording, given: Path | None, encoding: MemorySettings
    ) -> CachedFeatures | GivenFeatures | None:
        if given:
            return GivenFeatures(given)
        if recording.has_images and encoding.encoder != "none":
            return CachedFeatures(self._plan.cache, encoding)
        return None

    def _track(self, recording: Recording) -> Track:
        plan = self._plan
        settings = plan.settings.values(ReplaySettings.fields.keys() - _SWEPT_SETTINGS)
        key = key_of(
            files_key(recording.files),
            plan.source,
            sorted(settings.items()),
            # Otherwise the images may show another view.
            "fov_deg" in plan.settings.given,
            plan.judge_all,
            code_key(ALL_CODE),
        )
        folder = plan.cache / "tracks" / key
        both = self._for_policies, self._for_judge
        encoders = [features for features in both if isinstance(features, CachedFeatures)]
        track = Track.load(folder)
        if track and all(encoder.has(block) for encoder in encoders for block in track.blocks):
            return track
        return extract(recording, plan, encoders, folder)

    def _cached(self, compute: Callable[[], object], *parts: object) -> Any:
        """The track's key covers the recording, its settings and all of this package's code."""
        judge_key = self._for_judge and self._for_judge.key
        key = key_of(self.track.folder.name, judge_key, self._plan.revisit_gap, *parts)
        return cached_json(self._plan.cache / "trials" / f"{key}.json", compute)

    def _policy_features(self, extremes: bool) -> torch.Tensor | None:
        if self._for_policies and extremes not in self._loaded:
            blocks = self.track.blocks.tolist()
            self._loaded[extremes] = self._for_policies.load(blocks, len(self.track), extremes)
        return self._loaded.get(extremes)

    @cached_property
    def _judge(self) -> Judge:
        if self._for_judge is None:
            return PoseJudge(self.track.poses)
        blocks = self.track.blocks.tolist()
        return AppearanceJudge(self._for_judge.load(blocks, len(self.track), extremes=False))

    @cached_property
    def _questions(self) -> dict[int, Question]:
        return find_questions(self.track, self._judge, self._plan)
