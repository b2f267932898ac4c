"""WorldMem's rule: greedily cover what the target sees, preferring recent keyframes."""

import math

import numpy as np
import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.compute.device import downloaded, uploaded
from keepsake_ros.geometry.level_views import LevelViews
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.retrieval.rule import Query, Ranking, Rule, blocks
from keepsake_ros.retrieval.sampling import ball
from keepsake_ros.settings.memory import MemorySettings

RADIUS = 30.0
HALF_ANGLES_DEG = (52.5, 37.5)
AGE_PENALTY = 0.2
_SAMPLES = 8192
# A level camera sees the most: 17.8% of the ball. The samples' unevenness adds a little.
_MOST_SEEN_BY_ONE = 1536


class WorldMem(Rule):
    chooses_jointly = True

    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        super().__init__(bank, settings)
        self._device = bank.device
        self._stored = self._views(bank.host_poses)
        self._points = ball(_SAMPLES, RADIUS, self._device)

    def rank(self, query: Query) -> Ranking:
        targets, count = self._views(query.poses), len(query.poses)
        bias = -AGE_PENALTY * (1 - self.bank.ids / self.bank.next_id)
        if query.excluded is not None:
            bias[query.excluded] = -math.inf
        (biases,) = uploaded([torch.from_numpy(bias)], self._device)

        if query.joint and count > 1:
            # What any target sees, around the first of them.
            centres = targets.positions[:1]
            steps = blocks(range(count), _SAMPLES, self._device)
            wanted = self._points.new_zeros(_SAMPLES)
            for block in steps:
                wanted = wanted.maximum(targets.take(block).see(centres, self._points).amax(0))
            parts = [self._cover(centres, self._points[None], wanted[None], biases, query.k)]
        else:
            steps = blocks(range(count), len(bias) * _MOST_SEEN_BY_ONE, self._device)
            parts = [self._cover_each(targets.take(block), biases, query.k) for block in steps]
        results = downloaded([torch.cat(part) for part in zip(*parts, strict=True)])
        rows, scores, anything_sees = (result.numpy() for result in results)
        return Ranking(rows, scores, np.isfinite(scores) & anything_sees)

    def _views(self, poses: Floats) -> LevelViews:
        return LevelViews.of(poses, self.settings.up_axis, HALF_ANGLES_DEG, self._device)

    def _cover_each(
        self, targets: LevelViews, bias: torch.Tensor, k: int
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Only the points that a target sees are tested, gathered without reading anything back."""
        seen = targets.see(targets.positions, self._points)
        # The seen points go to the places from 1 on, and all others to place 0, which is dropped.
        places = seen.cumsum(1).mul_(seen).clamp_(max=_MOST_SEEN_BY_ONE).long()
        every_point = torch.arange(_SAMPLES, device=self._device).expand_as(places)
        index = places.new_zeros(len(seen), _MOST_SEEN_BY_ONE + 1).scatter_(1, places, every_point)
        wanted = every_point[:, :_MOST_SEEN_BY_ONE] < seen.sum(1, keepdim=True)
        points = self._points[:, index[:, 1:]].transpose(0, 1)
        return self._cover(targets.positions, points, wanted.float(), bias, k)

    def _cover(
        self,
        centres: torch.Tensor,
        points: torch.Tensor,
        wanted: torch.Tensor,
        bias: torch.Tensor,
        k: int,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For (T,P) wanted points among (T,3,P) around (T,3) centres.

        Returns (T,k) rows and scores, and (T,1) flags for whether any keyframe sees any of them.
        """
        steps = blocks(range(len(bias)), wanted.numel(), self._device)
        around = centres[:, None], points.transpose(0, 1)[:, :, None]
        seen = torch.cat([self._stored.take(block).see(*around) for block in steps], 1)
        bias, uncovered = bias.repeat(len(seen), 1), wanted[:, None].clone()
        overlaps = (uncovered @ seen.mT)[:, 0]
        anything_sees = ((overlaps > 0) & bias.isfinite()).any(1, keepdim=True)
        rows, scores = [], []
        for _ in range(k):
            shares = (uncovered @ seen.mT)[:, 0] / uncovered.sum(2).clamp(min=1)
            score, row = (shares + bias).max(1, keepdim=True)
            rows.append(row)
            scores.append(score)
            bias.scatter_(1, row, -math.inf)
            uncovered *= 1 - seen.gather(1, row[..., None].expand_as(uncovered))
        return torch.cat(rows, 1), torch.cat(scores, 1), anything_sees
