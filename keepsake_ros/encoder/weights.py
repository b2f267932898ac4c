"""A transformers checkpoint of DINOv2, rearranged for inference."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch


class Affine(NamedTuple):
    """A linear layer's (out, in) matrix or a norm's gain, and its bias. Both are float32."""

    weight: torch.Tensor
    bias: torch.Tensor


class Block(NamedTuple):
    """One transformer block.

    The norms' gains, the layer scales and the attention's scale are folded into these matrices.
    """

    to_heads: Affine
    from_heads: Affine
    widen: Affine
    narrow: Affine


class Weights:
    """Reads the tensors as they are asked for. A missing one is a KeyError."""

    def __init__(self, config: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> None:
        self._tensors = tensors
        self.width: int = config["hidden_size"]
        self.patch: int = config["patch_size"]
        self.heads: int = config["num_attention_heads"]
        self.depth: int = config["num_hidden_layers"]
        self.epsilon: float = config.get("layer_norm_eps", 1e-6)
        # Whether the feed-forward layers are SwiGLU, as in DINOv2-giant, and not GELU.
        self.is_gated: bool = config.get("use_swiglu_ffn", False)
        self.has_registers: bool = config["model_type"] == "dinov2_with_registers"
        self._positions = tensors["embeddings.position_embeddings"][0].float()

    def fingerprint(self) -> str:
        """Training changes every tensor, so a few small ones tell models apart."""
        marks = torch.cat([*self.last_norm(), self._positions[0]])
        return hashlib.sha256(marks.numpy().tobytes()).hexdigest()[:16]

    def patch_embedding(self) -> Affine:
        """The checkpoint's convolution, as a linear layer over a patch's (row, column, colour)."""
        kernel, bias = self._affine("embeddings.patch_embeddings.projection")
        return Affine(kernel.permute(0, 2, 3, 1).flatten(1), bias)

    def leading_tokens(self) -> torch.Tensor:
        """(L,D): the class token with its position, then any registers."""
        tokens = [self._tensors["embeddings.cls_token"][0] + self._positions[:1]]
        if self.has_registers:
            tokens.append(self._tensors["embeddings.register_tokens"][0])
        return torch.cat(tokens).float()

    def position_grid(self) -> torch.Tensor:
        """(1,D,S,S): the patches' position embeddings, for the square image of training."""
        side = round((len(self._positions) - 1) ** 0.5)
        return self._positions[1:].T.reshape(1, -1, side, side).clone()

    def last_norm(self) -> Affine:
        return self._affine("layernorm")

    def block(self, index: int) -> Block:
        layer = f"encoder.layer.{index}"
        widen, narrow = ("weights_in", "weights_out") if self.is_gated else ("fc1", "fc2")
        query, key, value = (
            self._after_norm(f"{layer}.norm1", f"{layer}.attention.attention.{name}")
            for name in ("query", "key", "value")
        )
        scale = (self.width // self.heads) ** -0.5
        return Block(
            to_heads=Affine(
                torch.cat([scale * query.weight, key.weight, value.weight]),
                torch.cat([scale * query.bias, key.bias, value.bias]),
            ),
            from_heads=self._scaled(f"{layer}.attention.output.dense", f"{layer}.layer_scale1"),
            widen=self._after_norm(f"{layer}.norm2", f"{layer}.mlp.{widen}"),
            narrow=self._scaled(f"{layer}.mlp.{narrow}", f"{layer}.layer_scale2"),
        )

    def _after_norm(self, norm: str, linear: str) -> Affine:
        gain, shift = self._affine(norm)
        matrix, bias = self._affine(linear)
        return Affine(matrix * gain, bias + matrix @ shift)

    def _scaled(self, linear: str, layer_scale: str) -> Affine:
        matrix, bias = self._affine(linear)
        gain = self._tensors[f"{layer_scale}.lambda1"].float()
        return Affine(gain[:, None] * matrix, gain * bias)

    def _affine(self, name: str) -> Affine:
        return Affine(
            self._tensors[f"{name}.weight"].float(), self._tensors[f"{name}.bias"].float()
        )
