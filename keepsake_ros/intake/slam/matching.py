"""Finds which nodes of a graph were in the message before, though some have moved or gone."""

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.slam.graphs import Graph
from keepsake_ros.intake.slam.motion import distances

NEW = -1
Rows = NDArray[np.intp]

# An optimiser changes the distance between neighbours by less than this, plus a share of it.
_STRETCH_METRES = 0.06
_STRETCH_SHARE = 0.1
# The share of that distance by which their moves differ, if the map turns there by 45 degrees.
_SWING_SHARE = 0.8
# A first guess that explains this share of the nodes is taken.
_ENOUGH = 0.8
# So many nodes in a row with the same shape are the same nodes.
_TELLING_RUN = 3
# The nodes that are compared at once.
_LONGEST_RUN = 512
# A graph that shrinks to this many nodes is of a new run, which uses the same ids again.
_FEW_NODES = 10


def earlier_rows(old: Graph, new: Graph) -> Rows:
    """For each node of the new graph, its row in the old one, or NEW."""
    nothing = np.full(len(new.poses), NEW, np.intp)
    has_restarted = len(new.poses) <= min(_FEW_NODES, len(old.poses) / 2)
    if (has_restarted and not new.is_stamped) or old.is_stamped != new.is_stamped:
        return nothing
    if old.ids is not None and new.ids is not None:
        rows = old.ids.searchsorted(new.ids).clip(max=len(old.ids) - 1)
        return np.where(old.ids[rows] == new.ids, rows, NEW)
    best = nothing
    for old_row, new_row in _first_pairs(old.poses, new.poses):
        rows = _followed_from(old, new, old_row, new_row)
        if (rows != NEW).sum() > (best != NEW).sum():
            best = rows
        if (rows != NEW).sum() >= _ENOUGH * min(len(old.poses), len(new.poses)):
            break
    return best


def _first_pairs(before: Floats, after: Floats) -> list[tuple[int, int]]:
    """Guesses at the first node that both have, the one that has moved least first."""
    nearest_old = int(distances(before, after[:1]).argmin())
    nearest_new = int(distances(after, before[:1]).argmin())
    pairs = {(0, 0), (nearest_old, 0), (0, nearest_new)}
    return sorted(pairs, key=lambda pair: distances(before[pair[0], None], after[pair[1], None])[0])


def _followed_from(old: Graph, new: Graph, old_row: int, new_row: int) -> Rows:
    """Walks both lists in order, from a pair of rows that are the same node."""
    rows = np.full(len(new.poses), NEW, np.intp)
    while True:
        run = _run_from(old, new, old_row, new_row)
        rows[new_row : new_row + run] = np.arange(old_row, old_row + run)
        pair = _next_pair(old, new, old_row + run - 1, new_row + run - 1)
        if pair is None:
            return rows
        old_row, new_row = pair


def _run_from(old: Graph, new: Graph, old_row: int, new_row: int) -> int:
    """For how many nodes the two lists go on alike, this pair included."""
    shared = min(len(old.poses) - old_row, len(new.poses) - new_row, _LONGEST_RUN)
    before, after = old.poses[old_row:][:shared], new.poses[new_row:][:shared]
    is_alike = _are_alike(before[:-1], before[1:], after[:-1], after[1:], new.has_orientations)
    run = shared if is_alike.all() else int(is_alike.argmin()) + 1
    # On a straight line, a dropped node's successor passes for it. But that one has not moved.
    has_moved = (before[:run] != after[:run]).any(axis=(1, 2))
    if not has_moved[0] and has_moved.any():
        first = int(has_moved.argmax())
        if not distances(old.poses[old_row + first :], after[first, None]).all():
            return first
    return run


def _next_pair(old: Graph, new: Graph, old_row: int, new_row: int) -> tuple[int, int] | None:
    """The next node that both lists have, after nodes that were dropped or put in."""
    candidates = old.poses[old_row + 1 :]
    if not len(candidates):
        return None
    last_old, last_new = old.poses[old_row, None], new.poses[new_row, None]
    for row in range(new_row + 1, len(new.poses)):
        node = new.poses[row, None]
        moved_by = distances(candidates, node)
        fits = moved_by == 0
        if not fits.any():
            fits = _are_alike(last_old, candidates, last_new, node, new.has_orientations)
        if not fits.any():
            fits = moved_by <= _STRETCH_METRES
        if fits.any():
            return old_row + 1 + int(fits.argmax()), row
        # Across a gap in both lists the two sides move apart, but each keeps its shape.
        if _run_from(old, new, old_row + 1, row) >= _TELLING_RUN:
            return old_row + 1, row
    return None


def _are_alike(
    old_start: Floats, old_end: Floats, start: Floats, end: Floats, has_orientations: bool
) -> NDArray[np.bool_]:
    """Whether an optimiser could have made each of these steps from the old one."""
    length = distances(start, end)
    most = _STRETCH_METRES + _STRETCH_SHARE * length
    if has_orientations:
        return distances(np.linalg.inv(old_start) @ old_end, np.linalg.inv(start) @ end) <= most
    stretch = np.abs(distances(old_start, old_end) - length)
    swing = distances(old_end - old_start, end - start)
    return np.asarray((stretch <= most) & (swing <= _STRETCH_METRES + _SWING_SHARE * length))
