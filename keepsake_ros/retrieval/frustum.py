"""The default rule: how much of the target's view a keyframe sees, and from how similar a place.

It uses both cameras' intrinsics and whole rotations, so it respects roll and needs no up axis.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.generations import inherited_error
from keepsake_ros.compute.device import downloaded, uploaded
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.retrieval.joint import SECOND_LOOK, best_set
from keepsake_ros.retrieval.neighbours import (
    EXCLUDED,
    PER_RADIAN,
    PER_TRAVEL,
    neighbours,
    remoteness,
)
from keepsake_ros.retrieval.rule import Query, Ranking, Rule, SceneScale, trust_of
from keepsake_ros.retrieval.sight import Seen, Sight
from keepsake_ros.settings.memory import MemorySettings

# The keyframes that are examined for each target, unless k asks for more.
_CANDIDATES, _LEAST_CANDIDATES = 32, 4
_MOST_JOINT_CANDIDATES = 96
# A joint query looks from this many of its targets, or from two for each pick if that is more.
_JOINT_TARGETS, _MOST_JOINT_TARGETS = 10, 64
# In a joint query, closeness counts to this power: among observed keyframes, where coverage comes
# first, and among generated ones, which agree with each other only from nearby.
_JOINT_CLOSENESS_POWERS = (0.03, 1.5)
# In a joint query, a surface that is shown without depth, or from afar, counts for this share.
_VAGUE_SHARE = 0.1
# What speaks against a generated keyframe, beside an observed one.
_GENERATED_COST = 0.1
# So that a dark or outdated keyframe loses even to a trusted one that is much further away.
_TRUST_POWER = 8
# Floors, which keep a poor keyframe's score above zero in float32.
_LEAST_WORTH = 1e-25
_LEAST_NOVELTY = 1e-4


class Frustum(Rule):
    chooses_jointly = True

    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        super().__init__(bank, settings)
        self._scale = SceneScale.of(bank, settings)
        self._own_handicaps = _handicaps_of(bank)

    def rank(self, query: Query) -> Ranking:
        return self._rank_jointly(query) if query.joint else self._rank_each(query)

    def _rank_each(self, query: Query) -> Ranking:
        bank, device = self.bank, self.bank.device
        handicaps = self._handicaps(query.excluded)
        count = _candidates_for(query.k)
        candidates, apart = neighbours(bank, query.poses, count, self._scale, handicaps)
        sight = Sight(bank, self.settings, query.poses, query.intrinsics, candidates)
        worth = _worth(apart, handicaps[candidates])
        examined, indices = np.unique(candidates, return_inverse=True)
        arrays = worth, examined, indices.reshape(candidates.shape), bank.columns.poses[examined]
        worths, rows, among, poses = uploaded(list(map(torch.from_numpy, arrays)), device)
        parts = []
        for block in sight.blocks():
            seen = sight.look(block)
            picks, scores = self._cover(
                seen.shown, worths[block] * seen.same_place, poses[among[block]], query.k
            )
            chosen = torch.zeros_like(seen.same_place).scatter_add_(1, picks, scores.sign())
            parts.append((rows[among[block].gather(1, picks)], scores, seen.coverage(chosen)))
        results = downloaded([torch.cat(part) for part in zip(*parts, strict=True)])
        best_rows, best_scores, coverage = (result.numpy() for result in results)
        return Ranking(best_rows, best_scores, best_scores > 0, coverage)

    def _cover(
        self, shown: torch.Tensor, worth: torch.Tensor, poses: torch.Tensor, k: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """(T,k) picks among the candidates, each scored on what the earlier ones leave unseen.

        Once a target is covered, further picks go to the most different viewpoints.
        """
        share = shown.mean(2)
        score, pick = (share * worth).max(1, keepdim=True)
        picks, scores = [pick], [score]
        if k > 1:
            places = self._places(poses)
            unseen, novelty = torch.ones_like(shown[:, :1]), torch.ones_like(worth)
            for _ in range(k - 1):
                worth = worth.scatter(1, pick, 0)
                unseen *= 1 - shown.take_along_dim(pick[..., None], 1)
                apart = (places - places.take_along_dim(pick[..., None], 1)).norm(dim=2)
                novelty = torch.minimum(novelty, 1 + _LEAST_NOVELTY - torch.exp(-apart))
                fresh = (shown * unseen).mean(2)
                value = torch.lerp(fresh, share * novelty, SECOND_LOOK) * worth
                score, pick = value.max(1, keepdim=True)
                picks.append(pick)
                scores.append(score)
        return torch.cat(picks, 1), torch.cat(scores, 1)

    def _places(self, poses: torch.Tensor) -> torch.Tensor:
        """(T,C,12) points whose distances are about the keyframes' remoteness from each other."""
        turns = poses[..., :3, :3].flatten(2) * (PER_RADIAN / math.sqrt(2))
        offsets = poses[..., :3, 3] - poses[:, :1, :3, 3]
        return torch.cat([turns, offsets * (PER_TRAVEL / self._scale.travel)], 2).float()

    def _rank_jointly(self, query: Query) -> Ranking:
        count = min(len(query.poses), max(_JOINT_TARGETS, 2 * query.k), _MOST_JOINT_TARGETS)
        some = np.linspace(0, len(query.poses) - 1, count).round().astype(np.intp)
        poses = query.poses[some]
        handicaps = self._handicaps(query.excluded)
        rows = self._shared_candidates(poses, query.k, handicaps)
        candidates = np.broadcast_to(rows, (count, len(rows)))
        sight = Sight(self.bank, self.settings, poses, query.intrinsics[some], candidates)
        parts = [sight.look(block) for block in sight.blocks()]
        seen = Seen._make(torch.cat(part) for part in zip(*parts, strict=True))
        # The targets are one path, so a keyframe of any one's place may serve them all.
        on_the_path = seen.same_place.amax(0)[:, None]
        shown = (torch.lerp(seen.sharp, seen.shown, _VAGUE_SHARE) * on_the_path).numpy(force=True)
        apart = remoteness(poses, self.bank.columns.poses[rows], self._scale)
        generated = np.mean(self.bank.columns.generations[rows] > 0)
        power = np.interp(generated, (0, 1), _JOINT_CLOSENESS_POWERS)
        worth = _worth(apart * power, handicaps[rows])
        values = (shown * worth[:, :, None]).swapaxes(0, 1).reshape(len(rows), -1)
        return best_set(values, rows, query.k)

    def _shared_candidates(self, poses: Floats, k: int, handicaps: Floats) -> NDArray[np.intp]:
        """Every target's own candidates, with fewer for each if there would be too many."""
        most = max(_MOST_JOINT_CANDIDATES, _candidates_for(k))
        if len(handicaps) <= most:
            return np.arange(len(handicaps))
        count = _candidates_for(k)
        while True:
            rows = np.unique(neighbours(self.bank, poses, count, self._scale, handicaps)[0])
            if len(rows) <= most or count <= max(k, _LEAST_CANDIDATES):
                return rows
            count = max(count // 2, k)

    def _handicaps(self, excluded: NDArray[np.bool_] | None) -> Floats:
        own = self._own_handicaps
        return own if excluded is None else np.where(excluded, EXCLUDED, own)


def _handicaps_of(bank: Bank) -> Floats:
    """(B,): what speaks against each keyframe wherever the target is, as further remoteness."""
    trust, generations = trust_of(bank), bank.columns.generations
    youngest = generations.min()
    # Most keyframes have none, and a building's worth of logarithms would delay the query.
    rows = np.flatnonzero((trust != 1) | (generations != youngest))
    handicaps = np.zeros(len(trust))
    handicaps[rows] = -_TRUST_POWER * np.log(np.maximum(trust[rows], _LEAST_WORTH))
    handicaps[rows] += _GENERATED_COST * (
        inherited_error(generations[rows]) - inherited_error(youngest)
    )
    return handicaps


def _candidates_for(k: int) -> int:
    return max(_CANDIDATES, k + _CANDIDATES // 2)


def _worth(apart: Floats, handicaps: Floats) -> NDArray[np.float32]:
    """What a keyframe would score if it saw the whole of its target."""
    worth = np.maximum(np.exp(-apart - handicaps), _LEAST_WORTH) * (handicaps < EXCLUDED)
    return np.asarray(worth, np.float32)
