"""The answer to a query."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.errors import NotStoredError
from keepsake_ros.retrieval.rule import Ranking

NOTHING = -1


@dataclass(frozen=True, eq=False)
class Hits:
    """(N,k) arrays, best first. Where `found` is false, the id is -1 and the score 0."""

    ids: NDArray[np.int64]
    scores: NDArray[np.float32]
    found: NDArray[np.bool_]
    instance: str
    version: int
    # Only the keyframes that were found: a kept answer must not hold a whole old bank in memory.
    keyframes: dict[int, Keyframe] = field(repr=False)

    @classmethod
    def none(cls, bank: Bank, targets: int, k: int) -> "Hits":
        empty = np.empty((targets, 0), np.int64)
        return cls.of(bank, Ranking(empty, empty.astype(np.float32), empty.astype(bool)), k)

    @classmethod
    def of(cls, bank: Bank, ranking: Ranking, k: int) -> "Hits":
        """The ranking may be narrower than k."""
        ids, scores, found = (
            bank.ids[ranking.rows],
            ranking.scores.astype(np.float32),
            ranking.found,
        )
        if not found.all():
            ids[~found], scores[~found] = NOTHING, 0
        if missing := k - ids.shape[1]:
            columns = ((0, 0), (0, missing))
            ids = np.pad(ids, columns, constant_values=NOTHING)
            scores, found = np.pad(scores, columns), np.pad(found, columns)
        keyframes = {id: bank[id] for id in sorted(set(ids.ravel().tolist())) if id >= 0}
        return cls(ids, scores, found, bank.instance, bank.version, keyframes)

    def keyframe(self, target: int, rank: int = 0) -> Keyframe:
        """Stays readable after the memory has evicted it."""
        if not self.found[target, rank]:
            others = f" beyond its {self.found[target].sum()} hits" if rank else ""
            raise NotStoredError(f"nothing stored sees target {target}{others}")
        return self.keyframes[int(self.ids[target, rank])]
