"""Which hardware the memory runs on."""

import functools
import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from keepsake_ros.errors import InputError


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:[1-9]?[0-9])?", name):
        raise InputError(f"setting 'device' is {name!r}, but should be auto, cpu, cuda or cuda:N")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"setting 'device' is {name!r}, but torch {torch.__version__} "
            f"sees {torch.cuda.device_count()} CUDA devices"
        )
    return device


def fastest_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    # Emulated bfloat16 is slower than float32. An older torch cannot tell us, and gets float32.
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native else torch.float32


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Generators run under autocast, which must not change our answers."""
    # Entering it costs as much as several small operations.
    active = torch._C._is_any_autocast_enabled()
    return torch.autocast(device.type, enabled=False) if active else nullcontext()


def uploaded(images: Sequence[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    """Host images cross to a GPU in one transfer from pinned memory, and then share a block."""
    if device.type == "cpu" or any(image.device.type != "cpu" for image in images):
        return [image.to(device) for image in images]
    sizes = [image.numel() for image in images]
    staging = torch.empty(sum(sizes), dtype=torch.uint8, device="cpu", pin_memory=True)
    for part, image in zip(torch.split(staging, sizes), images, strict=True):
        part.view(image.shape).copy_(image)
    parts = torch.split(staging.to(device, non_blocking=True), sizes)
    return [part.view(image.shape) for part, image in zip(parts, images, strict=True)]


def query_stream(device: torch.device) -> AbstractContextManager[object]:
    """On a GPU, queries overtake encoding. They read only finished banks, and end on the host."""
    return torch.cuda.stream(_urgent_stream(device)) if device.type == "cuda" else nullcontext()


@functools.cache
def _urgent_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]


def finish_work(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def keep_freed_pages() -> None:
    """glibc hands back each large block that is freed, until it has seen a larger one go.

    Faulting the pages in again costs an encoder on the CPU a tenth of its time.
    """
    torch.empty(30 << 20, dtype=torch.uint8, device="cpu")


def limit_threads(threads: int) -> None:
    """For our own processes only: the library leaves its host's threading alone."""
    torch.set_num_threads(threads or min(max(usable_cores() // 2, 1), 4))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
