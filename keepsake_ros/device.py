"""Which hardware the memory runs on."""

import os
import re
from contextlib import AbstractContextManager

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
    return torch.autocast(device.type, enabled=False)


def limit_threads(threads: int) -> None:
    """For our own processes only: the library leaves its host's threading alone."""
    torch.set_num_threads(threads or min(max(usable_cores() // 2, 1), 4))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
