"""The costly operations, each by the quickest kernel for the hardware."""

from typing import Literal

import numpy as np
import torch
from torch.nn import functional as F

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
# torch's usual library for x86, MKL, leaves half of an AMD processor's width unused.
_HAS_ONEDNN = _CAPABILITY.startswith("AVX") and torch._C._has_mkldnn
# oneDNN picks its layout for about this many rows, which is one image's tokens.
_USUAL_ROWS = 200
# It also keeps a megabyte of code for each shape that it meets, so shapes are rounded up to this.
_TILE = 128
# Beyond this many tokens, a whole table of attention weights falls out of the cache.
_MOST_TABLED_TOKENS = 512


class Linear:
    def __init__(
        self, matrix: torch.Tensor, bias: torch.Tensor, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._matrix, self._bias = (part.to(device, dtype, copy=True) for part in (matrix, bias))
        # F.linear lays the matrix out anew at every call.
        if _has_onednn(device, dtype):
            self._matrix = torch.ops.mkldnn._reorder_linear_weight(self._matrix, _USUAL_ROWS)

    def __call__(self, rows: torch.Tensor, gelu: bool = False) -> torch.Tensor:
        result: torch.Tensor
        if self._matrix.is_mkldnn:
            after: tuple[str, list[float], str]
            after = ("gelu", [], "none") if gelu else ("none", [], "")
            result = torch.ops.mkldnn._linear_pointwise(rows, self._matrix, self._bias, *after)
        else:
            result = F.linear(rows, self._matrix, self._bias)
            if gelu:
                torch.ops.aten.gelu_(result)
        return result


def attention(heads: torch.Tensor) -> torch.Tensor:
    """(N,T,3,H,D) queries, keys and values give (N,T,H*D). The queries come already scaled."""
    parts: torch.Tensor = heads.permute(2, 0, 3, 1, 4)
    # A CPU's fused kernel is no quicker in bfloat16 than in float32.
    if heads.is_cpu and heads.dtype == torch.bfloat16 and heads.shape[1] <= _MOST_TABLED_TOKENS:
        queries, keys, values = parts.contiguous().unbind()
        # This leaves the weights as they are, but their logits small enough for bfloat16.
        keys = keys - keys.mean(2, keepdim=True)
        attended = (queries @ keys.mT).softmax(-1) @ values
    else:
        attended = F.scaled_dot_product_attention(parts[0], parts[1], parts[2], scale=1)
    return attended.transpose(1, 2).flatten(2)


def products(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """first @ second.T"""
    if min(len(first), len(second)) < _TILE or not _has_onednn(first.device, first.dtype):
        return first @ second.T
    tiled = (F.pad(part, (0, 0, 0, -len(part) % _TILE)).contiguous() for part in (first, second))
    padded: torch.Tensor = torch.ops.mkldnn._linear_pointwise(*tiled, None, "none", [], "")
    return padded[: len(first), : len(second)]


def in_place(function: Literal["arccos", "exp"], values: torch.Tensor) -> torch.Tensor:
    # NumPy's are several times quicker with AVX-512, and several times slower without.
    wide = values.is_cpu and _CAPABILITY == "AVX512"
    library, array = (np, values.numpy()) if wide else (torch, values)
    getattr(library, function)(array, out=array)
    return values


def _has_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    if not (_HAS_ONEDNN and device.type == "cpu"):
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
