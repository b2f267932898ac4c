"""Times each feature beside a plain per-pair reading of the method."""

import argparse
from typing import Any

from keepsake_ros.cli.options import add_settings, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="Fewer repeats, so noisier figures.")
    add_settings(parser, ("device", "threads"))


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = settings_from(arguments)
    from keepsake_ros.bench.cases import run_cases

    return run_cases(settings, seconds_each=0.1 if arguments.quick else 2.0)


def describe(result: dict[str, Any]) -> str:
    lines = [
        f"{result['hardware']}, {result['threads']} thread(s), torch {result['torch']}. Medians:",
        f"{'':24}{'Keepsake':>12}{'baseline':>14}{'ratio':>9}  the baseline",
    ]
    for name, case in result["cases"].items():
        lines.append(
            f"{name:24}{case['ms']:9.3f} ms{case['baseline_ms']:11.1f} ms"
            f"{case['speedup']:8.1f}x  {case['baseline']}"
        )
    return "\n".join(lines)
