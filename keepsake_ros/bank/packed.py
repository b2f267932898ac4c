"""Images and tensors that wait in host memory, mostly compressed, until they are used."""

import io
import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.depth import as_grid
from keepsake_ros.compute.arrays import bytes_of
from keepsake_ros.compute.device import finish_work, uploaded

if TYPE_CHECKING:
    from PIL.Image import Image

# jpeg: RGB. png: depth as 16-bit integers. png_half: depth as the bits of float16.
Codec = Literal["jpeg", "png", "png_half", "raw"]

_MOST_16_BITS = 65535
# Higher levels take several times as long, for a tenth less.
_PNG_LEVEL = 1


class DecodedCache:
    """Keeps the tensors that were used last on the device, while their keyframes live."""

    def __init__(self, device: torch.device, most_bytes: float = 0) -> None:
        self.most_bytes = most_bytes
        self._device = device
        self._lock = threading.Lock()
        # From the least recently used.
        self._tensors: WeakKeyDictionary[Packed, torch.Tensor] = WeakKeyDictionary()

    def tensor_of(self, packed: "Packed") -> torch.Tensor:
        with self._lock:
            tensor = self._tensors.pop(packed, None)
            if tensor is not None:
                self._tensors[packed] = tensor
                return tensor
        (tensor,) = uploaded([packed.decoded()], self._device)
        # Another thread may read it on another stream.
        finish_work(self._device)
        with self._lock:
            self._tensors[packed] = tensor
            held = list(self._tensors)
            surplus = sum(each.nbytes for each in held) - self.most_bytes
            for oldest in held:
                if surplus <= 0:
                    break
                surplus -= self._tensors.pop(oldest).nbytes
        return tensor


@dataclass(frozen=True, eq=False)
class Packed:
    codec: Codec
    data: bytes = field(repr=False)
    dtype: torch.dtype
    shape: tuple[int, ...]
    cache: DecodedCache = field(repr=False)

    @classmethod
    def of_image(cls, image: torch.Tensor, quality: int, cache: DecodedCache) -> "Packed":
        data = _encoded(image.numpy(), "JPEG", quality=quality)
        return cls("jpeg", data, image.dtype, tuple(image.shape), cache)

    @classmethod
    def of_depth(cls, depth: torch.Tensor, cache: DecodedCache) -> "Packed":
        """Integers stay exact. Floats keep 11 bits, which is within 0.05%."""
        grid = as_grid(depth)
        if grid is None:
            return cls.of_tensor(depth, cache)
        codec: Codec = "png_half" if grid.is_floating_point() else "png"
        values = grid.half().numpy().view(np.uint16) if codec == "png_half" else grid.numpy()
        if values.min() < 0 or values.max() > _MOST_16_BITS:
            return cls.of_tensor(depth, cache)
        data = _encoded(values.astype(np.uint16), "PNG", compress_level=_PNG_LEVEL)
        return cls(codec, data, depth.dtype, tuple(depth.shape), cache)

    @classmethod
    def of_tensor(cls, tensor: torch.Tensor, cache: DecodedCache) -> "Packed":
        return cls("raw", bytes_of(tensor).tobytes(), tensor.dtype, tuple(tensor.shape), cache)

    @property
    def nbytes(self) -> int:
        """Once it is decoded."""
        return math.prod(self.shape) * self.dtype.itemsize

    def check(self) -> None:
        """Raises unless the data's header fits the shape. It is for data from a file."""
        if self.codec == "raw":
            size = len(self.data)
        else:
            picture = self._picture()
            size = picture.width * picture.height * len(picture.getbands()) * self.dtype.itemsize
        if size != self.nbytes:
            raise ValueError("a compressed tensor does not have its stated shape")

    def decoded(self) -> torch.Tensor:
        """A new tensor on the host."""
        if not self.nbytes:
            return torch.empty(self.shape, dtype=self.dtype)
        if self.codec == "raw":
            return torch.frombuffer(bytearray(self.data), dtype=self.dtype).reshape(self.shape)
        values = np.array(self._picture())
        if self.codec == "png_half":
            values = values.astype(np.uint16).view(np.float16)
        return torch.from_numpy(values).to(self.dtype).reshape(self.shape)

    def _picture(self) -> "Image":
        from PIL import Image

        kind = "JPEG" if self.codec == "jpeg" else "PNG"
        return Image.open(io.BytesIO(self.data), formats=[kind])


def _encoded(values: NDArray[Any], kind: str, **options: int) -> bytes:
    # A memory that stores frames as they are given runs without Pillow.
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(values).save(file, kind, **options)
    return file.getvalue()


# An image or a tensor, as a keyframe holds it.
Held: TypeAlias = torch.Tensor | Packed


def unpacked(held: Held) -> torch.Tensor:
    return held.cache.tensor_of(held) if isinstance(held, Packed) else held


def held_bytes(held: Held) -> int:
    return len(held.data) if isinstance(held, Packed) else held.nbytes


class PackedTensors(Mapping[str, torch.Tensor]):
    """A keyframe's named tensors. Each is decoded when it is read."""

    def __init__(self, held: Mapping[str, Held]) -> None:
        self.held = held

    def __getitem__(self, name: str) -> torch.Tensor:
        return unpacked(self.held[name])

    def __contains__(self, name: object) -> bool:
        return name in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)
