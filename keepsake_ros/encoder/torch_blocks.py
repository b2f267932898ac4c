"""The transformer blocks in torch: on a GPU, and in half precision."""

import torch
from torch.nn import functional as F

from keepsake_ros.encoder.weights import Affine, Block, Weights


class TorchBlocks:
    def __init__(self, weights: Weights, device: torch.device, dtype: torch.dtype) -> None:
        self._heads = weights.heads
        self._epsilon = weights.epsilon
        self._is_gated = weights.is_gated
        self._dtype = dtype
        self._blocks = [
            Block(*(moved(layer, device, dtype) for layer in weights.block(index)))
            for index in range(weights.depth)
        ]

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        """(N,T,D) tokens, which stay in float32: half precision would round them at each sum."""
        for block in self._blocks:
            heads = F.linear(self._normed(tokens), *block.to_heads)
            tokens = tokens + F.linear(self._attention(heads), *block.from_heads)
            wide = F.linear(self._normed(tokens), *block.widen)
            tokens = tokens + F.linear(self._activated(wide), *block.narrow)
        return tokens

    def _normed(self, tokens: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(tokens, tokens.shape[-1:], eps=self._epsilon).to(self._dtype)

    def _attention(self, heads: torch.Tensor) -> torch.Tensor:
        by_head = heads.reshape(*heads.shape[:2], 3, self._heads, -1)
        queries, keys, values = by_head.permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(queries, keys, values, scale=1)
        return attended.transpose(1, 2).flatten(2)

    def _activated(self, wide: torch.Tensor) -> torch.Tensor:
        if not self._is_gated:
            return F.gelu(wide)
        gate, value = wide.chunk(2, -1)
        return F.silu(gate) * value


def moved(layer: Affine, device: torch.device, dtype: torch.dtype) -> Affine:
    """A copy, so that the checkpoint's file need not stay mapped."""
    return Affine(*(part.to(device, dtype, copy=True) for part in layer))
