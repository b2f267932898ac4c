"""Compares policies, budgets and retrieval rules on recordings, and writes a report."""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from keepsake_ros.cli.options import add_settings, settings_from
from keepsake_ros.cli.sources import KINDS, add_source_options, print_notes, source_options
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.report.tables import advice_text, runs_csv, summary_rows
from keepsake_ros.files import cache_folder, written_whole
from keepsake_ros.settings.combined import ReplaySettings
from keepsake_ros.settings.memory import Ablation, MainPolicy
from keepsake_ros.text import printable

if TYPE_CHECKING:
    from keepsake_ros.evaluation.plan import Plan

JUDGE = "facebook/dinov2-base"
_FILES = {"json": "results.json", "csv": "results.csv", "html": "report.html"}
_SWEPT = {"policy": get_args(MainPolicy), "budget": (16, 32, 64, 128), "rule": ()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="SOURCE", help=KINDS)
    for name, plural in (("policy", "policies"), ("budget", "budgets"), ("rule", "rules")):
        default = " ".join(map(str, _SWEPT[name])) or "the rule setting"
        several = {"nargs": "+", "action": "extend", "metavar": "X", "help": f"Default: {default}."}
        add(f"--{plural}", f"--{name}", dest=f"each_{name}", **several)  # type: ignore[arg-type]
    add("--ablations", action="store_true", help="Add keepsake with each of its parts off.")
    add("--judge", default=JUDGE, help=f"The judge's encoder, or none for poses. Default: {JUDGE}.")
    add("--judge-offered-only", action="store_true", help="Faster: skip what the gate skips.")
    add("--features", type=Path, metavar="NPY", help="The policies' features, a row per frame.")
    add("--judge-features", type=Path, metavar="NPY", help="The judge's features, likewise.")
    add(
        "--out",
        type=Path,
        default=Path("keepsake_evaluation"),
        metavar="DIR",
        help="For the results.",
    )
    add("--cache", type=Path, metavar="DIR", help="Default: ~/.cache/keepsake_ros/evaluation.")
    add("--ray", nargs="?", const="auto", metavar="ADDRESS", help="Run on a Ray cluster.")
    add_source_options(parser)
    add_settings(parser, [name for name in ReplaySettings.fields if name not in _SWEPT])


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    plan, paths = _plan(arguments), _named(arguments.sources)
    if len(paths) > 1 and (plan.features or plan.judge_features or plan.source.trajectory):
        raise InputError("--features, --judge-features and --trajectory go with one recording")

    from keepsake_ros.evaluation.cluster import sweep_on_ray
    from keepsake_ros.evaluation.report.page import MOST_DETAILED, render
    from keepsake_ros.evaluation.summary import summarise
    from keepsake_ros.evaluation.sweep import sweep
    from keepsake_ros.sources import open_recording

    # Opening them all first finds a bad one before hours of work.
    with_images = {open_recording(path, plan.source).has_images for path in paths.values()}
    if len(with_images) > 1 and plan.judge != "none":
        raise InputError(
            "some recordings have no images: evaluate them apart, or pass --judge none"
        )
    encoder = _describe(plan.features, plan.settings.encoder, all(with_images))
    judge = _describe(plan.judge_features, plan.judge, all(with_images))
    if arguments.ablations:
        usable = [
            a for a in get_args(Ablation) if "appearance" not in a or encoder != "poses alone"
        ]
        plan = replace(plan, policies=list(dict.fromkeys([*plan.policies, *usable])))
    arguments.out.mkdir(parents=True, exist_ok=True)

    jobs = [(path, index < MOST_DETAILED) for index, path in enumerate(paths.values())]
    if arguments.ray:
        outcomes = sweep_on_ray(arguments.ray, jobs, plan)
    else:
        outcomes = [sweep(path, plan, detailed=detailed) for path, detailed in jobs]
    sweeps = dict(zip(paths, outcomes, strict=True))
    print_notes(f"{name}: {note}" for name, each in sweeps.items() for note in each["notes"])
    if encoder == judge:
        print_notes(
            [f"the policies and the judge both see {judge}, which flatters those that use it"]
        )

    files = {kind: arguments.out.absolute() / name for kind, name in _FILES.items()}
    result = {
        "encoder": encoder,
        "judge": judge,
        "policies": plan.policies,
        "budgets": plan.budgets,
    }
    result |= {"rules": plan.rules, **summarise(plan, sweeps)}
    contents = {
        "json": json.dumps(result, indent=1).encode(),
        "csv": runs_csv(result),
        "html": render(result, sweeps),
    }
    for kind, content in contents.items():
        with written_whole(files[kind]) as file:
            file.write(content)
    return result | {"files": {kind: str(path) for kind, path in files.items()}}


def describe(result: dict[str, Any]) -> str:
    rows = summary_rows(result)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    intervals = f"Intervals are 95% bootstraps over {result['intervals_over']}."
    count = "{name}: {frames_read} frames read, {frames_judged} judged, {frames_offered} offered."
    counts = map(count.format_map, result["recordings"])
    return "\n".join(
        [*lines, "", *counts, intervals, advice_text(result), f"See {result['files']['html']}"]
    )


def _plan(arguments: argparse.Namespace) -> "Plan":
    settings = settings_from(arguments)

    def swept(name: str) -> list[Any]:
        given = [
            part for item in getattr(arguments, f"each_{name}") or () for part in item.split(",")
        ]
        values = given or _SWEPT[name] or [getattr(settings, name)]
        return list(dict.fromkeys(getattr(settings.replace(**{name: v}), name) for v in values))

    policies, budgets, rules = swept("policy"), sorted(swept("budget")), swept("rule")
    from keepsake_ros.evaluation.plan import Plan

    # A cluster's workers have another working folder.
    source = source_options(arguments, settings)
    encoder, judge = (
        str(Path(n).absolute()) if Path(n).is_dir() else n
        for n in (settings.encoder, arguments.judge)
    )
    return Plan(
        settings.replace(encoder=encoder),
        replace(source, trajectory=source.trajectory and source.trajectory.absolute()),
        policies,
        budgets,
        rules,
        judge,
        not arguments.judge_offered_only,
        arguments.features and arguments.features.absolute(),
        arguments.judge_features and arguments.judge_features.absolute(),
        (arguments.cache or cache_folder() / "evaluation").absolute(),
    )


def _named(sources: list[Path]) -> dict[str, Path]:
    paths = list(dict.fromkeys(Path(os.path.normpath(source.absolute())) for source in sources))
    names = [path.name for path in paths]
    return {printable(p.name if names.count(p.name) == 1 else str(p)): p for p in paths}


def _describe(file: Path | None, encoder: str, has_images: bool) -> str:
    if file:
        return printable(str(file))
    return encoder if has_images and encoder != "none" else "poses alone"
