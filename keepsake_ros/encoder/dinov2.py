"""DINOv2's forward pass, for inference alone.

Importing transformers would take longer than all the rest of a node's start.
"""

from collections.abc import Callable

import torch
from torch.nn import functional as F

from keepsake_ros.encoder.torch_blocks import TorchBlocks, moved
from keepsake_ros.encoder.weights import Weights


class Dinov2:
    def __init__(self, weights: Weights, device: torch.device, dtype: torch.dtype) -> None:
        """`dtype` is the arithmetic of the transformer blocks, which do nearly all the work."""
        self.width = weights.width
        self.patch = weights.patch
        self.dtype = dtype
        self.fingerprint = weights.fingerprint()
        self._epsilon = weights.epsilon
        self._has_registers = weights.has_registers
        self._blocks = _blocks_for(weights, device, dtype)
        pixel_dtype = dtype if dtype.is_floating_point else torch.float32
        self._patch_embedding = moved(weights.patch_embedding(), device, pixel_dtype)
        self._last_norm = moved(weights.last_norm(), device, torch.float32)
        self._leading_tokens = weights.leading_tokens().to(device)
        self._position_grid = weights.position_grid().to(device)
        self._positions: dict[tuple[int, int], torch.Tensor] = {}

    def __call__(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """(N,D) class tokens and (N,P,D) patch tokens of normalised (N,H,W,3) images."""
        leading = self._leading_tokens.expand(len(pixels), -1, -1)
        tokens = self._blocks(torch.cat([leading, self._patch_tokens(pixels)], 1))
        gain, bias = self._last_norm
        tokens = F.layer_norm(tokens, (self.width,), gain, bias, self._epsilon)
        return tokens[:, 0], tokens[:, len(self._leading_tokens) :]

    def _patch_tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        count, height, width, _ = pixels.shape
        rows, columns = height // self.patch, width // self.patch
        whole_patches = pixels[:, : rows * self.patch, : columns * self.patch]
        patches = whole_patches.reshape(count, rows, self.patch, columns, -1).transpose(2, 3)
        matrix, bias = self._patch_embedding
        tokens = F.linear(patches.reshape(count, rows * columns, -1).to(matrix.dtype), matrix, bias)
        return tokens + self._positions_for(rows, columns)

    def _positions_for(self, rows: int, columns: int) -> torch.Tensor:
        if (rows, columns) not in self._positions:
            grid = F.interpolate(
                self._position_grid, (rows, columns), mode="bicubic", antialias=self._has_registers
            )
            self._positions[rows, columns] = grid[0].flatten(1).T.contiguous()
        return self._positions[rows, columns]


def _blocks_for(
    weights: Weights, device: torch.device, dtype: torch.dtype
) -> Callable[[torch.Tensor], torch.Tensor]:
    if device.type == "cpu" and dtype in (torch.int8, torch.float32):
        # A GPU's user never loads ONNX Runtime.
        from keepsake_ros.encoder.onnx_blocks import OnnxBlocks

        return OnnxBlocks(weights, in_int8=dtype == torch.int8)
    return TorchBlocks(weights, device, dtype)
