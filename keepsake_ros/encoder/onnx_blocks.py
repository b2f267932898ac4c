"""The transformer blocks in ONNX Runtime, for a CPU, in int8 or float32.

The graph is built straight from the weights. Exporting it from torch would take many seconds, and
the stock quantiser ruins DINOv2-base (see `_narrow_in_int8`).
"""

import os
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.encoder.weights import Affine, Block, Weights

# Unless this is set before it loads, ONNX Runtime reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnx
import onnxruntime

_IR_VERSION = 8
_OPSET = 17
# The domain of ONNX Runtime's own fused operators.
_FUSED = "com.microsoft"
_ERRORS_ONLY = 3
# Weights take 7 bits. Without VNNI, x86 adds pairs of products in 16 bits, which 8 would overflow.
_LARGEST_WEIGHT = 63
# GELU's outputs go no lower than this, and these many of a byte's levels are kept for that range.
_GELU_MINIMUM = -0.17
_LEVELS_BELOW_ZERO = 16
_LEVELS_ABOVE_ZERO = 255 - _LEVELS_BELOW_ZERO


class OnnxBlocks:
    """It runs on as many threads as torch has when it is made."""

    def __init__(self, weights: Weights, in_int8: bool) -> None:
        graph = _BlockGraph(weights, in_int8)
        tokens = "tokens"
        for index in range(weights.depth):
            tokens = graph.block(tokens, weights.block(index))
        self._session = graph.session("tokens", tokens)

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        """(N,T,D) float32 tokens. Each image runs alone, so that none affects another's scales."""
        results = [self._session.run(None, {"tokens": image})[0] for image in tokens.numpy()]
        return torch.from_numpy(np.stack(results))


class _Graph:
    """Collects operators and constants. Values are known by their names."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._matrices: dict[str, NDArray[Any]] = {}

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_with_outputs(1, operator, *inputs, **attributes)[0]

    def add_with_outputs(
        self, count: int, operator: str, *inputs: str, **attributes: Any
    ) -> list[str]:
        outputs = [f"{operator}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(onnx.helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def matrix(self, values: torch.Tensor) -> str:
        """A constant that is handed over beside the model, which can hold only 2 GB."""
        name = f"matrix_{len(self._matrices)}"
        array = self._matrices[name] = values.contiguous().numpy()
        placeholder = onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        placeholder.external_data.add(key="location", value=name)
        self._constants.append(placeholder)
        return name

    def session(self, source: str, result: str) -> Any:
        ends = [
            [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None])]
            for name in (source, result)
        ]
        model = onnx.helper.make_model(
            onnx.helper.make_graph(self._nodes, "dinov2", *ends, self._constants),
            ir_version=_IR_VERSION,
            opset_imports=[
                onnx.helper.make_opsetid("", _OPSET),
                onnx.helper.make_opsetid(_FUSED, 1),
            ],
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        options.intra_op_num_threads = torch.get_num_threads()
        # Idle threads would otherwise burn their cores while they wait for the next image.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        matrices = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, self._matrices.values()))
        options.add_external_initializers(list(self._matrices), matrices)
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )


class _BlockGraph(_Graph):
    """The steps of `TorchBlocks`, for one image's (T,D) tokens."""

    def __init__(self, weights: Weights, in_int8: bool) -> None:
        super().__init__()
        self._weights = weights
        self._in_int8 = in_int8

    def block(self, tokens: str, block: Block) -> str:
        heads = self._linear(self._normed(tokens), block.to_heads)
        tokens = self.add("Add", tokens, self._linear(self._attention(heads), block.from_heads))
        wide = self._activated(self._linear(self._normed(tokens), block.widen))
        narrow = self._narrow_in_int8 if self._in_int8 else self._linear
        return self.add("Add", tokens, narrow(wide, block.narrow))

    def _normed(self, tokens: str) -> str:
        no_gain = self.constant(np.ones(self._weights.width))
        return self.add("LayerNormalization", tokens, no_gain, epsilon=self._weights.epsilon)

    def _attention(self, heads: str) -> str:
        width, count = self._weights.width, self._weights.heads
        by_head = self.add(
            "Transpose", self._shaped(heads, 3 * count, width // count), perm=[1, 0, 2]
        )
        queries, keys, values = self.add_with_outputs(3, "Split", by_head)
        shares = self.add(
            "Softmax", self.add("FusedMatMul", queries, keys, transB=1, domain=_FUSED)
        )
        by_token = self.add("Transpose", self.add("MatMul", shares, values), perm=[1, 0, 2])
        return self._shaped(by_token, width)

    def _shaped(self, values: str, *per_token: int) -> str:
        return self.add("Reshape", values, self.constant([-1, *per_token], np.int64))

    def _activated(self, wide: str) -> str:
        if self._weights.is_gated:
            gate, value = self.add_with_outputs(2, "Split", wide, axis=1)
            return self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), value)
        # The quick form's error is far below that of int8.
        return self.add("FastGelu" if self._in_int8 else "Gelu", wide, domain=_FUSED)

    def _linear(self, rows: str, layer: Affine) -> str:
        bias = self.constant(layer.bias.numpy())
        if not self._in_int8:
            return self.add("Gemm", rows, self.matrix(layer.weight), bias, transB=1)
        matrix, steps = self._quantised(layer.weight)
        return self.add("DynamicQuantizeMatMul", rows, matrix, steps, "", bias, domain=_FUSED)

    def _narrow_in_int8(self, wide: str, layer: Affine) -> str:
        """Each token gets its own scale, since a few have values that dwarf all the others'."""
        largest = self.add("ReduceMax", wide, axes=[1], keepdims=0)
        token_steps = self.add(
            "Max",
            self.add("Div", largest, self.constant(_LEVELS_ABOVE_ZERO)),
            self.constant(-_GELU_MINIMUM / _LEVELS_BELOW_ZERO),
        )
        zero = self.constant(_LEVELS_BELOW_ZERO, np.uint8)
        zeros = self.add("Expand", zero, self.add("Shape", token_steps))
        levels = self.add("QuantizeLinear", wide, token_steps, zeros, axis=0)
        matrix, steps = self._quantised(layer.weight)
        products = self.add(
            "MatMulIntegerToFloat", levels, matrix, self.constant(1), steps, zero, domain=_FUSED
        )
        scaled = self.add("Mul", products, self._shaped(token_steps, 1))
        return self.add("Add", scaled, self.constant(layer.bias.numpy()))

    def _quantised(self, matrix: torch.Tensor) -> tuple[str, str]:
        """The transposed matrix in whole steps, and the size of each output's step."""
        steps = matrix.abs().amax(1).clamp(min=torch.finfo(torch.float32).tiny) / _LARGEST_WEIGHT
        levels = (matrix / steps[:, None]).round().to(torch.int8)
        return self.matrix(levels.T), self.constant(steps.numpy())
