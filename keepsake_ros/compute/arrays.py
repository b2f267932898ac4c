"""Turns callers' NumPy arrays, torch tensors and lists into what the memory works on."""

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike as NumpyArrayLike
from numpy.typing import NDArray

from keepsake_ros.compute.device import flat_bytes
from keepsake_ros.errors import InputError
from keepsake_ros.limits import MAX_DIMENSIONS

ArrayLike: TypeAlias = NumpyArrayLike | torch.Tensor
# What messages and snapshots can carry.
DTYPES = (
    "bool",
    "uint8",
    "int8",
    "int16",
    "uint16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
)


def as_floats(values: ArrayLike, name: str) -> NDArray[np.float64]:
    """A float64 copy on the host. `name` is what an InputError calls the values."""
    values = _stacked(values, name)
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double().numpy()
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name} should be a rectangular array of numbers") from None


def as_integers(values: Any, name: str) -> NDArray[np.int64]:
    """An (N,) int64 copy on the host. Floats are refused, since they may have lost digits."""
    try:
        array = np.asarray(values.tolist() if isinstance(values, torch.Tensor) else list(values))
    except (TypeError, ValueError):
        array = None
    if array is None or array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} should be a sequence of integers")
    return array.astype(np.int64)


def as_tensor(values: ArrayLike, name: str) -> torch.Tensor:
    """A tensor that may share the caller's memory, so it is only ever read."""
    values = _stacked(values, name)
    if isinstance(values, torch.Tensor):
        return values.detach()
    try:
        array = np.asarray(values)
        # torch takes neither a foreign byte order nor a reversed view.
        array = np.asarray(array, dtype=array.dtype.newbyteorder("="))
        if min(array.strides, default=0) < 0:
            array = array.copy()
        if array.flags.writeable:
            return torch.from_numpy(array)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return torch.from_numpy(array)
    except (TypeError, ValueError):
        raise InputError(f"{name} should be a rectangular array of numbers") from None


def _stacked(values: ArrayLike, name: str) -> ArrayLike:
    """NumPy cannot read a list of tensors that are on a GPU, in bfloat16 or in a graph."""
    if not (isinstance(values, list | tuple) and values and isinstance(values[0], torch.Tensor)):
        return values
    try:
        return torch.stack(values)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{name} should be tensors of one shape on one device: {error}") from None


def bytes_of(tensor: torch.Tensor) -> NDArray[np.uint8]:
    """The tensor's bytes in row-major order, on the host."""
    return flat_bytes(tensor).numpy(force=True)


def tensor_of(name: str, dtype_name: str, shape: Sequence[int], data: Any) -> torch.Tensor:
    """The inverse of `bytes_of`. The tensor shares `data`, which is a writable buffer.

    Raises InputError if the dtype or the shape is not allowed, or does not match the bytes.
    """
    if dtype_name not in DTYPES:
        raise InputError(
            f"tensor {name!r} has the dtype {dtype_name!r}, not one of: {' '.join(DTYPES)}"
        )
    if len(shape) > MAX_DIMENSIONS:
        raise InputError(
            f"tensor {name!r} has {len(shape)} dimensions, and the limit is {MAX_DIMENSIONS}"
        )
    dtype = getattr(torch, dtype_name)
    # NumPy's integers could overflow in the product.
    shape = [operator.index(side) for side in shape]
    needed = math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise InputError(
            f"tensor {name!r} of shape {shape} needs {needed} bytes, but has {len(data)}"
        )
    if not needed:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(data, dtype=dtype).reshape(shape)
