"""Turns callers' NumPy arrays, torch tensors and lists into what the memory works on."""

import warnings
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike as NumpyArrayLike
from numpy.typing import NDArray

from keepsake_ros.errors import InputError

ArrayLike: TypeAlias = NumpyArrayLike | torch.Tensor


def as_floats(values: ArrayLike, name: str) -> NDArray[np.float64]:
    """A float64 copy on the host."""
    values = _stacked(values, name)
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double().numpy()
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name} should be a rectangular array of numbers") from None


def as_integers(values: Any, name: str) -> NDArray[np.int64]:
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
