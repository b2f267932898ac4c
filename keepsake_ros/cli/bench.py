"""Times each feature beside its baseline, in Python, on the command line and over ROS."""

import argparse
import pkgutil
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

from keepsake_ros.cli.options import add_settings, settings_from

# Each names a function that takes a Bench and yields Figures.
_GROUPS = {
    "updates": "bench.library:updates",
    "queries": "bench.library:queries",
    "context": "bench.context:context",
    "snapshots": "bench.library:snapshots",
    "scale": "bench.scale:scale",
    "encoder": "bench.encoding:encoder",
    "recordings": "bench.recordings:images_to_bank",
    "conventions": "bench.recordings:convention_check",
    "commands": "bench.recordings:commands",
    "simulation": "bench.recordings:simulation",
    "ros": "ros.tools.bench:live_node",
}
# The extra that brings each optional package.
_EXTRAS = {"transformers": "bench", "mujoco": "sim"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--quick", action="store_true", help="Fewer cases and repeats, so noisier figures.")
    add("--only", nargs="+", choices=_GROUPS, default=list(_GROUPS), help="Groups to run.")
    add("--recordings", type=Path, nargs="+", default=[], help="In place of a drawn room.")
    add_settings(parser, ("device", "threads", "encoder", "encoder_size", "precision"))


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = settings_from(arguments)
    import torch

    from keepsake_ros.bench.timing import Bench
    from keepsake_ros.compute.device import choose_device, limit_threads

    limit_threads(settings.threads)
    device = choose_device(settings.device)
    cases = {}
    skipped = {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(settings, device, arguments.quick, arguments.recordings, Path(scratch))
        for group in arguments.only:
            print(f"keepsake: timing {group}", file=sys.stderr)
            try:
                figures_of = pkgutil.resolve_name(f"keepsake_ros.{_GROUPS[group]}")
                for figure in figures_of(bench):
                    ratio = figure.baseline_value / figure.value
                    cases[figure.name] = figure._asdict() | {"ratio": ratio}
            except ImportError as error:
                skipped[group] = _what_is_missing(error)
    processor = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
    return {
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "cases": cases,
        "skipped": skipped,
    }


def _what_is_missing(error: ImportError) -> str:
    if error.name in _EXTRAS:
        return f"it needs {error.name}: install keepsake_ros with its [{_EXTRAS[error.name]}] extra"
    return str(error)


def describe(result: dict[str, Any]) -> str:
    width = max(map(len, result["cases"]), default=0)
    lines = [
        f"{result['hardware']}, {result['threads']} thread(s), torch {result['torch']}",
        f"{'':{width}}{'Keepsake':>11}{'baseline':>11}{'':6}{'ratio':>10}  the baseline",
    ]
    for name, case in result["cases"].items():
        note = f" ({case['note']})" if case["note"] else ""
        lines.append(
            f"{name:{width}}{case['value']:11.3f}{case['baseline_value']:11.2f} {case['unit']:5}"
            f"{case['ratio']:9.2f}x  {case['baseline']}{note}"
        )
    lines += [f"Skipped {group}: {why}" for group, why in result["skipped"].items()]
    return "\n".join(lines)
