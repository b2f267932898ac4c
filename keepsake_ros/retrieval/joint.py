"""Chooses one set of keyframes that serves many needs at once."""

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.retrieval.rule import Ranking

# Beyond this many picks there is plenty of room, and swapping gains nothing.
_MOST_PICKS_TO_SWAP = 8
_SWAP_ROUNDS = 2
# What serving a need again is worth, beside serving it first.
SECOND_LOOK = 0.01


def best_set(values: NDArray[np.float32], rows: NDArray[np.intp], k: int) -> Ranking:
    """A (1,k) ranking of some of C rows, given the (C,M) value of each for each of M needs.

    A need counts once, at the best value that the set has for it. A pick's score is the mean value
    that it adds to the earlier picks.
    """
    picks = _greedy(values, k)[0]
    if len(picks) <= _MOST_PICKS_TO_SWAP:
        for slot in list(range(len(picks))) * _SWAP_ROUNDS:
            others = picks[:slot] + picks[slot + 1 :]
            gains = _gains(values, values[others].max(0, initial=0))
            gains[others] = -1
            picks[slot] = int(gains.argmax())
    picks.sort()
    order, scores = _greedy(values[picks], k)
    best = np.array([scores])
    return Ranking(rows[picks][order][None], best, best > 0)


def joint_ranking(ranking: Ranking, k: int) -> Ranking:
    """One set from a rule's own picks for each target: it gives every target a good score."""
    rows, columns = np.unique(ranking.rows, return_inverse=True)
    scores = ranking.scores[ranking.found]
    # A rule's scores may be of any sign, but whatever it found is better than nothing.
    shift = 0 if (scores > 0).all() else np.ptp(scores) * SECOND_LOOK + 1e-6 - scores.min()
    values = np.zeros((len(rows), len(ranking.rows)), np.float32)
    targets = np.nonzero(ranking.found)[0]
    values[columns.reshape(ranking.rows.shape)[ranking.found], targets] = scores + shift
    return best_set(values, rows, k)


def _greedy(values: NDArray[np.float32], k: int) -> tuple[list[int], list[float]]:
    served = np.zeros(values.shape[1], np.float32)
    picks: list[int] = []
    scores = []
    for _ in range(min(k, len(values))):
        gains = _gains(values, served)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        scores.append(float(gains[picks[-1]]))
        served = np.maximum(served, values[picks[-1]])
    return picks, scores


def _gains(values: NDArray[np.float32], served: NDArray[np.float32]) -> NDArray[np.float32]:
    gains: NDArray[np.float32] = (values - np.minimum(values, served) * (1 - SECOND_LOOK)).mean(1)
    return gains
