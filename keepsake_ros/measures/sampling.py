"""Which frames a slow measure looks at."""

from collections.abc import Sequence

from keepsake_ros.pictures.sheets import evenly


def middles(frames: Sequence[int], most: int) -> set[int]:
    """The middles of equal stretches, since the ends of a path are its easiest frames."""
    if most >= len(frames):
        return set(frames)
    ends_and_middles = evenly(frames, 2 * most + 1)
    return set(ends_and_middles[1::2])
