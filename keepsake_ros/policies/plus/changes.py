"""Notices that a place has changed, and tells that from someone passing by."""

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.policies.plus.contenders import Contenders
from keepsake_ros.policies.plus.costs import Separation
from keepsake_ros.policies.plus.past_views import PastViews
from keepsake_ros.policies.plus.records import Records
from keepsake_ros.policies.plus.table import Flags, Singles

# A view from within this motion that is this unlike an earlier one contradicts it.
SAME_VIEWPOINT = 0.1
UNLIKE = 0.4
# Within this motion the camera has not moved, and pictures can be compared cell by cell.
SAME_SPOT = 0.02
CHANGED_LEVELS = 20
CHANGED_SHARE = 0.02
# A camera that stands still gives no more than one strike in this time.
STRIKE_INTERVAL_NS = 2_500_000_000


def note_changes(contenders: Contenders, views: PastViews, apart: Separation) -> bool:
    """Marks keyframes that the new frames contradict, and moves the demand to the new look.

    The last of `views` are the new frames. Returns whether any entry's features have changed.
    """
    if not len(contenders.witnesses):
        return False
    if apart.unlikeness is not None:
        _note_contradictions(contenders, views, apart.motion, apart.unlikeness)
    return _note_replacements(contenders, views, apart.motion)


def _note_contradictions(
    contenders: Contenders, views: PastViews, motion: Singles, unlikeness: Singles
) -> None:
    records, witnesses, stored = contenders.records, contenders.witnesses, contenders.stored
    past = len(views) - len(contenders.new)
    columns = past + witnesses - stored
    dark = records.dark[witnesses]

    to_keyframes = motion[:stored, columns].T
    against, agreed = _verdicts(
        to_keyframes, unlikeness[:stored, columns].T, dark, records.dark[:stored]
    )
    records.strikes[:stored][agreed] = 0
    for witness, keyframe in np.argwhere(against).tolist():
        stamp_ns = int(contenders.stamps[witnesses[witness]])
        _strike(records, keyframe, stamp_ns, float(to_keyframes[witness, keyframe]))
    if not (against.any(0) & records.outdated[:stored]).any():
        return

    to_entries = motion[witnesses, :past]
    against, _ = _verdicts(to_entries, unlikeness[witnesses, :past], dark, views.dark[:past])
    entries = np.flatnonzero(against.any(0))
    # The place matters as much as it did, so its new look inherits the weight.
    np.add.at(views.weights, columns[to_entries[:, entries].argmin(0)], views.weights[entries])
    views.weights[entries] = 0


def _verdicts(
    motion: Singles, unlikeness: Singles, dark_witnesses: Flags, dark_views: Flags
) -> tuple[Flags, Flags]:
    """Which witnesses (rows) contradict each view, and which views some witness agrees with."""
    # With the lights off, a camera cannot tell what has changed.
    comparable = (motion < SAME_VIEWPOINT) & (dark_views | ~dark_witnesses[:, None])
    agreed = np.asarray((comparable & (unlikeness < UNLIKE)).any(0))
    return comparable & ~agreed, agreed


def _strike(records: Records, keyframe: int, stamp_ns: int, motion: float) -> None:
    has_moved = abs(motion - records.struck_motion[keyframe]) >= SAME_SPOT
    has_lasted = not stamp_ns or abs(stamp_ns - records.struck_ns[keyframe]) >= STRIKE_INTERVAL_NS
    if not records.strikes[keyframe] or has_moved or has_lasted:
        records.strikes[keyframe] += 1
        records.struck_ns[keyframe] = stamp_ns
        records.struck_motion[keyframe] = motion


def _note_replacements(contenders: Contenders, views: PastViews, motion: Singles) -> bool:
    """From one spot, the latest picture holds.

    A parked camera's gate passes the clear view only once after a passer-by, so this cannot wait
    for further evidence.
    """
    records, colours = contenders.records, contenders.colours
    first_column = len(views) - len(contenders)
    judged = np.zeros(len(contenders), bool)
    rewritten = np.zeros(len(views), bool)
    for witness in contenders.witnesses[::-1].tolist():
        picture, is_lit = colours[witness], not records.dark[witness]
        if picture is None or judged[witness]:
            continue
        earlier = (motion[:, first_column + witness] < SAME_SPOT) & (records.dark | is_lit)
        earlier[witness:] = False
        others = np.flatnonzero(earlier & ~judged)
        judged[others] = True
        for other in others.tolist():
            if (its_picture := colours[other]) is not None:
                records.replaced[other] = changed_share(picture, its_picture) >= CHANGED_SHARE
        if records.replaced[others].any():
            entries = (motion[witness] < SAME_SPOT) & (views.dark | is_lit) & ~rewritten
            views.features[entries] = contenders.features[witness]
            views.dark[entries] = not is_lit
            rewritten |= entries
    return bool(rewritten.any())


def changed_share(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> float:
    """The share of two thumbnails' cells that differ."""
    changed = _is_new(first, second) | _is_new(second, first)
    return float(changed.mean())


def _is_new(picture: NDArray[np.uint8], other: NDArray[np.uint8]) -> Flags:
    """Cells with a colour that no slight shift of the other picture explains."""
    padded = np.pad(other.astype(np.int16), ((1, 1), (1, 1), (0, 0)), mode="edge")
    height, width, _ = other.shape
    shifts = np.array([padded[y : y + height, x : x + width] for y in range(3) for x in range(3)])
    too_light = picture > shifts.max(0) + CHANGED_LEVELS
    too_dark = picture < shifts.min(0) - CHANGED_LEVELS
    return np.asarray((too_light | too_dark).any(2))
