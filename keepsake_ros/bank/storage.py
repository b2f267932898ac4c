"""Moves keyframes' images and tensors onto the memory's device, and back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.device import downloaded, uploaded

# One transfer needs this much pinned memory, and as much again on the device until it is unpacked.
_MOST_BYTES_PER_TRANSFER = 1 << 28


def stored_on(device: torch.device, keyframes: Sequence[Keyframe]) -> list[Keyframe]:
    """Copies that own their tensors, since a view would keep its caller's whole chunk alive."""
    stored = []
    for batch in _batches(keyframes):
        tensors = [tensor for keyframe in batch for tensor in tensors_of(keyframe)]
        copies = (
            tensor.clone(memory_format=torch.contiguous_format)
            for tensor in uploaded(tensors, device)
        )
        stored += [with_tensors(keyframe, copies) for keyframe in batch]
    return stored


def on_host(keyframes: Sequence[Keyframe]) -> Iterator[Keyframe]:
    """Each with its tensors on the host. They are read back in large batches, as needed."""
    for batch in _batches(keyframes):
        tensors = iter(downloaded([each for keyframe in batch for each in tensors_of(keyframe)]))
        for keyframe in batch:
            yield with_tensors(keyframe, tensors)


def tensors_of(keyframe: Keyframe) -> Iterator[torch.Tensor]:
    """Every image and named tensor of its block."""
    for frame in keyframe.block:
        if frame.image is not None:
            yield frame.image
        yield from frame.tensors.values()


def with_tensors(keyframe: Keyframe, tensors: Iterator[torch.Tensor]) -> Keyframe:
    """A copy that takes the next tensors in place of its own, in the order of `tensors_of`."""
    earlier = tuple(with_tensors(frame, tensors) for frame in keyframe.earlier_frames)
    image = None if keyframe.image is None else next(tensors)
    named = {name: next(tensors) for name in keyframe.tensors}
    return replace(keyframe, image=image, tensors=named, earlier_frames=earlier)


def _batches(keyframes: Sequence[Keyframe]) -> Iterator[list[Keyframe]]:
    batch: list[Keyframe] = []
    size = 0
    for keyframe in keyframes:
        if batch and size + keyframe.nbytes > _MOST_BYTES_PER_TRANSFER:
            yield batch
            batch = []
            size = 0
        batch.append(keyframe)
        size += keyframe.nbytes
    yield batch
