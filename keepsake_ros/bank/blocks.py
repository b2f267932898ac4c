"""Blocks: runs of frames that one latent of a video model stands for.

The memory keeps a block as one keyframe, which is its last frame and carries the others. So every
policy, edit and budget keeps or drops a block whole.
"""

from collections.abc import Iterable
from numbers import Integral

import torch

from keepsake_ros.errors import InputError
from keepsake_ros.limits import MAX_FRAMES_PER_UPDATE

# The video autoencoders in use turn this many frames into one latent.
_USUAL_SIZES = (4, 8)


def blocks_of(count: int, block_size: int) -> list[range]:
    """The frames of each block. One frame left over is a first block of its own.

    That is the layout of causal autoencoders, which turn 1 + 4n frames into 1 + n latents.
    """
    alone = count % block_size
    if alone > 1:
        raise InputError(
            f"{count} frames do not make blocks of {block_size}: give a multiple of "
            f"{block_size} frames, or one more if the first frame is a block of its own"
        )
    whole = [range(start, start + block_size) for start in range(alone, count, block_size)]
    return [range(1), *whole] if alone else whole


def checked_block_size(given: object, count: int, entry_counts: Iterable[int]) -> int:
    """The given size, or else the usual one that gives a tensor's entries a block each, or 1."""
    if given is None:
        for entries in entry_counts:
            for size in _USUAL_SIZES:
                if (
                    entries != count
                    and count % size <= 1
                    and len(blocks_of(count, size)) == entries
                ):
                    return size
        return 1
    most = MAX_FRAMES_PER_UPDATE
    if isinstance(given, bool) or not isinstance(given, Integral) or not 1 <= int(given) <= most:
        raise InputError(f"block_size should be an integer from 1 to {most}, not {given!r}")
    return int(given)


def per_block(features: torch.Tensor, count: int, block_size: int) -> torch.Tensor:
    """The row of each block's last frame, from features per frame. Any others are left alone."""
    if features.ndim != 2 or len(features) != count:
        return features
    return features[blocks_of(count, block_size)[0][-1] :: block_size]


def per_frame(features: torch.Tensor, count: int, block_size: int) -> torch.Tensor:
    """A row for each frame, from features per block. Any others are left alone."""
    blocks = blocks_of(count, block_size)
    if features.ndim != 2 or len(features) != len(blocks) or len(blocks) == count:
        return features
    return features.repeat_interleave(block_size, dim=0)[-count:]
