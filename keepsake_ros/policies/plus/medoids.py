"""Chooses the rows that serve a cost matrix's columns most cheaply, by deletions and swaps."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Costs: TypeAlias = NDArray[np.float32]
# Smaller gains, as a share of the total, are not worth sending a new image to every client.
_LEAST_GAIN = 1e-4
_MOST_SWAPS = 32


class Medoids:
    """Each column costs its least chosen entry, and each chosen row its rent."""

    def __init__(
        self, costs: Costs, rents: Costs, rows: Iterable[int], fixed: Sequence[int]
    ) -> None:
        """`rows` are chosen at the start. `fixed` ones are too, and are never removed."""
        self._costs = costs
        self._rents = rents
        self.rows = list(dict.fromkeys([*fixed, *rows]))
        self._fixed = len(fixed)
        # Dearer than any row, for columns that have no second choice.
        self._unserved = 2 * costs.max(0)
        # For each column: the slot of its cheapest chosen row, that cost, and the next cheapest.
        self._nearest = np.zeros(costs.shape[1], np.intp)
        self._best = self._unserved.copy()
        self._second = self._unserved.copy()
        self._stale = np.ones(costs.shape[1], bool)

    def add(self, row: int) -> None:
        self.rows.append(row)
        self._note(row)

    def resize(self, count: int) -> None:
        """Adds the most useful rows or removes the least, one at a time."""
        while len(self.rows) > count:
            slot = self._fixed + int(self.losses()[self._fixed :].argmin())
            self._note(self.rows.pop(slot))
            self._nearest[self._nearest > slot] -= 1
        if len(self.rows) < count:
            self._grow(count)

    def losses(self) -> NDArray[np.float64]:
        """For each chosen row: how much the total would rise without it."""
        nearest, best, second = self._nearest_two()
        return np.asarray(
            np.bincount(nearest, second - best, len(self.rows)) - self._rents[self.rows]
        )

    def swap(self) -> None:
        """Makes the best exchanges of a chosen row for another, until none gains."""
        if len(self.rows) == self._fixed or not self._costs.size:
            return
        others = np.setdiff1d(np.arange(len(self._costs)), self.rows, assume_unique=True)
        for _ in range(_MOST_SWAPS):
            if not len(others):
                return
            changes = self._changes_by_exchange(others)
            other, slot = divmod(int(changes.argmin()), len(self.rows))
            if changes[other, slot] >= -_LEAST_GAIN * self._best.sum():
                return
            self.rows[slot], others[other] = int(others[other]), self.rows[slot]
            self._note(self.rows[slot])
            self._note(others[other])
            # A row that gains in no exchange now seldom does after this one.
            others = others[changes.min(1) < 0]

    def _grow(self, count: int) -> None:
        best = self._costs[self.rows].min(0) if self.rows else self._unserved
        rents = self._rents.copy()
        rents[self.rows] = np.inf
        while len(self.rows) < count:
            row = int((np.minimum(self._costs, best).sum(1) + rents).argmin())
            self.add(row)
            best = np.minimum(best, self._costs[row])
            rents[row] = np.inf

    def _changes_by_exchange(self, others: NDArray[np.int64]) -> Costs:
        """How the total changes if each of the others takes each slot, as in FastPAM."""
        nearest, best, second = self._nearest_two()
        # Sorted by who serves them, the columns of one chosen row can be summed as a run.
        order = nearest.argsort()
        counts = np.bincount(nearest, minlength=len(self.rows))
        starts = counts.cumsum() - counts
        offered = self._costs[others].take(order, axis=1)
        with_both = np.minimum(offered, best[order])
        by_removal = np.minimum(offered, second[order]) - with_both
        by_addition = with_both.sum(1) - best.sum() + self._rents[others]
        changes = np.zeros((len(others), len(self.rows)), np.float32)
        changes[:, counts > 0] = np.add.reduceat(by_removal, starts[counts > 0], axis=1)
        changes += by_addition[:, None] - self._rents[self.rows]
        changes[:, : self._fixed] = np.inf
        return changes

    def _note(self, row: int) -> None:
        """A row that comes or goes changes only the columns that it serves first or second."""
        self._stale |= self._costs[row] <= self._second

    def _nearest_two(self) -> tuple[NDArray[np.intp], Costs, Costs]:
        stale = np.flatnonzero(self._stale)
        if len(stale):
            chosen = self._costs.T[stale].take(self.rows, axis=1)
            nearest = chosen.argmin(1)
            cells = np.arange(len(stale)), nearest
            self._nearest[stale] = nearest
            self._best[stale] = chosen[cells]
            chosen[cells] = self._unserved[stale]
            self._second[stale] = chosen.min(1)
            self._stale[stale] = False
        return self._nearest, self._best, self._second
