"""Checks the named tensors that come with frames, such as depth and latents."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch

from keepsake_ros import limits
from keepsake_ros.bank.depth import DEPTH, check_depth
from keepsake_ros.compute.arrays import DTYPES, ArrayLike, as_tensor
from keepsake_ros.errors import InputError

NamedTensors: TypeAlias = Mapping[str, ArrayLike | Sequence[ArrayLike | None]]
# One for each frame, or None where a frame has none.
Entries: TypeAlias = list[torch.Tensor | None]


def entry_counts(tensors: Any) -> dict[str, int]:
    if not isinstance(tensors, Mapping) or not all(isinstance(n, str) and n for n in tensors):
        raise InputError("tensors should map names to arrays with one entry per pose")
    counts = {}
    for name, values in tensors.items():
        try:
            counts[name] = len(values)
        except TypeError:
            raise InputError(f"tensor {name!r} should have one entry per pose") from None
    return counts


def checked_tensors(tensors: NamedTensors, blocks: Sequence[range]) -> dict[str, Entries]:
    """Each name's entries by frame. An entry that is a whole block's goes to its last frame."""
    named = {name: _by_frame(name, values, blocks) for name, values in tensors.items()}
    for frame, depth in enumerate(named.get(DEPTH, ())):
        if depth is not None:
            check_depth(depth, frame)
    most = limits.MAX_TENSOR_BYTES_PER_FRAME
    for frame, entries in enumerate(zip(*named.values(), strict=True)):
        if sum(entry.nbytes for entry in entries if entry is not None) > most:
            raise InputError(f"the tensors of frame {frame} exceed {most} bytes")
    return named


def _by_frame(name: str, values: Any, blocks: Sequence[range]) -> Entries:
    count = blocks[-1].stop
    if len(values) not in (count, len(blocks)):
        wanted = f"{len(blocks)} blocks" if len(blocks) < count else "block of block_size frames"
        raise InputError(
            f"there are {count} poses but {len(values)} entries in tensor {name!r}: its first "
            f"axis should have one entry for each pose, or for each {wanted}"
        )
    given = [None if value is None else _checked_entry(name, value) for value in values]
    if len(blocks) == count:
        return given
    entries: Entries = [None] * count
    for index, block in enumerate(blocks):
        if len(given) < count:
            entries[block[-1]] = given[index]
            continue
        present = [frame for frame in block if given[frame] is not None]
        # Depth belongs to the pose of its own frame.
        if len(present) == 1 and name != DEPTH:
            entries[block[-1]] = given[present[0]]
        else:
            entries[block.start : block.stop] = given[block.start : block.stop]
    return entries


def _checked_entry(name: str, value: ArrayLike) -> torch.Tensor:
    tensor = as_tensor(value, f"tensor {name!r}")
    dtype = str(tensor.dtype).removeprefix("torch.")
    if dtype not in DTYPES:
        raise InputError(f"tensor {name!r} is {dtype}, not one of: {' '.join(DTYPES)}")
    if tensor.ndim > limits.MAX_DIMENSIONS:
        raise InputError(f"tensor {name!r} has over {limits.MAX_DIMENSIONS} dimensions")
    return tensor
