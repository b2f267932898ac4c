"""Costly operations that have a better kernel than torch's own on some hardware."""

from typing import Literal

import numpy as np
import torch

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def in_place(function: Literal["arccos", "exp"], values: torch.Tensor) -> torch.Tensor:
    """Overwrites the values with the function's, and returns them."""
    # NumPy's are several times quicker with AVX-512, and several times slower without.
    if values.is_cpu and _HAS_AVX512:
        getattr(np, function)(values.numpy(), out=values.numpy())
    else:
        getattr(torch, function)(values, out=values)
    return values
