"""WorldMem's rule: greedily cover what the target sees, preferring recent keyframes."""

import math

import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.geometry.level_views import LevelViews
from keepsake_ros.retrieval.rule import Query, Ranking, block_size
from keepsake_ros.retrieval.sampling import ball
from keepsake_ros.settings.memory import MemorySettings

RADIUS = 30.0
HALF_ANGLES_DEG = (52.5, 37.5)
AGE_PENALTY = 0.2
_SAMPLES = 8192


class WorldMem:
    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        device = bank.poses.device
        self._up = settings.up_axis
        self._stored = LevelViews.of(bank.host_poses, self._up, HALF_ANGLES_DEG, device)
        self._points = ball(_SAMPLES, RADIUS, device)
        ages = torch.from_numpy(1 - bank.ids / bank.next_id).to(device)
        self._penalty = AGE_PENALTY * ages

    def rank(self, query: Query) -> Ranking:
        targets = LevelViews.of(query.poses, self._up, HALF_ANGLES_DEG, self._points.device)
        count = len(query.poses)
        if query.joint:
            return Ranking.joined([self._cover(targets, query)] * count)
        each = [self._cover(targets.take(slice(row, row + 1)), query) for row in range(count)]
        return Ranking.joined(each)

    def _cover(self, targets: LevelViews, query: Query) -> Ranking:
        """One row of picks for the union of what the targets see around the first of them."""
        centre = targets.positions[0]
        size = block_size(_SAMPLES, centre.device)
        blocks = (targets.take(slice(i, i + size)) for i in range(0, len(targets.sides), size))
        wanted = torch.stack([block.see(centre, self._points).amax(0) for block in blocks]).amax(0)
        seen = self._stored.see(centre, self._points[:, wanted.bool()])

        bias = -self._penalty
        if query.excluded is not None:
            bias.masked_fill_(torch.from_numpy(query.excluded).to(bias.device), -math.inf)
        anything_sees = (seen.sum(1).bool() & bias.isfinite()).any()
        uncovered = seen.new_ones(seen.shape[1])
        rows, scores = [], []
        for _ in range(query.k):
            score, row = (seen @ uncovered / uncovered.sum().clamp(min=1) + bias).max(0, True)
            rows.append(row)
            scores.append(score)
            bias.index_fill_(0, row, -math.inf)
            uncovered *= 1 - seen[row][0]
        best = torch.stack(scores, 1).float()
        found = (best.isfinite() & anything_sees).numpy(force=True)
        return Ranking(torch.stack(rows, 1).numpy(force=True), best.numpy(force=True), found)
