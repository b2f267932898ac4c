"""Compares policies, budgets and rules on recordings, or scores generated videos."""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from keepsake_ros.cli import rollouts
from keepsake_ros.cli.options import add_settings, settings_from
from keepsake_ros.cli.sources import KINDS, add_source_options, print_notes, source_options
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.report.advice import advice_text
from keepsake_ros.evaluation.report.files import short_names, write_results
from keepsake_ros.evaluation.report.tables import as_lines, summary_rows
from keepsake_ros.files import cache_folder
from keepsake_ros.limits import MAX_K
from keepsake_ros.settings.combined import ReplaySettings, Settings
from keepsake_ros.settings.memory import Ablation, MainPolicy, MemorySettings
from keepsake_ros.text import printable

if TYPE_CHECKING:
    from keepsake_ros.evaluation.plan import Plan

JUDGE = "facebook/dinov2-base"
# The settings that take several values here, with their defaults.
_SWEPT = {"policy": get_args(MainPolicy), "budget": (16, 32, 64, 128), "rule": ()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="*", metavar="SOURCE", help=KINDS)
    own = "Names, or module:Class for your own."
    _add_swept(parser, "policy", "policies", own)
    _add_swept(parser, "budget", "budgets", "Numbers of keyframes.")
    _add_swept(parser, "rule", "rules", own)
    add("--ablations", action="store_true", help="Add keepsake with each of its parts off.")
    add("--judge", default=JUDGE, help=f"The judge's encoder, or none for poses. Default: {JUDGE}.")
    add(
        "--judge-precision",
        choices=MemorySettings.fields["precision"].choices,
        # The encoder's own default is faster, but its rounding adds to every distance.
        default="float32",
        help="The judge's arithmetic. Default: %(default)s.",
    )
    add("--judge-offered-only", action="store_true", help="Faster: skip what the gate skips.")
    add("--features", type=Path, metavar="NPY", help="The policies' features, a row per frame.")
    add("--judge-features", type=Path, metavar="NPY", help="The judge's features, likewise.")
    add(
        "--revisit-gap",
        type=float,
        default=5.0,
        metavar="S",
        help="A revisit's query leaves out the frames of this many seconds. Default: %(default)g.",
    )
    add(
        "--context-size",
        type=int,
        default=4,
        metavar="K",
        help="Keyframes for context holes and for rendering. Default: %(default)d.",
    )
    add("--out", type=Path, default="keepsake_evaluation", metavar="DIR", help="For the results.")
    add("--cache", type=Path, metavar="DIR", help="Default: ~/.cache/keepsake_ros/evaluation.")
    add("--ray", nargs="?", const="auto", metavar="ADDRESS", help="Run on a Ray cluster.")
    rollouts.add_arguments(parser)
    add_source_options(parser)
    add_settings(parser, [name for name in ReplaySettings.fields if name not in _SWEPT])


def _add_swept(parser: argparse.ArgumentParser, name: str, plural: str, text: str) -> None:
    default = " ".join(map(str, _SWEPT[name])) or f"the {name} setting"
    parser.add_argument(
        f"--{plural}",
        f"--{name}",
        dest=f"each_{name}",
        nargs="+",
        action="extend",
        metavar="X",
        help=f"{text} Default: {default}.",
    )


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    if bool(arguments.sources) == bool(arguments.rollout):
        raise InputError("give either a SOURCE, or --rollout VIDEO POSES [TRUE_VIDEO]")
    settings = settings_from(arguments)
    judging = MemorySettings(
        encoder=_model_name(arguments.judge),
        precision=arguments.judge_precision,
        pooling="class",
        device=settings.device,
    )
    if arguments.rollout:
        return rollouts.run(arguments, settings, judging)
    plan = _plan(arguments, settings, judging)
    given = [Path(os.path.normpath(source.absolute())) for source in arguments.sources]
    paths = list(dict.fromkeys(given))
    if len(paths) > 1 and (plan.features or plan.judge_features or plan.source.trajectory):
        raise InputError("--features, --judge-features and --trajectory go with one recording")

    from keepsake_ros.evaluation.caveats import POSES_ALONE, caveats_of
    from keepsake_ros.evaluation.report.page import sweep_page
    from keepsake_ros.evaluation.summary import summarise

    encoder, judge = _what_is_seen(plan, paths)
    if arguments.ablations:
        usable = [a for a in get_args(Ablation) if "appearance" not in a or encoder != POSES_ALONE]
        plan = replace(plan, policies=list(dict.fromkeys([*plan.policies, *usable])))
    # A folder that cannot be made should stop the work before it starts.
    arguments.out.mkdir(parents=True, exist_ok=True)
    sweeps = dict(zip(short_names(paths), _sweeps(paths, plan, arguments.ray), strict=True))

    result = {
        "encoder": encoder,
        "judge": judge,
        "policies": plan.policies,
        "budgets": plan.budgets,
        "rules": plan.rules,
        "revisit_gap": plan.revisit_gap,
        "context_size": plan.context_size,
        **summarise(plan, sweeps),
    }
    result["caveats"] = caveats_of(plan, result)
    print_notes(f"{name}: {note}" for name, each in sweeps.items() for note in each["notes"])
    print_notes(result["caveats"])
    files = write_results(arguments.out, result, result["runs"], sweep_page(result, sweeps))
    return result | {"files": files}


def describe(result: dict[str, Any]) -> str:
    if "rollouts" in result:
        return rollouts.describe(result)
    counts = (
        "{name}: {frames_read} frames read, {frames_judged} judged, {frames_offered} offered, "
        "{revisits} revisits."
    )
    lines = [
        *as_lines(summary_rows(result)),
        "",
        *map(counts.format_map, result["recordings"]),
        f"Intervals are 95% bootstraps over {result['intervals_over']}.",
        advice_text(result),
        f"See {result['files']['html']}",
    ]
    return "\n".join(lines)


def _plan(arguments: argparse.Namespace, settings: Settings, judging: MemorySettings) -> "Plan":
    """Its paths are absolute, since a cluster's workers have another working folder."""
    policies, budgets, rules = (_swept(arguments, settings, name) for name in _SWEPT)
    if not 0 <= arguments.revisit_gap < float("inf"):
        raise InputError(f"--revisit-gap should be 0 or more seconds, not {arguments.revisit_gap}")
    if not 1 <= arguments.context_size <= MAX_K:
        raise InputError(f"--context-size should be 1 to {MAX_K}, not {arguments.context_size}")

    from keepsake_ros.evaluation.plan import Plan

    source = source_options(arguments, settings)
    plan = Plan(
        settings=settings.replace(encoder=_model_name(settings.encoder)),
        source=replace(source, trajectory=source.trajectory and source.trajectory.absolute()),
        policies=policies,
        budgets=sorted(budgets),
        rules=rules,
        judge=judging,
        judge_all=not arguments.judge_offered_only,
        features=arguments.features and arguments.features.absolute(),
        judge_features=arguments.judge_features and arguments.judge_features.absolute(),
        revisit_gap=arguments.revisit_gap,
        context_size=arguments.context_size,
        cache=(arguments.cache or cache_folder() / "evaluation").absolute(),
    )
    plan.load_own_code()
    return plan


def _swept(arguments: argparse.Namespace, settings: Settings, name: str) -> list[Any]:
    """The distinct values of a setting, each checked. They may be separated by commas too."""
    words = getattr(arguments, f"each_{name}") or []
    given = [part for word in words for part in word.split(",")]
    values = given or _SWEPT[name] or [getattr(settings, name)]
    checked = [getattr(settings.replace(**{name: value}), name) for value in values]
    return list(dict.fromkeys(checked))


def _model_name(name: str) -> str:
    return str(Path(name).absolute()) if Path(name).is_dir() else name


def _what_is_seen(plan: "Plan", paths: list[Path]) -> tuple[str, str]:
    """By the policies and by the judge. Opening every recording finds a bad one before the work."""
    from keepsake_ros.evaluation.caveats import POSES_ALONE
    from keepsake_ros.sources import open_recording

    with_images = [open_recording(path, plan.source).has_images for path in paths]
    if any(with_images) and not all(with_images) and plan.judge.encoder != "none":
        raise InputError(
            "some recordings have no images: evaluate them apart, or pass --judge none"
        )

    def seen(file: Path | None, encoder: str) -> str:
        if file:
            return printable(str(file))
        return encoder if all(with_images) and encoder != "none" else POSES_ALONE

    return seen(plan.features, plan.settings.encoder), seen(plan.judge_features, plan.judge.encoder)


def _sweeps(paths: list[Path], plan: "Plan", ray_address: str | None) -> list[dict[str, Any]]:
    from keepsake_ros.evaluation.cluster import sweep_on_ray
    from keepsake_ros.evaluation.report.page import MOST_DETAILED
    from keepsake_ros.evaluation.sweep import sweep

    jobs = [(path, index < MOST_DETAILED) for index, path in enumerate(paths)]
    if ray_address:
        return sweep_on_ray(ray_address, jobs, plan)
    return [sweep(path, plan, detailed=detailed) for path, detailed in jobs]
