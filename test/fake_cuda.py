"""CUDA without a GPU: host tensors that claim to be on one.

They refuse what CUDA refuses, lose precision where TF32 would, and record each crossing between
the host and the device. The arithmetic is the CPU's and nothing is asynchronous, so this shows
neither speed, nor memory use, nor a race between streams.

As a program it runs a module under emulation: python test/fake_cuda.py keepsake_ros demo
"""

import contextlib
import runpy
import sys
import threading
import traceback
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from keepsake_ros.compute.device import query_stream_of

COMMAND = (sys.executable, __file__)
DEVICE_COUNT = 2
HOST = torch.device("cpu")

# These need the tensor's values on the host, if only to size their result.
READERS = {
    *("numpy", "tolist", "item", "equal", "allclose", "is_nonzero"),
    *("__bool__", "__contains__", "__float__", "__index__", "__int__"),
    *("argwhere", "bincount", "masked_select", "nonzero", "unique", "unique_consecutive"),
}
# These load cuSOLVER, and wait for its status.
SOLVERS = {
    *("det", "inverse", "pinverse", "svd"),
    *("linalg_det", "linalg_eigh", "linalg_inv", "linalg_lstsq", "linalg_solve", "linalg_svd"),
}
PRODUCTS = {
    *("__matmul__", "__rmatmul__", "matmul", "mm", "bmm", "einsum", "linear", "tensordot"),
    *("addmm", "addmm_", "baddbmm", "baddbmm_", "inner"),
}
FROM_HOST_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
# TF32 keeps 10 of float32's 23 bits of mantissa.
TF32_LOST_BITS = 13


class Crossing(NamedTuple):
    """`kind` is upload, blocking upload, download, wait or solver. `place` is our file and line."""

    kind: str
    place: str
    on_query_stream: bool


class Stream:
    def __init__(self, device=None, priority=0):
        self.priority = priority

    def synchronize(self):
        torch.cuda.synchronize()

    def wait_stream(self, other):
        """It orders work on the device, and the host does not wait."""


class ThreadState(threading.local):
    """As in torch, each thread has its own current device and stream."""

    device_index = 0
    stream = None


class FakeGpu:
    def __init__(self):
        self._thread = ThreadState()
        self._default_stream = Stream()
        self._recordings = []

    @contextlib.contextmanager
    def crossings(self):
        """Gives a list that collects the crossings which keepsake_ros makes in the block."""
        found = []
        self._recordings.append(found)
        try:
            yield found
        finally:
            self._recordings.pop()

    def record(self, kind):
        if self._recordings and (place := place_in_our_code()):
            for found in self._recordings:
                found.append(Crossing(kind, place, self._current_stream().priority < 0))

    def resolved(self, device):
        device = torch.device(device)
        if device.type == "cuda" and device.index is None:
            return torch.device("cuda", self._thread.device_index)
        return device

    @contextlib.contextmanager
    def installed(self):
        """In this thread, and in the threads that start meanwhile."""
        replacements = {
            "current_device": lambda: self._thread.device_index,
            "current_stream": self._current_stream,
            "device_count": lambda: DEVICE_COUNT,
            "get_device_name": lambda device=None: "emulated GPU",
            "is_available": lambda: True,
            "is_bf16_supported": lambda *arguments, **options: True,
            "is_current_stream_capturing": lambda: False,
            "set_device": lambda index: setattr(self._thread, "device_index", index),
            "stream": self._use_stream,
            "Stream": Stream,
            "synchronize": lambda device=None: self.record("wait"),
        }
        start_thread = threading.Thread._bootstrap_inner

        def start_emulated_thread(thread):
            with Emulation(self):
                start_thread(thread)

        # The streams of a real GPU, or of another emulated one, must not be reused.
        query_stream_of.cache_clear()
        with (
            mock.patch.multiple(torch.cuda, **replacements),
            mock.patch.object(threading.Thread, "_bootstrap_inner", start_emulated_thread),
            # torch would refuse our streams before it asks the emulation.
            mock.patch.object(torch.Tensor, "record_stream", return_value=None),
            Emulation(self),
        ):
            yield self
        query_stream_of.cache_clear()

    def _current_stream(self, device=None):
        return self._thread.stream or self._default_stream

    @contextlib.contextmanager
    def _use_stream(self, stream):
        previous = self._thread.stream
        self._thread.stream = stream
        try:
            yield
        finally:
            self._thread.stream = previous


class Emulation(TorchFunctionMode):
    """Sees each call into torch, runs it on the CPU, and marks where its results would be."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        kwargs = dict(kwargs or {})
        kwargs.pop("pin_memory", None)
        if name == "__get__":
            return self._attribute(function, args[0])
        # torch.nn.Module.to asks the first of these, then sets each parameter's `data`.
        if name in ("_has_compatible_shallow_copy_type", "__set__"):
            return function(*args)
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args[0], args[1:], kwargs)
        if name in ("__getitem__", "__setitem__"):
            self._check_index(*args)
            return placed(function(*args), device_of(args[0]))
        if name == "copy_":
            self._record_move(device_of(args[1]), device_of(args[0]), kwargs.get("non_blocking"))
            return function(*args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        return self._computed(function, name, args, kwargs)

    def _attribute(self, getter, tensor):
        device = device_of(tensor)
        if device == HOST:
            return getter(tensor)
        claims = {"device": device, "is_cpu": False, "is_cuda": True}
        name = getattr(getter.__self__, "__name__", "")
        return claims[name] if name in claims else placed(getter(tensor), device)

    def _moved(self, name, tensor, args, kwargs):
        source = device_of(tensor)
        target = source if name == "to" else name
        dtype = kwargs.get("dtype", tensor.dtype)
        for argument in (*args, kwargs.get("device")):
            if isinstance(argument, torch.Tensor):
                target = device_of(argument)
                dtype = argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif isinstance(argument, str | torch.device):
                target = argument
        target = self._gpu.resolved(target)
        self._record_move(source, target, kwargs.get("non_blocking"))
        result = tensor.to(
            HOST if target.type == "cuda" else target,
            dtype,
            copy=kwargs.get("copy", False) or target != source,
            memory_format=kwargs.get("memory_format", torch.preserve_format),
        )
        return placed(result, target)

    def _record_move(self, source, target, non_blocking=False):
        if source.type != "cuda" and target.type == "cuda":
            self._gpu.record("upload" if non_blocking else "blocking upload")
        elif source.type == "cuda" and target.type != "cuda":
            self._gpu.record("download")

    def _check_index(self, tensor, index, value=None):
        device = device_of(tensor)
        parts = index if isinstance(index, tuple) else (index,)
        arrays = [part for part in parts if isinstance(part, list | np.ndarray | torch.Tensor)]
        for array in arrays:
            if getattr(array, "ndim", 1) == 0:
                self._record_move(device_of(array), HOST)
            elif device_of(array) == HOST:
                self._record_move(HOST, device)
            elif device_of(array) != device:
                raise RuntimeError(f"an index on {device_of(array)} into a tensor on {device}")
            elif array.dtype == torch.bool and not isinstance(value, int | float):
                self._gpu.record("download")
        if isinstance(value, torch.Tensor) and value.ndim and device_of(value) != device:
            if arrays:
                raise RuntimeError(f"values on {device_of(value)} for a tensor on {device}")
            self._record_move(device_of(value), device)

    def _computed(self, function, name, args, kwargs):
        tensors = list(tensors_in([args, list(kwargs.values())]))
        source = common_device(name, tensors)
        target = source
        if kwargs.get("device") is not None:
            target = self._gpu.resolved(kwargs["device"])
            if target.type == "cuda":
                kwargs["device"] = HOST
        if source.type == "cuda":
            refuse_what_cuda_lacks(name, tensors[0], kwargs)
            if name in READERS or (name == "where" and len(args) == 1):
                self._gpu.record("download")
            if name in SOLVERS:
                self._gpu.record("solver")
            if name in PRODUCTS and tf32_is_allowed():
                args = rounded_to_tf32(args, keep_first=name.startswith(("addmm", "baddbmm")))
        result = function(*args, **kwargs)
        if name == "numpy" and source.type == "cuda":
            return result.copy()
        if name in FROM_HOST_DATA:
            data = args[1] if name == "new_tensor" else args[0]
            if device_of(data) != target:
                self._record_move(device_of(data), target)
                result = result.clone()
        return placed(result, target)


def can_emulate():
    """Older releases of torch, such as 2.3, index by a tensor without asking the emulation."""
    with Emulation(FakeGpu()):
        values = torch.ones(1, device="cuda")
        return values[values.long() - 1].is_cuda


def device_of(value):
    """The mark is on the storage, which views share."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return HOST
    return getattr(value.untyped_storage(), "emulated_device", HOST)


def placed(result, device):
    if device.type == "cuda":
        for tensor in tensors_in(result):
            tensor.untyped_storage().emulated_device = device
    return result


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def common_device(name, tensors):
    """A single number on the host may join tensors on any device."""
    devices = {device_of(t) for t in tensors if t.ndim or device_of(t) != HOST}
    if len(devices) > 1:
        raise RuntimeError(f"{name}: tensors on {' and '.join(sorted(map(str, devices)))}")
    return devices.pop() if devices else HOST


def refuse_what_cuda_lacks(name, first, kwargs):
    if name == "__array__" or (name == "numpy" and not kwargs.get("force")):
        raise TypeError(f"can't convert a tensor on {device_of(first)} to numpy")
    smooths = name == "interpolate" and not kwargs.get("mode", "nearest").startswith("nearest")
    if (smooths or name in PRODUCTS) and not first.is_floating_point():
        raise RuntimeError(f"{name} is not implemented for {first.dtype} on CUDA")


def tf32_is_allowed():
    matmul = torch.backends.cuda.matmul
    if hasattr(matmul, "fp32_precision"):
        return matmul.fp32_precision == "tf32"
    return matmul.allow_tf32


def rounded_to_tf32(value, keep_first=False):
    """`keep_first` is for the operations whose first argument is only added."""
    if isinstance(value, list | tuple):
        return [*value[:keep_first], *map(rounded_to_tf32, value[keep_first:])]
    if not isinstance(value, torch.Tensor) or value.dtype != torch.float32:
        return value
    bits = value.detach().view(torch.int32) + (1 << TF32_LOST_BITS - 1)
    return (bits >> TF32_LOST_BITS << TF32_LOST_BITS).view(torch.float32)


def place_in_our_code():
    """The innermost caller in the package, outside the helpers that all transfers go through."""
    place = None
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("keepsake_ros."):
            file = Path(frame.f_code.co_filename)
            place = f"{file.parent.name}/{file.name}:{line}"
            if file.parent.name != "compute":
                break
    return place


if __name__ == "__main__":
    del sys.argv[0]
    with FakeGpu().installed():
        runpy.run_module(sys.argv[0], run_name="__main__")
