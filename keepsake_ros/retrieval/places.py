"""Whether a keyframe is of the target's own place.

A target has no depth of its own, so a wall that no keyframe shows could hide anything. A keyframe
therefore counts only if something ties it to the target. Distances here are in scene depths, and
results are (T,C) ones and zeros for T targets with C candidate keyframes each.
"""

import torch

# With depth: a keyframe within the first distance is surely in the target's room. One within the
# second probably is, and so is the nearest of all if it is within the third.
_ON_THE_SPOT, _BESIDE, _NEARBY = 0.15, 0.55, 1.2
# A point is before or behind a surface if its depth differs by this share.
_MARGIN = 0.1
# Two keyframes are of one place if both see this many of the target's rays.
_LEAST_SHARED_RAYS = 3

# Without depth: keyframes count within the first distance. So do those within the second, if a
# trail of short steps leads to them from the nearest one, since walls seldom fit into such a step.
_REACH, _TRAIL_REACH, _SHORT_STEP = 0.85, 2.0, 0.4
_LINKS_IN_A_CHAIN = 3


def linked(depth_shares: torch.Tensor, travel: torch.Tensor, rays: torch.Tensor) -> torch.Tensor:
    """The keyframes that their depth ties to the target.

    A chain starts at a keyframe that is near the target, or saw its position to be empty. It goes
    on to keyframes of which one saw the other's position to be empty, or that share a surface.

    Args:
        depth_shares: (T,C,1+C) from `Scenery.depth_shares`, for the target's position and then for
            the keyframes'.
        travel: (T,C) distances from the target.
        rays: (T,C,S) flags for the target's rays whose surface each keyframe sees.
    """
    of_target, of_keyframes = depth_shares[:, :, 0], depth_shares[:, :, 1:]
    walled_off = of_target > 1 + _MARGIN
    travel = travel.masked_fill(walled_off, torch.inf)
    sure = (of_target < 1) | (travel <= _ON_THE_SPOT)
    likely = (travel <= _BESIDE) | _nearest_within(travel, _NEARBY)

    links = of_keyframes.lt_(1 - _MARGIN)
    links = links + links.mT + (rays @ rays.mT).ge_(_LEAST_SHARED_RAYS)
    sure, likely = _chained(torch.stack([sure, likely], 1).float(), links).unbind(1)
    # Nearness alone is refuted if a keyframe of that place saw a surface in front of the target.
    refuted = (likely * walled_off).amax(1, keepdim=True)
    return torch.maximum(sure, likely * (1 - refuted))


def close_by(travel: torch.Tensor, between: torch.Tensor) -> torch.Tensor:
    """The keyframes that their positions tie to the target.

    Args:
        travel: (T,C) distances from the target.
        between: (T,C,C) distances between the keyframes.
    """
    start = _nearest_within(travel, _REACH).float()[:, None]
    on_the_trail = _chained(start, between.le_(_SHORT_STEP))[:, 0] * (travel <= _TRAIL_REACH)
    return torch.maximum(on_the_trail, (travel <= _REACH).float())


def _nearest_within(travel: torch.Tensor, limit: float) -> torch.Tensor:
    return travel <= travel.amin(1, keepdim=True).clamp(max=limit)


def _chained(starts: torch.Tensor, links: torch.Tensor) -> torch.Tensor:
    """(T,R,C) flags for what a few (T,C,C) links reach from each of R sets of starts."""
    for _ in range(_LINKS_IN_A_CHAIN):
        starts = torch.baddbmm(starts, starts, links)
    return starts.sign()
