"""Every policy, budget and rule on one recording. Whatever is finished is read from the cache."""

import base64
import functools
import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from keepsake_ros.compute.device import usable_cores
from keepsake_ros.encoder.encoder import uses_extremes
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.cache import cached_json, code_key, files_key, key_of
from keepsake_ros.evaluation.features import CachedFeatures, GivenFeatures
from keepsake_ros.evaluation.judge import (
    AppearanceJudge,
    Judge,
    PoseJudge,
    offline_choices,
    revisit_errors,
)
from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.track import Track, extract
from keepsake_ros.evaluation.trial import best_earlier, run_trial, segment_means
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.pictures.sheets import evenly
from keepsake_ros.settings.camera import CameraSettings
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.sources import open_recording

MOST_ON_A_SHEET = 128
_POSE_SETTINGS = {"camera_axes", "pose_timeout", "max_pose_gap"}

Features = CachedFeatures | GivenFeatures


def sweep(path: Path, plan: Plan, *, detailed: bool) -> dict[str, Any]:
    """Plain data, which a cluster can send back. `detailed` adds what the report draws."""
    torch.set_num_threads(plan.settings.threads or usable_cores())
    track, policy_features, judge_features = _prepare(path, plan)
    # One thread gives the same sums on any machine, and suits these small operations.
    torch.set_num_threads(1)
    frames = len(track.stamps)

    @functools.cache
    def features(extremes: bool) -> torch.Tensor | None:
        return policy_features.load(frames, extremes) if policy_features else None

    judge: Judge = (
        AppearanceJudge(judge_features.load(frames, extremes=False))
        if judge_features
        else PoseJudge(track.poses)
    )
    judged = key_of(track.folder.name, judge_features and judge_features.key, code_key("**/*.py"))
    earlier = functools.cache(lambda: best_earlier(track, judge))

    def cached(compute: Any, *parts: object) -> Any:
        return cached_json(plan.cache / "trials" / f"{key_of(judged, *parts)}.json", compute)

    def trial(policy: str, budget: int) -> dict[str, Any]:
        values = plan.settings.values(MemorySettings.fields)
        # No pixels are stored here, and the budget means nothing to the unbounded policy.
        values |= {"policy": policy, "budget": 1 if policy == "unbounded" else budget}
        settings = MemorySettings.parse(values | {"budget_mb": 1e7})
        result = cached(
            lambda: run_trial(
                track, features(uses_extremes(settings)), judge, earlier(), settings, plan.rules
            ),
            policy_features and policy_features.key,
            settings,
            plan.rules,
        )
        return {"policy": policy, "budget": budget, **result}

    def offline() -> list[list[float]]:
        choices = offline_choices(judge, [1, *plan.budgets])
        return [segment_means(revisit_errors(judge, rows)) for rows in choices]

    grid = list(itertools.product(plan.policies, plan.budgets))
    trials = [trial(*cell) for cell in tqdm(grid, unit="trial", disable=None, leave=False)]
    one_view, *by_budget = cached(offline, "offline", plan.budgets)
    return {
        **track.account._asdict(),
        "frames_judged": frames,
        "frames_offered": len(track.offered),
        "updates": len(track.chunk_sizes),
        "one_view": one_view,
        "offline": dict(zip(plan.budgets, by_budget, strict=True)),
        "trials": trials,
        "details": _details(track, trials) if detailed else None,
    }


def _prepare(path: Path, plan: Plan) -> tuple[Track, Features | None, Features | None]:
    recording, settings = open_recording(path, plan.source), plan.settings
    reading = (
        files_key(recording.files),
        replace(plan.source, intrinsics=None),
        code_key("sources/**/*.py", "intake/**/*.py"),
    )
    posing = settings.values(_POSE_SETTINGS)
    gating = settings.values({*CameraSettings.fields, "fov_deg"})
    frames_key = key_of(reading, posing if plan.judge_all else gating)

    def features(given: Path | None, encoding: MemorySettings) -> Features | None:
        if given:
            return GivenFeatures(given)
        usable = recording.has_images and encoding.encoder != "none"
        return CachedFeatures(plan.cache, frames_key, encoding) if usable else None

    for_policy = features(plan.features, settings)
    for_judge = features(
        plan.judge_features, MemorySettings(encoder=plan.judge, device=settings.device)
    )
    encoders = list(
        {f.key: f for f in (for_policy, for_judge) if isinstance(f, CachedFeatures)}.values()
    )
    folder = (
        plan.cache
        / "tracks"
        / key_of(
            frames_key, gating, plan.source, code_key("evaluation/track.py", "bank/sharpness.py")
        )
    )
    track = Track.load(folder)
    if track is None or not all(encoder.is_complete(len(track.stamps)) for encoder in encoders):
        try:
            track = extract(recording, plan, encoders, folder)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return track, for_policy, for_judge


def _details(track: Track, trials: list[dict[str, Any]]) -> dict[str, Any]:
    shown = set()
    for trial in trials:
        shown.update(track.offered[evenly(trial["retained"], MOST_ON_A_SHEET)].tolist())
        for rule in trial["rules"].values():
            shown.update(row for example in rule["examples"] for row in example[:2])
    # Time goes on where a looped or reset clock jumps back.
    steps = np.diff(track.stamps, prepend=track.stamps[0])
    return {
        "seconds": steps.clip(min=0).cumsum() / SECOND,
        "poses": track.poses,
        "offered": track.offered,
        "thumbnails": {
            row: base64.b64encode(track.thumbnail(row)).decode() for row in sorted(shown)
        },
    }
