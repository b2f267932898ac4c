"""The default rule: how much of the target's view a keyframe sees, and from how similar a place.

It uses both cameras' intrinsics and whole rotations, so it respects roll and needs no up axis.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.compute.device import downloaded, uploaded
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.retrieval.joint import SECOND_LOOK, best_set
from keepsake_ros.retrieval.neighbours import PER_DEPTH, PER_RADIAN, nearest_keyframes, remoteness
from keepsake_ros.retrieval.rule import Query, Ranking, Rule, blocks, scene_depth_of, trust_of
from keepsake_ros.retrieval.sight import Sight

# The keyframes that are examined for each target, unless k asks for more.
_CANDIDATES = 32
# A joint query looks from this many of its targets, or from two for each pick if that is more.
_JOINT_TARGETS, _MOST_JOINT_TARGETS = 16, 64
# In a joint query, coverage comes first: closeness counts only to this power...
_JOINT_CLOSENESS_POWER = 0.03
# ...and a surface that is shown without depth, or from afar, counts for this share.
_VAGUE_SHARE = 0.3
# Each generation passes on some error.
_COST_PER_GENERATION = 0.1
# So that a dark or outdated keyframe loses even to a trusted one that is much further away.
_TRUST_POWER = 8
# Floors, which keep a poor keyframe's score above zero in float32.
_LEAST_WORTH = 1e-25
_LEAST_NOVELTY = 1e-4


class Frustum(Rule):
    chooses_jointly = True

    def rank(self, query: Query) -> Ranking:
        return self._rank_jointly(query) if query.joint else self._rank_each(query)

    def _rank_each(self, query: Query) -> Ranking:
        bank, device = self.bank, self.bank.poses.device
        candidates, apart = self._candidates(query.poses, query)
        sight = Sight(bank, self.settings, query.poses, query.intrinsics, candidates)
        worth = self._worth(candidates, apart, query.excluded)
        worths, rows = uploaded([torch.from_numpy(worth), torch.tensor(candidates)], device)
        parts = []
        for block in blocks(range(len(candidates)), sight.numbers_per_target, device):
            seen = sight.look(block)
            picks, scores = self._cover(
                seen.shown, worths[block] * seen.same_place, rows[block], query.k
            )
            chosen = torch.zeros_like(seen.same_place).scatter_add_(1, picks, scores.sign())
            parts.append((rows[block].gather(1, picks), scores, seen.coverage(chosen)))
        results = downloaded([torch.cat(part) for part in zip(*parts, strict=True)])
        best_rows, best_scores, coverage = (result.numpy() for result in results)
        return Ranking(best_rows, best_scores, best_scores > 0, coverage)

    def _cover(
        self, shown: torch.Tensor, worth: torch.Tensor, rows: torch.Tensor, k: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """(T,k) picks among the candidates, each scored on what the earlier ones leave unseen.

        Once a target is covered, further picks go to the most different viewpoints.
        """
        share = shown.mean(2)
        score, pick = (share * worth).max(1, keepdim=True)
        picks, scores = [pick], [score]
        if k > 1:
            places = self._places(rows)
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

    def _places(self, rows: torch.Tensor) -> torch.Tensor:
        """(T,C,12) points whose distances are about the keyframes' remoteness from each other."""
        poses = self.bank.poses[rows]
        turns = poses[..., :3, :3].flatten(2) * (PER_RADIAN / math.sqrt(2))
        offsets = poses[..., :3, 3] - poses[:, :1, :3, 3]
        return torch.cat([turns, offsets * (PER_DEPTH / self._scene_depth)], 2).float()

    def _rank_jointly(self, query: Query) -> Ranking:
        count = min(len(query.poses), max(_JOINT_TARGETS, 2 * query.k), _MOST_JOINT_TARGETS)
        some = np.linspace(0, len(query.poses) - 1, count).round().astype(np.intp)
        poses = query.poses[some]
        rows = self._shared_candidates(poses, query)
        candidates = np.broadcast_to(rows, (count, len(rows)))
        sight = Sight(self.bank, self.settings, poses, query.intrinsics[some], candidates)
        seen = sight.look(slice(None))
        # The targets are one path, so a keyframe of any one's place may serve them all.
        on_the_path = seen.same_place.amax(0)[:, None]
        shown = (torch.lerp(seen.sharp, seen.shown, _VAGUE_SHARE) * on_the_path).numpy(force=True)
        apart = remoteness(poses, self.bank.host_poses[rows], self._scene_depth)
        worth = self._worth(candidates, apart * _JOINT_CLOSENESS_POWER, query.excluded)
        values = (shown * worth[:, :, None]).swapaxes(0, 1).reshape(len(rows), -1)
        return best_set(values, rows, query.k)

    def _shared_candidates(self, poses: Floats, query: Query) -> NDArray[np.intp]:
        """Every target's nearest keyframe, then every target's second nearest, and so on."""
        candidates, apart = self._candidates(poses, query)
        if query.excluded is not None:
            apart = np.where(query.excluded[candidates], np.inf, apart)
        in_turns = np.take_along_axis(candidates, apart.argsort(1), axis=1).T.ravel()
        rows, first_turns = np.unique(in_turns, return_index=True)
        return np.sort(rows[first_turns.argsort()[: max(2 * _CANDIDATES, 2 * query.k)]])

    def _candidates(self, poses: Floats, query: Query) -> tuple[NDArray[np.intp], Floats]:
        count = max(_CANDIDATES, 2 * query.k)
        return nearest_keyframes(self.bank, poses, count, self._scene_depth, query.excluded)

    def _worth(
        self, candidates: NDArray[np.intp], apart: Floats, excluded: NDArray[np.bool_] | None
    ) -> NDArray[np.float32]:
        """(N,C): what each candidate would score if it saw the whole of its target."""
        rows, places = np.unique(candidates, return_inverse=True)
        generations = np.array([self.bank.keyframes[row].generation for row in rows])
        generations = generations[places].reshape(candidates.shape)
        later = generations - generations.min(1, keepdims=True)
        worth = np.exp(-apart) * trust_of(self.bank)[candidates] ** _TRUST_POWER
        worth = np.maximum(worth / (1 + _COST_PER_GENERATION * later), _LEAST_WORTH)
        if excluded is not None:
            worth[excluded[candidates]] = 0
        return np.asarray(worth, np.float32)

    @property
    def _scene_depth(self) -> float:
        return scene_depth_of(self.bank, self.settings)
