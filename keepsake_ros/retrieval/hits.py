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
    """The k best keyframes for each of N targets, best first.

    Attributes:
        ids: (N,k) keyframe ids, or -1 where `found` is false.
        scores: (N,k), on the rule's own scale, or 0 where `found` is false.
        found: (N,k), false where no further keyframe sees the target. A joint query repeats one
            set in every row, so there it is false where no further keyframe sees any target.
        instance: The memory whose ids these are.
        version: The version of the bank that answered.
        keyframes: The keyframes that were found, by id.
        coverage: (N,) the share of each target that its keyframes see together, from 0 to 1.
            It is NaN for a query by image, which has no pose.
    """

    ids: NDArray[np.int64]
    scores: NDArray[np.float32]
    found: NDArray[np.bool_]
    instance: str
    version: int
    # Only those that were found: a kept answer must not hold a whole old bank in memory.
    keyframes: dict[int, Keyframe] = field(repr=False)
    coverage: NDArray[np.float32]

    @classmethod
    def none(cls, bank: Bank, targets: int, k: int, coverage: float = 0.0) -> "Hits":
        empty = np.empty((targets, 0), np.intp)
        shares = np.full(targets, coverage, np.float32)
        return cls.of(bank, Ranking(empty, empty.astype(float), empty.astype(bool), shares), k)

    @classmethod
    def of(cls, bank: Bank, ranking: Ranking, k: int) -> "Hits":
        """The ranking may be narrower than k."""
        count, width = ranking.rows.shape
        ids, scores = np.full((count, k), NOTHING, np.int64), np.zeros((count, k), np.float32)
        np.copyto(ids[:, :width], bank.ids[ranking.rows], where=ranking.found)
        np.copyto(scores[:, :width], ranking.scores, where=ranking.found)
        rows = np.unique(ranking.rows[ranking.found])
        keyframes = {bank.keyframes[row].id: bank.keyframes[row] for row in rows}
        coverage = np.full(count, np.nan if ranking.coverage is None else ranking.coverage, "f4")
        return cls(ids, scores, ids != NOTHING, bank.instance, bank.version, keyframes, coverage)

    def keyframe(self, target: int, rank: int = 0) -> Keyframe:
        """A target's best keyframe, or a later one. It stays readable after it is evicted.

        Raises:
            NotStoredError: Nothing was found there.
        """
        if not self.found[target, rank]:
            others = f" beyond its {self.found[target].sum()} hits" if rank else ""
            raise NotStoredError(f"nothing stored sees target {target}{others}")
        return self.keyframes[int(self.ids[target, rank])]
