"""Runs a simulator, the memory and a generator in a loop, and scores what was generated."""

import argparse
import json
import time
from contextlib import closing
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
from keepsake_ros.simulation.settings import SimulatorSettings
from keepsake_ros.text import printable

_COMPARED = ["unbounded", "fifo", "keepsake"]
_COLUMNS = {
    "PSNR": ("truth", "psnr"),
    "SSIM": ("truth", "ssim"),
    "LPIPS": ("truth", "lpips"),
    "revisit PSNR": ("revisit_psnr",),
    "trip SSIM": ("round_trip", "ssim"),
    "trip LPIPS": ("round_trip", "lpips"),
    "corruption": ("memory_corruption",),
    "mismatch": ("view_mismatch",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = f"Other policies to run. With the reference generator: {' '.join(_COMPARED)}."
    add("--compare", nargs="*", metavar="POLICY", help=text)
    add("--ros", action="store_true", help="Run the three nodes, each in its own process.")
    add("--out", type=Path, metavar="DIR", help="Default: a folder in keepsake_simulation.")
    add("--no-video", action="store_true", help="Do not write the side-by-side video.")
    add("--clips", action="store_true", help="Also write clips for FVD tools and VBench.")
    add("--lpips", action="store_true", help="Also measure LPIPS. It needs the [lpips] extra.")
    add("--judge", default=JUDGE, help=f"The judge's encoder, or none. Default: {JUDGE}.")
    text = "Frames that the judge and LPIPS see. Default: 16."
    add("--samples", type=int, default=16, metavar="N", help=text)
    add_options(parser.add_argument_group("the simulator"), SimulatorSettings)
    names = GeneratorSettings.fields.keys() - {"seed"}
    add_options(parser.add_argument_group("the generator"), GeneratorSettings, sorted(names))
    add_settings(parser, [*(n for n in MemorySettings.fields if n != "up_axis"), "threads"])


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    started, settings = time.monotonic(), settings_from(arguments)
    world = SimulatorSettings.parse(given_options(arguments, SimulatorSettings))
    generator = GeneratorSettings.parse(given_options(arguments, GeneratorSettings))
    policies = _policies(arguments, settings, generator.generator == REFERENCE)
    if arguments.samples < 1:
        raise InputError(f"--samples should be 1 or more, not {arguments.samples}")
    name = f"{Path(world.path).stem}_{settings.policy}_{world.seed}"
    out = arguments.out or Path("keepsake_simulation", name)
    if arguments.clips and (out / "clips").exists():
        raise InputError(f"{out / 'clips'} exists: remove it, or choose another --out")

    from keepsake_ros.compute.device import choose_device, limit_threads, usable_cores
    from keepsake_ros.encoder.encoder import Encoder
    from keepsake_ros.generation.loading import load_generator
    from keepsake_ros.intake.queues import QueuedMemory
    from keepsake_ros.simulation.loop import run_in_process
    from keepsake_ros.simulation.paths import ROUND_TRIPS
    from keepsake_ros.simulation.quality import Lpips
    from keepsake_ros.simulation.report import Report
    from keepsake_ros.simulation.scores import Exam
    from keepsake_ros.simulation.simulator import Simulator

    settings = settings.replace(threads=settings.threads or usable_cores(), up_axis=world.up_axis)
    limit_threads(settings.threads)
    device = choose_device(settings.device)
    with Simulator(world) as simulator:
        # Each keyframe has three bytes of colour and two of depth a pixel.
        needed_mb = len(simulator.poses) * (5 * world.width * world.height + 128) / 1e6
        needed_mb /= QueuedMemory.keyframe_share if arguments.ros else 1
        if "unbounded" in policies and needed_mb > settings.budget_mb:
            advice = f"unbounded needs --budget-mb {needed_mb + 1:.0f} on this path"
            if "unbounded" in (settings.policy, *(arguments.compare or ())):
                raise InputError(advice)
            print_notes([f"{advice}, so it is left out"])
            policies.remove("unbounded")
        generators = {policy: load_generator(generator) for policy in policies}
        lpips = Lpips(device) if arguments.lpips else None
        judge = None
        if arguments.judge != "none":
            judge = Encoder(
                MemorySettings.parse({"encoder": arguments.judge, "pooling": "class"}), device
            )
        exam = Exam(simulator, world.path in ROUND_TRIPS, judge, lpips, arguments.samples)
        out.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not leave an earlier one's files beside its own.
        for earlier in ("results.json", "revisit.png", "side_by_side.mp4"):
            (out / earlier).unlink(missing_ok=True)
        with closing(
            Report(exam, policies, out, not arguments.no_video, arguments.clips)
        ) as report:
            if arguments.ros:
                retained = _run_over_ros(world, settings, generator, generators, report)
            else:
                retained = run_in_process(simulator, settings, generator, generators, report)
            files = report.finish()
    scores = {p: report.scores[p].result() | {"retained": retained[p]} for p in policies}
    result = {
        "path": world.path,
        "seed": world.seed,
        "policy": settings.policy,
        "budget": settings.budget,
        "generator": generator.generator,
        "frames": len(simulator.poses),
        "revisits": len(exam.pairs),
        **scores[settings.policy],
        "policies": scores,
        "files": files | {"results": str((out / "results.json").absolute())},
        "wall_seconds": time.monotonic() - started,
    }
    with written_whole(out / "results.json") as file:
        file.write(json.dumps(result).encode())
    return result


def describe(result: dict[str, Any]) -> str:
    def value(scores: Any, keys: tuple[str, ...]) -> Any:
        return value(scores.get(keys[0]), keys[1:]) if keys and scores else scores

    rows = result["policies"]
    columns = {name: keys for name, keys in _COLUMNS.items() if value(result, keys) is not None}
    width = max(map(len, rows)) + 1
    lines = [
        f"{printable(result['path'])}, seed {result['seed']}: {result['frames']} frames, "
        f"{result['revisits']} revisits. Plain PSNR and SSIM are against the simulator's frames.",
        f"{'':{width}}{'kept':>6}" + "".join(f"{name:>13}" for name in columns),
    ]
    for policy, scores in rows.items():
        cells = (value(scores, keys) for keys in columns.values())
        text = "".join(f"{'-':>13}" if cell is None else f"{cell:13.3f}" for cell in cells)
        lines.append(f"{policy:{width}}{len(scores['retained']):6}{text}")
    return "\n".join([*lines, *(f"See {path}" for path in result["files"].values())])


def _policies(arguments: argparse.Namespace, settings: Settings, is_reference: bool) -> list[str]:
    if arguments.ros and arguments.compare:
        raise InputError("--ros runs one memory: leave out --compare")
    # Each policy needs its own generator, and a real one may fill the GPU.
    by_default = arguments.compare is None and is_reference and not arguments.ros
    others = _COMPARED if by_default else arguments.compare
    checked = (settings.replace(policy=policy).policy for policy in others or ())
    return list(dict.fromkeys([*checked, settings.policy]))


def _run_over_ros(*arguments: Any) -> dict[str, list[int]]:
    from keepsake_ros.interfaces import provide_interfaces

    provide_interfaces()
    from keepsake_ros.ros.tools.loop import run_over_ros

    return run_over_ros(*arguments)
