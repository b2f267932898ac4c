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
        self._costs, self._rents = costs, rents
        self.rows = list(dict.fromkeys([*fixed, *rows]))
        self._fixed = len(fixed)
        # Dearer than any row, for columns that have no second choice.
        self._unserved = 2 * costs.max(0)
        # For each column: the slot of its cheapest chosen row, that cost, and the next cheapest.
        self._nearest = np.zeros(costs.shape[1], np.intp)
        self._best, self._second = self._unserved.copy(), self._unserved.copy()
        self._stale = np.ones(costs.shape[1], bool)

    def add(self, row: int) -> None:
        self.rows.append(row)
        self._note(row)

    def resize(self, count: int) -> None:
        """Adds the most useful rows or removes the least, one at a time."""
        costs, rows = self._costs, self.rows
        while len(rows) > count:
            nearest, best, second = self._nearest_two()
            loss = np.bincount(nearest, second - best, len(rows)) - self._rents[rows]
            slot = self._fixed + int(loss[self._fixed :].argmin())
            self._note(rows.pop(slot))
            nearest -= nearest > slot
        if len(rows) < count:
            best = costs[rows].min(0) if rows else self._unserved
            barred = self._rents.copy()
            barred[rows] = np.inf
            while len(rows) < count:
                self.add(int((np.minimum(costs, best).sum(1) + barred).argmin()))
                best, barred[rows[-1]] = np.minimum(best, costs[rows[-1]]), np.inf

    def swap(self) -> None:
        """Makes the best exchanges of a chosen row for another, until none gains."""
        rows, fixed = self.rows, self._fixed
        others = np.setdiff1d(np.arange(len(self._costs)), rows, assume_unique=True)
        for _ in range(
            _MOST_SWAPS if len(rows) > fixed and len(others) and self._costs.size else 0
        ):
            nearest, best, second = self._nearest_two()
            # Sorted by who serves them, the columns of one chosen row can be summed as a run.
            order = nearest.argsort()
            counts = np.bincount(nearest, minlength=len(rows))
            offered = self._costs[others].take(order, axis=1)
            with_both = np.minimum(offered, best[order])
            orphaned = np.minimum(offered, second[order], out=offered)
            orphaned -= with_both
            change = np.zeros((len(others), len(rows)), np.float32)
            change[:, counts > 0] = np.add.reduceat(
                orphaned, (counts.cumsum() - counts)[counts > 0], 1
            )
            total = float(best.sum())
            change += (with_both.sum(1) - total + self._rents[others])[:, None] - self._rents[rows]
            change[:, :fixed] = np.inf
            other, slot = divmod(int(change.argmin()), len(rows))
            if change[other, slot] >= -_LEAST_GAIN * total:
                return
            rows[slot], others[other] = int(others[other]), rows[slot]
            self._note(rows[slot])
            self._note(others[other])
            # A row that gains in no exchange now seldom does after this one.
            others = others[change.min(1) < 0]

    def _note(self, row: int) -> None:
        """A row that comes or goes changes only the columns that it serves first or second."""
        self._stale |= self._costs[row] <= self._second

    def _nearest_two(self) -> tuple[NDArray[np.intp], Costs, Costs]:
        stale = np.flatnonzero(self._stale)
        if len(stale):
            chosen = self._costs.T[stale].take(self.rows, axis=1)
            nearest = chosen.argmin(1)
            cells = np.arange(len(stale)), nearest
            self._nearest[stale], self._best[stale] = nearest, chosen[cells]
            chosen[cells] = self._unserved[stale]
            self._second[stale], self._stale[stale] = chosen.min(1), False
        return self._nearest, self._best, self._second
