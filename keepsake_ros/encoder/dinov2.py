"""DINOv2's forward pass, for inference alone.

Importing transformers would take longer than all the rest of a node's start.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.nn import functional as F

from keepsake_ros.compute.kernels import Linear, attention

Affine = tuple[torch.Tensor, torch.Tensor]


class _Block(NamedTuple):
    """Its norms' gains, its layer scales and the attention's scale are folded into the matrices."""

    to_heads: Linear
    from_heads: Linear
    widen: Linear
    narrow: Linear


class Dinov2:
    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Mapping[str, torch.Tensor],
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        """From a transformers checkpoint. A missing tensor is a KeyError."""
        self.width: int = config["hidden_size"]
        self.patch: int = config["patch_size"]
        self._heads, self._epsilon = (
            config["num_attention_heads"],
            config.get("layer_norm_eps", 1e-6),
        )
        self._gated = config.get("use_swiglu_ffn", False)
        self._device, self._dtype = device, dtype
        self._has_registers = config["model_type"] == "dinov2_with_registers"
        self._blocks = [
            self._block(weights, f"encoder.layer.{n}.") for n in range(config["num_hidden_layers"])
        ]
        matrix, bias = _affine(weights, "embeddings.patch_embeddings.projection")
        self._embed = Linear(matrix.permute(0, 2, 3, 1).flatten(1), bias, device, dtype)
        self._last_norm = tuple(
            part.to(device, copy=True) for part in _affine(weights, "layernorm")
        )
        positions = weights["embeddings.position_embeddings"][0].float()
        leading = [weights["embeddings.cls_token"][0] + positions[:1]]
        leading += [weights["embeddings.register_tokens"][0]] if self._has_registers else []
        self._leading = torch.cat(leading).to(device, torch.float32)
        # Training changes every tensor, so two small ones tell models apart.
        marks = torch.cat([*_affine(weights, "layernorm"), positions[0]]).numpy()
        self.fingerprint = hashlib.sha256(marks.tobytes()).hexdigest()[:16]
        side = round((len(positions) - 1) ** 0.5)
        self._grid = positions[1:].T.reshape(1, -1, side, side).clone()
        self._positions: dict[tuple[int, int], torch.Tensor] = {}

    def __call__(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """(N,D) class tokens and (N,P,D) patch tokens of normalised (N,H,W,3) images."""
        count, patch = len(pixels), self.patch
        rows, columns = (side // patch for side in pixels.shape[1:3])
        cells = pixels[:, : rows * patch, : columns * patch].reshape(
            count, rows, patch, columns, -1
        )
        cells = cells.transpose(2, 3).reshape(count, rows * columns, -1).to(self._dtype)
        # The sum over blocks stays in float32, which half precision would round at every step.
        patches = self._embed(cells) + self._positions_for(rows, columns)
        tokens = torch.cat([self._leading.expand(count, -1, -1), patches], 1)
        for block in self._blocks:
            heads = block.to_heads(self._normed(tokens))
            heads = heads.view(count, -1, 3, self._heads, self.width // self._heads)
            tokens += block.from_heads(attention(heads))
            wide = block.widen(self._normed(tokens), gelu=not self._gated)
            if self._gated:
                gate, value = wide.chunk(2, -1)
                wide = F.silu(gate).mul_(value)
            tokens += block.narrow(wide)
        gain, bias = self._last_norm
        tokens = F.layer_norm(tokens, (self.width,), gain, bias, self._epsilon)
        return tokens[:, 0], tokens[:, len(self._leading) :]

    def _normed(self, tokens: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(tokens, (self.width,), eps=self._epsilon).to(self._dtype)

    def _positions_for(self, rows: int, columns: int) -> torch.Tensor:
        if (rows, columns) not in self._positions:
            grid = F.interpolate(
                self._grid, (rows, columns), mode="bicubic", antialias=self._has_registers
            )
            self._positions[rows, columns] = grid[0].flatten(1).T.contiguous().to(self._device)
        return self._positions[rows, columns]

    def _block(self, weights: Mapping[str, torch.Tensor], layer: str) -> _Block:
        def after(norm: str, *names: str) -> Affine:
            gain, shift = _affine(weights, layer + norm)
            matrix, bias = map(
                torch.cat, zip(*(_affine(weights, layer + n) for n in names), strict=True)
            )
            return matrix * gain, bias + matrix @ shift

        def before(scale: str, name: str) -> Affine:
            matrix, bias = _affine(weights, layer + name)
            gain = weights[f"{layer}{scale}.lambda1"].float()
            return gain[:, None] * matrix, gain * bias

        widen, narrow = ("weights_in", "weights_out") if self._gated else ("fc1", "fc2")
        to_heads = after("norm1", *(f"attention.attention.{n}" for n in ("query", "key", "value")))
        for part in to_heads:
            part[: self.width] *= (self.width // self._heads) ** -0.5
        affines = (
            to_heads,
            before("layer_scale1", "attention.output.dense"),
            after("norm2", f"mlp.{widen}"),
            before("layer_scale2", f"mlp.{narrow}"),
        )
        return _Block(*(Linear(*affine, self._device, self._dtype) for affine in affines))


def _affine(weights: Mapping[str, torch.Tensor], name: str) -> Affine:
    return weights[f"{name}.weight"].float(), weights[f"{name}.bias"].float()
