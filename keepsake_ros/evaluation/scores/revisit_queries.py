"""Retrieval, measured where memory matters: when the camera comes back to a place.

Elsewhere the frame before is the best answer, and every policy has that one.
"""

import math
import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.scores.judge import Distances, Judge
from keepsake_ros.evaluation.scores.stretches import in_stretches
from keepsake_ros.evaluation.track import Rows, Track
from keepsake_ros.geometry.scale import ROOM_DEPTH
from keepsake_ros.measures.holes import seen_shares
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures.sheets import evenly

# A frame shows a target's place if it sees this share of the target's surface...
_LEAST_SEEN_SHARE = 0.5
# ...or, without depth, if it looks the same way from within this share of the scene's depth.
_MOST_DEGREES = 20.0
_MOST_SHIFT = 0.3
# A few hundred points of a target are enough to tell that.
_EVERY_FOURTH_CELL = np.s_[:, 2::4, 2::4]
_MOST_CHUNKS_ASKED = 500
_EXAMPLES = 8


class Question(NamedTuple):
    """The revisits among one chunk's frames, which are asked for just before its update."""

    targets: Rows
    # Frames with lower ids are old. The others are recent, and are left out.
    first_recent_id: int
    # For each target, δ to the nearest old frame, and its mean δ to all of them.
    nearest: Distances
    by_chance: Distances


def find_questions(track: Track, judge: Judge, plan: Plan) -> dict[int, Question]:
    """By the chunk's number. They depend on no policy and no rule."""
    questions = {}
    seconds = track.seconds[track.offered]
    first_ids = np.cumsum(track.chunk_sizes) - track.chunk_sizes
    for number, chunk in evenly(list(enumerate(track.chunks)), _MOST_CHUNKS_ASKED):
        first_id = first_ids[number]
        cutoff = seconds[first_id] - plan.revisit_gap
        old = int(np.searchsorted(seconds[:first_id], cutoff, side="right"))
        if not old:
            continue
        shows = _shows_place(track, track.offered[:first_id], chunk, plan)
        was_seen = shows[:old].any(axis=0)
        has_looked_away = ~shows[old - 1 :].all(axis=0)
        targets = chunk[was_seen & has_looked_away]
        if len(targets):
            distances = judge.distances(track.offered[:old], targets)
            questions[number] = Question(targets, old, distances.min(0), distances.mean(0))
    return questions


def _shows_place(track: Track, earlier: Rows, targets: Rows, plan: Plan) -> NDArray[np.bool_]:
    """(earlier,targets) flags."""
    before, now = track.poses[earlier], track.poses[targets]
    metres = np.linalg.norm(before[:, None, :3, 3] - now[:, :3, 3], axis=2)
    cosines = before[:, :3, 2] @ now[:, :3, 2].T
    is_near = metres < _MOST_SHIFT * (plan.settings.scene_depth or ROOM_DEPTH)
    by_pose: NDArray[np.bool_] = is_near & (cosines > math.cos(math.radians(_MOST_DEGREES)))
    if not track.has_depth[targets].any():
        return by_pose
    views = track.views(targets)
    sparse = views._replace(depths=views.depths[_EVERY_FOURTH_CELL])
    by_depth = seen_shares(sparse, track.views(earlier)) >= _LEAST_SEEN_SHARE
    both_have_depth = track.has_depth[earlier, None] & track.has_depth[targets]
    return np.where(both_have_depth, by_depth, by_pose)


class RevisitQueries:
    """One rule's answers to the questions, as a trial goes on."""

    def __init__(self, rule: str, track: Track, judge: Judge) -> None:
        self._rule = rule
        self._track = track
        self._judge = judge
        self._values: dict[str, list[float]] = defaultdict(list)
        self._seconds_per_target: list[float] = []
        self._answers: list[dict[str, Any]] = []

    def ask(self, memory: Memory, question: Question) -> None:
        track, targets, ids = self._track, question.targets, memory.bank.ids
        is_old = ids < question.first_recent_id
        started = time.perf_counter()
        hits = memory.retrieve(
            track.poses[targets],
            rule=self._rule,
            intrinsics=track.intrinsics[targets],
            exclude=ids[~is_old].tolist(),
        )
        self._seconds_per_target.append((time.perf_counter() - started) / len(targets))

        # Leaving out the misses would reward finding nothing. A miss is worth a random old frame.
        found, retrieved = hits.found[:, 0], track.offered[hits.ids[:, 0]]
        to_retrieved = self._judge.distances(retrieved, targets).diagonal()
        mismatch = np.where(found, to_retrieved, question.by_chance)
        best = question.by_chance
        if is_old.any():
            to_keyframes = self._judge.distances(track.offered[ids[is_old]], targets)
            best = np.minimum(best, to_keyframes.min(0))
        measures = {
            "retention_gap": best - question.nearest,
            "selection_gap": mismatch - best,
            "view_mismatch": mismatch,
            # A recording's frames are stored as they are, so none differs from the truth.
            "memory_corruption": np.zeros(len(targets)),
            "found_share": found,
        }
        for name, values in measures.items():
            self._values[name] += values.tolist()
        for index, target in enumerate(targets.tolist()):
            answer = int(retrieved[index]) if found[index] else None
            self._answers.append(
                {"target": target, "retrieved": answer, "mismatch": float(mismatch[index])}
            )

    def stretches(self) -> dict[str, Any]:
        return {name: in_stretches(values) for name, values in self._values.items()}

    def milliseconds(self) -> float | None:
        """The median time for one target."""
        times = self._seconds_per_target
        return 1000 * float(np.median(times)) if times else None

    def examples(self) -> list[dict[str, Any]]:
        return evenly(self._answers, _EXAMPLES)
