"""Keeps a host program's torch settings from changing our answers.

A generator in the same process turns on autocast or TF32, or changes torch's default dtype or
device. Some of these settings hold for the whole process, so switching them off would change the
host's other threads too. Instead our own calls are adjusted, in this thread alone, and only while
such a setting is in force.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# What torch.set_float32_matmul_precision may coarsen. It never touches float64.
_PRODUCTS = {
    *("__matmul__", "__rmatmul__", "matmul", "mm", "bmm", "mv", "inner", "einsum", "tensordot"),
    *("addmm", "addmm_", "addmv", "addbmm", "baddbmm", "baddbmm_"),
    *("cdist", "linear", "scaled_dot_product_attention"),
}
# What takes its dtype from torch.set_default_dtype.
_FACTORIES = {
    *("arange", "empty", "eye", "full", "linspace", "logspace", "ones", "rand", "randn", "zeros"),
    *("as_tensor", "tensor"),
}
# A product that shows whether it was coarsened. torch never coarsens much smaller ones.
_PROBE_SIDE = 64
_FINER_THAN_TF32 = 1 + 2**-15


@contextmanager
def without_host_settings(device: torch.device) -> Iterator[None]:
    """Inside it, this thread computes as it would under torch's own defaults."""
    defaults = torch.empty(0)
    with ExitStack() as stack:
        for device_type in {"cpu", device.type}:
            stack.enter_context(torch.autocast(device_type, enabled=False))
        # Each of these slows every operation, so none is entered without need.
        if not defaults.is_cpu:
            stack.enter_context(torch.device("cpu"))
        if defaults.dtype != torch.float32:
            stack.enter_context(_Float32ByDefault())
        if coarse := _device_types_with_coarse_products(device):
            stack.enter_context(_ProductsInFloat64(coarse))
        yield


def _device_types_with_coarse_products(device: torch.device) -> set[str]:
    if not _precision_is_lowered():
        return set()
    # Most CPUs ignore the setting. Leaving their products alone keeps every bit of the answers.
    probe = torch.full((_PROBE_SIDE, _PROBE_SIDE), _FINER_THAN_TF32)
    coarse = {device.type} - {"cpu"}
    return coarse if torch.equal(probe @ torch.eye(_PROBE_SIDE), probe) else coarse | {"cpu"}


def _precision_is_lowered() -> bool:
    try:
        return torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:
        # From 2.9 on, torch refuses to answer once a backend's own fp32_precision has been set.
        return True


class _ProductsInFloat64(TorchFunctionMode):
    def __init__(self, device_types: set[str]) -> None:
        self._device_types = device_types

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name not in _PRODUCTS or self._device_types.isdisjoint(_float32_places(args)):
            return function(*args, **kwargs)
        destination = args[0] if name in ("addmm_", "baddbmm_") else kwargs.get("out")
        options = {key: _widened(value) for key, value in kwargs.items() if key != "out"}
        result = function(*_widened(args), **options)
        return result.float() if destination is None else destination.copy_(result)


class _Float32ByDefault(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if getattr(function, "__name__", "") not in _FACTORIES or kwargs.get("dtype"):
            return result
        # An array brings its own dtype, and whole numbers give integers.
        from_array = bool(args) and hasattr(args[0], "__array__") and hasattr(args[0], "__len__")
        if from_array or not result.is_floating_point():
            return result
        return function(*args, **kwargs | {"dtype": torch.float32})


def _float32_places(value: Any) -> set[str]:
    """The device types of the float32 tensors in an argument."""
    if isinstance(value, list | tuple):
        return {place for item in value for place in _float32_places(item)}
    is_float32 = isinstance(value, torch.Tensor) and value.dtype == torch.float32
    return {value.device.type} if is_float32 else set()


def _widened(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_widened(item) for item in value]
    return value.double() if _float32_places(value) else value
