"""Which hardware the memory runs on, and how tensors get there and back."""

import functools
import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from keepsake_ros.compute.host_settings import without_host_settings
from keepsake_ros.errors import InputError

# torch takes the streams with lower numbers first.
_QUERY_PRIORITY = -1
_MOST_DEFAULT_THREADS = 4


def choose_device(name: str) -> torch.device:
    """The device that the setting names. Raises InputError if there is no such device.

    A CUDA device always comes with its index, since a bare `cuda` differs from thread to thread.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:[1-9]?[0-9])?", name):
        raise InputError(f"setting 'device' is {name!r}, but should be auto, cpu, cuda or cuda:N")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"setting 'device' is {name!r}, but torch {torch.__version__} "
            f"sees {torch.cuda.device_count()} CUDA devices"
        )
    if device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Every public call computes inside this, so that a host's torch settings change no answer."""
    return without_host_settings(device)


def uploaded(tensors: Sequence[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    """The tensors on the device. Those on the host cross in one transfer that does not block.

    They may have any shapes and dtypes. The results share one block of memory, so copy any that
    is to outlive the others. A tensor that is already on the device is returned as it is.
    """
    results = list(tensors)
    rows = _rows_by_alignment(tensors, "cpu")
    if device.type == "cuda" and rows:
        originals = [tensors[row] for row in rows]
        size = sum(tensor.nbytes for tensor in originals)
        staging = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        for part, tensor in zip(_unpacked(staging, originals), originals, strict=True):
            part.copy_(tensor)
        block = staging.to(device, non_blocking=True)
        for row, part in zip(rows, _unpacked(block, originals), strict=True):
            results[row] = part
    return [tensor.to(device) for tensor in results]


def downloaded(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors on the host. Those on a GPU cross in one transfer, on the current stream.

    They may have any shapes and dtypes. A tensor that is already on the host is returned as it is.
    """
    results = list(tensors)
    rows = _rows_by_alignment(tensors, "cuda")
    if rows:
        originals = [tensors[row] for row in rows]
        gpu = originals[0].device
        block = torch.cat([flat_bytes(tensor.to(gpu)) for tensor in originals]).cpu()
        for row, part in zip(rows, _unpacked(block, originals), strict=True):
            results[row] = part
    return results


def downloaded_for_query(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Like `downloaded`, but it does not wait behind the encoder.

    It is only for tensors that are finished: a bank's, or the results of a query.
    """
    gpu = next((tensor.device for tensor in tensors if tensor.is_cuda), None)
    if gpu is None:
        return list(tensors)
    with query_stream(gpu):
        return downloaded(tensors)


def flat_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's bytes in row-major order, on its own device."""
    # reshape would leave any stride on a tensor of one element or none, which view refuses.
    return tensor.contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8)


def _rows_by_alignment(tensors: Sequence[torch.Tensor], device_type: str) -> list[int]:
    """With the widest dtypes first, each tensor in a block starts at a multiple of its width."""
    rows = [row for row, tensor in enumerate(tensors) if tensor.device.type == device_type]
    return sorted(rows, key=lambda row: -tensors[row].element_size())


def _unpacked(block: torch.Tensor, originals: list[torch.Tensor]) -> list[torch.Tensor]:
    """Views of a block of bytes, with the shapes and dtypes of the originals."""
    parts = torch.split(block, [tensor.nbytes for tensor in originals])
    return [
        part.view(tensor.dtype).view(tensor.shape)
        for part, tensor in zip(parts, originals, strict=True)
    ]


def query_stream(device: torch.device) -> AbstractContextManager[object]:
    """On a GPU, queries overtake encoding. They read only finished banks, and end on the host."""
    return torch.cuda.stream(query_stream_of(device)) if device.type == "cuda" else nullcontext()


@functools.cache
def query_stream_of(device: torch.device) -> Any:
    return torch.cuda.Stream(device, priority=_QUERY_PRIORITY)  # type: ignore[no-untyped-call]


def finish_work(device: torch.device) -> None:
    """Waits for the current stream, so that other streams may read what it wrote."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def limit_threads(threads: int) -> None:
    """For our own processes only: the library leaves its host's threading alone.

    Zero means half of the cores, up to four.
    """
    threads = threads or min(max(usable_cores() // 2, 1), _MOST_DEFAULT_THREADS)
    torch.set_num_threads(threads)
    threadpool_limits(threads, "blas")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
