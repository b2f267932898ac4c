"""How much of a recording's surfaces a memory holds at the end, where the recording has depth."""

from typing import Any

import numpy as np

from keepsake_ros.evaluation.scores.coverage_pictures import coverage_pictures
from keepsake_ros.evaluation.scores.stretches import Stretches, in_stretches
from keepsake_ros.evaluation.track import Rows, Track
from keepsake_ros.measures.holes import HoleCounts, context_windows, count_holes, unseen_pixels
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures.sheets import evenly

# A longer recording is sampled evenly.
_MOST_FRAMES = 1000
_MOST_WINDOWS = 100
_MOST_TARGETS_PER_WINDOW = 76


def holes_of(track: Track, keyframes: Rows) -> tuple[Stretches, dict[str, Any]]:
    """The holes that these keyframes leave, and pictures of them."""
    rows = np.array(evenly(np.flatnonzero(track.has_depth).tolist(), _MOST_FRAMES))
    frames = track.views(rows)
    unseen = unseen_pixels(frames, track.views(keyframes))
    return in_stretches(*HoleCounts.of(unseen, frames)), coverage_pictures(track, rows, unseen)


def context_holes_of(track: Track, memory: Memory, rule: str, context_size: int) -> Stretches:
    """The holes that are left by the one set that the rule returns for each window of targets."""
    rows = np.flatnonzero(track.has_depth)
    unseen, with_depth = [], []
    for window in evenly(context_windows(track.seconds[rows]), _MOST_WINDOWS):
        targets = np.array(evenly(rows[window].tolist(), _MOST_TARGETS_PER_WINDOW))
        hits = memory.retrieve(
            track.poses[targets],
            context_size,
            rule,
            intrinsics=track.intrinsics[targets],
            joint=True,
        )
        context = track.offered[list(hits.keyframes)]
        counts = count_holes(track.views(targets), track.views(context))
        unseen.append(counts.unseen.sum())
        with_depth.append(counts.with_depth.sum())
    return in_stretches(unseen, with_depth)
