"""Runs a simulator, the memory and a generator in a loop, and scores what was generated."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from keepsake_ros.cli.evaluate import JUDGE
from keepsake_ros.cli.options import add_options, add_settings, given_options, settings_from
from keepsake_ros.cli.sources import print_notes
from keepsake_ros.errors import InputError
from keepsake_ros.files import written_whole
from keepsake_ros.generation.settings import REFERENCE, GeneratorSettings
from keepsake_ros.settings.combined import Settings
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.simulation.settings import SAMPLES, SimulatorSettings

_COMPARED = ["unbounded", "fifo", "keepsake"]
_MOST_SEEDS = 1000
_RESULTS = "results.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = f"Other policies to run. With the reference generator: {' '.join(_COMPARED)}."
    add("--compare", nargs="*", metavar="POLICY", help=text)
    text = "Run this many seeds, from --seed on, and give paired 95%% intervals. Default: 1."
    add("--seeds", type=int, default=1, metavar="N", help=text)
    add("--ros", action="store_true", help="Run the three nodes, each in its own process.")
    add("--out", type=Path, metavar="DIR", help="Default: a folder in keepsake_simulation.")
    add("--no-video", action="store_true", help="Do not write the side-by-side video.")
    add("--clips", action="store_true", help="Also write clips for FVD tools and VBench.")
    add("--lpips", action="store_true", help="Also measure LPIPS. It needs the [lpips] extra.")
    add("--judge", default=JUDGE, help=f"The judge's encoder, or none. Default: {JUDGE}.")
    text = f"Frames that the judge and LPIPS see. Default: {SAMPLES}."
    add("--samples", type=int, default=SAMPLES, metavar="N", help=text)
    add_options(parser.add_argument_group("the simulator"), SimulatorSettings)
    names = [name for name in GeneratorSettings.fields if name != "seed"]
    add_options(parser.add_argument_group("the generator"), GeneratorSettings, names)
    names = [name for name in MemorySettings.fields if name != "up_axis"]
    add_settings(parser, [*names, "threads"])


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    started = time.monotonic()
    settings = settings_from(arguments)
    world = SimulatorSettings.parse(given_options(arguments, SimulatorSettings))
    loop = GeneratorSettings.parse(given_options(arguments, GeneratorSettings))
    policies = _policies(arguments, settings, loop)
    if arguments.samples < 1:
        raise InputError(f"--samples should be 1 or more, not {arguments.samples}")
    if not 1 <= arguments.seeds <= _MOST_SEEDS:
        raise InputError(f"--seeds should be from 1 to {_MOST_SEEDS}, not {arguments.seeds}")
    worlds = [world.replace(seed=world.seed + step) for step in range(arguments.seeds)]
    name = f"{Path(world.path).stem}_{settings.policy.rpartition(':')[2]}_{world.seed}"
    if len(worlds) > 1:
        name += f"_to_{worlds[-1].seed}"
    out = arguments.out or Path("keepsake_simulation", name)
    folders = [out] if len(worlds) == 1 else [out / f"seed_{each.seed}" for each in worlds]

    from keepsake_ros.compute.device import limit_threads, usable_cores
    from keepsake_ros.simulation.experiment import Experiment
    from keepsake_ros.simulation.films import CLIPS
    from keepsake_ros.simulation.summary import summarise

    for folder in folders:
        if arguments.clips and (folder / CLIPS).exists():
            raise InputError(f"{folder / CLIPS} exists: remove it, or choose another --out")
    settings = settings.replace(threads=settings.threads or usable_cores(), up_axis=world.up_axis)
    limit_threads(settings.threads)
    experiment = Experiment(
        settings,
        loop,
        _affordable(policies, arguments, settings, world),
        judge=arguments.judge,
        lpips=arguments.lpips,
        samples=arguments.samples,
        video=not arguments.no_video,
        clips=arguments.clips,
        run_elsewhere=_run_over_ros if arguments.ros else None,
    )
    runs: list[dict[str, Any]] = []
    for each, folder in zip(worlds, folders, strict=True):
        run_started = time.monotonic() if runs else started
        # An interrupted run must not leave an earlier one's results beside its own files.
        stale = [out / _RESULTS, folder / _RESULTS]
        runs.append(_saved(experiment.run(each, folder, stale), folder, run_started))
    if len(runs) == 1:
        return runs[0]
    result = {key: runs[0][key] for key in ("path", "policy", "budget", "generator")}
    result |= summarise(runs, settings.policy) | {"runs": runs, "files": {}}
    return _saved(result, out, started)


def describe(result: dict[str, Any]) -> str:
    from keepsake_ros.simulation.tables import describe_run, describe_seeds

    lines = describe_seeds(result) if "runs" in result else describe_run(result)
    return "\n".join([*lines, *(f"See {path}" for path in result["files"].values())])


def _saved(result: dict[str, Any], folder: Path, started: float) -> dict[str, Any]:
    result["files"]["results"] = str((folder / _RESULTS).absolute())
    result["wall_seconds"] = time.monotonic() - started
    with written_whole(folder / _RESULTS) as file:
        file.write(json.dumps(result).encode())
    return result


def _policies(
    arguments: argparse.Namespace, settings: Settings, loop: GeneratorSettings
) -> list[str]:
    """The baselines, then the policy that was asked for."""
    if arguments.ros and arguments.compare:
        raise InputError("--ros runs one memory: leave out --compare")
    baselines = arguments.compare or []
    # Each policy needs its own generator, and a real one may fill the GPU.
    if arguments.compare is None and loop.generator == REFERENCE and not arguments.ros:
        baselines = _COMPARED
    checked = [settings.replace(policy=policy).policy for policy in baselines]
    return list(dict.fromkeys([*checked, settings.policy]))


def _affordable(
    policies: list[str], arguments: argparse.Namespace, settings: Settings, world: SimulatorSettings
) -> list[str]:
    """The policies, less `unbounded` if it was not asked for and cannot hold every frame."""
    from keepsake_ros.intake.queues import QueuedMemory
    from keepsake_ros.simulation.experiment import megabytes_of_all_frames

    needed_mb = megabytes_of_all_frames(world)
    if arguments.ros:
        needed_mb /= QueuedMemory.keyframe_share
    if "unbounded" not in policies or needed_mb <= settings.budget_mb:
        return policies
    advice = f"unbounded needs --budget-mb {needed_mb + 1:.0f} on this path"
    if "unbounded" in (settings.policy, *(arguments.compare or ())):
        raise InputError(advice)
    print_notes([f"{advice}, so it is left out"])
    return [policy for policy in policies if policy != "unbounded"]


def _run_over_ros(*arguments: Any) -> dict[str, dict[str, Any]]:
    from keepsake_ros.interfaces import provide_interfaces

    provide_interfaces()
    from keepsake_ros.ros.tools.loop import run_over_ros

    return run_over_ros(*arguments)
