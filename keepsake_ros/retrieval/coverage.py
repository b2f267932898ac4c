"""How much of each target the keyframes that a rule chose see together."""

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.compute.device import uploaded
from keepsake_ros.retrieval.neighbours import neighbours
from keepsake_ros.retrieval.rule import Query, Ranking, SceneScale
from keepsake_ros.retrieval.sight import Sight
from keepsake_ros.settings.memory import MemorySettings

# The keyframes nearest to a target show what may hide the chosen ones' surfaces from it.
_BYSTANDERS = 2
# Later picks add next to nothing.
_MOST_PICKS = 64


def coverage_of(
    bank: Bank, settings: MemorySettings, query: Query, ranking: Ranking
) -> NDArray[np.float32]:
    """(N,) shares, for a ranking with a row for each target."""
    device, scale = bank.device, SceneScale.of(bank, settings)
    bystanders, _ = neighbours(bank, query.poses, _BYSTANDERS, scale)
    candidates = np.concatenate([ranking.rows[:, :_MOST_PICKS], bystanders], axis=1)
    flags = np.concatenate([ranking.found[:, :_MOST_PICKS], np.zeros(bystanders.shape)], axis=1)
    (chosen,) = uploaded([torch.from_numpy(flags.astype(np.float32))], device)
    sight = Sight(bank, settings, query.poses, query.intrinsics, candidates)
    shares = torch.cat([sight.look(block).coverage(chosen[block]) for block in sight.blocks()])
    return shares.numpy(force=True)
