"""MemCam's rule: the IoU of what two cameras see within a ball around their midpoint."""

import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.geometry.level_views import LevelViews
from keepsake_ros.retrieval.rule import Query, Ranking, Rule, blocks
from keepsake_ros.retrieval.sampling import disc
from keepsake_ros.settings.memory import MemorySettings

RADIUS = 50.0
HALF_ANGLES_DEG = (45.0, 30.0)
_SAMPLES = 1024


class MemCam(Rule):
    def __init__(self, bank: Bank, settings: MemorySettings) -> None:
        super().__init__(bank, settings)
        self._up = settings.up_axis
        self._stored = LevelViews.of(bank.host_poses, self._up, HALF_ANGLES_DEG, bank.device)
        self._columns = disc(_SAMPLES, RADIUS, bank.device)
        self._ceiling = (RADIUS**2 - self._columns.square().sum(0)).sqrt()
        self._floor = -self._ceiling

    def rank(self, query: Query) -> Ranking:
        device = self._columns.device
        targets = LevelViews.of(query.poses, self._up, HALF_ANGLES_DEG, device)
        steps = blocks(range(len(query.poses)), len(self.bank.keyframes) * _SAMPLES, device)
        overlaps = torch.cat([self._overlap(targets.take((block, None))) for block in steps])
        return Ranking.by_score(overlaps.numpy(force=True), query.k, query.excluded)

    def _overlap(self, targets: LevelViews) -> torch.Tensor:
        midpoints = (targets.positions + self._stored.positions) / 2
        # Heights along each upright line are exact, so only two dimensions are sampled.
        low, high = self._within_ball(targets, midpoints)
        stored_low, stored_high = self._within_ball(self._stored, midpoints)
        volumes = (high - low).sum(2) + (stored_high - stored_low).sum(2)
        shared_heights = torch.minimum(high, stored_high) - torch.maximum(low, stored_low)
        intersection = shared_heights.relu_().sum(2)
        return (intersection / (volumes - intersection)).nan_to_num(0)

    def _within_ball(self, views: LevelViews, centres: torch.Tensor) -> list[torch.Tensor]:
        return [z.clamp_(self._floor, self._ceiling) for z in views.spans(centres, self._columns)]
