"""What a query costs, so that one which would take too long is refused before it starts."""

from numbers import Integral

from keepsake_ros import limits
from keepsake_ros.errors import InputError
from keepsake_ros.retrieval.neighbours import MOST_SCANNED

# A unit of work is one pick for one target among one keyframe, under the default rule.
MAX_WORK = 1 << 26
# Targets x pixels. The result takes 8 bytes for each.
MAX_RENDERED_PIXELS = 1 << 27
# Targets x pixels x k.
MAX_RENDER_WORK = 1 << 30
# The hosts' rules test thousands of points against every keyframe.
_WEIGHTS = {"memcam": 4, "worldmem": 4}
# Looking at a target costs about this much, however few keyframes there are or are wanted.
_LEAST_K, _LEAST_KEYFRAMES = 4, 32


def check_k(k: int) -> None:
    if isinstance(k, bool) or not isinstance(k, int | Integral) or not 1 <= k <= limits.MAX_K:
        raise InputError(f"k should be an integer from 1 to {limits.MAX_K}, not {k!r}")


def work_of(targets: int, k: int, keyframes: int, rule: str) -> int:
    """Targets x k x keyframes, times the rule's weight. A unit takes up to a microsecond or so."""
    if rule == "frustum":
        keyframes = min(keyframes, MOST_SCANNED)
    picks = max(min(int(k), keyframes), _LEAST_K)
    return targets * picks * max(keyframes, _LEAST_KEYFRAMES) * _WEIGHTS.get(rule, 1)


def check_work(targets: int, k: int, keyframes: int, rule: str) -> None:
    """Raises InputError for a bad k, or for a query whose work is past the limit."""
    check_k(k)
    work = work_of(targets, k, keyframes, rule)
    if work > MAX_WORK:
        raise InputError(
            f"{targets} targets with k = {k} among {keyframes} keyframes are a work of {work:,} "
            f"under the rule {rule}, and the limit is {MAX_WORK:,}: ask for fewer at a time"
        )


def check_render_work(targets: int, width: int, height: int, k: int) -> None:
    """Raises InputError for a bad k, or for a render whose size or work is past the limit."""
    check_k(k)
    pixels = targets * width * height
    if pixels > MAX_RENDERED_PIXELS or pixels * int(k) > MAX_RENDER_WORK:
        raise InputError(
            f"{targets} views of {width}x{height} with k = {k} are past the limit of "
            f"{MAX_RENDERED_PIXELS:,} pixels, or {MAX_RENDER_WORK:,} pixels x k: "
            "render fewer at a time"
        )
