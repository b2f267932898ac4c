"""`keepsake evaluate --rollout`: scores videos that a user's own model generated."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keepsake_ros.cli.sources import print_notes, source_options
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.report.files import short_names, write_results
from keepsake_ros.evaluation.report.tables import as_lines, rollout_rows
from keepsake_ros.settings.combined import Settings
from keepsake_ros.settings.memory import MemorySettings

if TYPE_CHECKING:
    from keepsake_ros.evaluation.rollouts.reading import Rollout
    from keepsake_ros.evaluation.rollouts.scoring import Networks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("generated videos, in place of recordings").add_argument
    add(
        "--rollout",
        type=Path,
        nargs="+",
        action="append",
        metavar="FILE",
        help="VIDEO POSES [TRUE_VIDEO]. Repeat the option for each video.",
    )
    add("--lpips", action="store_true", help="Also measure LPIPS. It needs the [lpips] extra.")
    add(
        "--samples",
        type=int,
        default=32,
        metavar="N",
        help="Frames of each video that the judge and LPIPS see. Default: %(default)d.",
    )


def run(
    arguments: argparse.Namespace, settings: Settings, judging: MemorySettings
) -> dict[str, Any]:
    if arguments.samples < 1:
        raise InputError(f"--samples should be at least 1, not {arguments.samples}")
    rollouts = _opened(arguments, settings)

    from keepsake_ros.evaluation.caveats import rollout_caveats
    from keepsake_ros.evaluation.report.page import rollouts_page
    from keepsake_ros.evaluation.rollouts.scoring import score, summarise
    from keepsake_ros.measures.revisits import INDOOR_DEPTH

    has_truth = any(rollout.has_truth for rollout in rollouts.values())
    networks = _networks(arguments, settings, judging if has_truth else None)
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows, examples = [], {}
    for name, rollout in rollouts.items():
        scores, examples[name] = score(rollout, networks, settings.scene_depth or INDOOR_DEPTH)
        rows.append({"name": name, **scores, "notes": rollout.notes})

    result: dict[str, Any] = {
        "judge": arguments.judge if networks.judge else None,
        "rollouts": rows,
        "summary": summarise(rows),
        "caveats": rollout_caveats(rows, has_lpips=arguments.lpips),
    }
    print_notes(result["caveats"])
    files = write_results(arguments.out, result, rows, rollouts_page(result, examples))
    return result | {"files": files}


def describe(result: dict[str, Any]) -> str:
    return "\n".join([*as_lines(rollout_rows(result)), "", f"See {result['files']['html']}"])


def _opened(arguments: argparse.Namespace, settings: Settings) -> dict[str, "Rollout"]:
    """By name. Opening them all first finds a bad one before the work."""
    if any(len(files) not in (2, 3) for files in arguments.rollout) or arguments.trajectory:
        raise InputError("give each video as --rollout VIDEO POSES [TRUE_VIDEO]")
    videos = [files[0].absolute() for files in arguments.rollout]
    if len(set(videos)) < len(videos):
        raise InputError("a video is given twice")

    from keepsake_ros.evaluation.rollouts.reading import Rollout

    options = source_options(arguments, settings)
    rollouts = [Rollout(options, settings, *files) for files in arguments.rollout]
    return dict(zip(short_names(videos), rollouts, strict=True))


def _networks(
    arguments: argparse.Namespace, settings: Settings, judging: MemorySettings | None
) -> "Networks":
    import torch

    from keepsake_ros.compute.device import choose_device, usable_cores
    from keepsake_ros.encoder.encoder import Encoder
    from keepsake_ros.evaluation.rollouts.scoring import Networks
    from keepsake_ros.measures.lpips import Lpips

    torch.set_num_threads(settings.threads or usable_cores())
    device = choose_device(settings.device)
    judge = Encoder(judging, device) if judging and judging.encoder != "none" else None
    return Networks(judge, Lpips(device) if arguments.lpips else None, arguments.samples)
