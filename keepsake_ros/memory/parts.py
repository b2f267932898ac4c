"""The unit of a snapshot: a small description and some arrays, which are saved or kept together."""

import json
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import torch

from keepsake_ros.compute.arrays import DTYPES, bytes_of, tensor_of

FORMAT = 2
MANIFEST = "manifest"
# A JSON object.
Entry: TypeAlias = dict[str, Any]

# SQLite's integers have 63 bits and a sign.
CHECKSUM_RANGE = 2**63


class Part(NamedTuple):
    entry: Entry
    arrays: Mapping[str, torch.Tensor] = {}


class Archive(Protocol):
    """An open snapshot of any format, seen as the parts of the current one."""

    # The file's own.
    format: int
    size: int

    def names(self, prefix: str) -> list[str]:
        """Those of the parts that start with the prefix, sorted."""

    def part(self, name: str) -> Part:
        """It raises if the part is missing or damaged."""

    def check_every_part(self) -> None: ...


class Encoded(NamedTuple):
    """A part as a file holds it."""

    # Its entry, and the dtype and shape of each array.
    description: str
    # The arrays' bytes, one after another.
    data: bytes

    @classmethod
    def of(cls, part: Part) -> "Encoded":
        layout = {name: (dtype_name(each.dtype), each.shape) for name, each in part.arrays.items()}
        description = json.dumps({"entry": part.entry, "arrays": layout}, separators=(",", ":"))
        return cls(description, b"".join(bytes_of(each).data for each in part.arrays.values()))

    def checksum(self, name: str) -> int:
        """It also decides whether a part has changed, for which 32 bits would be too few."""
        text = (name + self.description).encode()
        crc = zlib.crc32(self.data, zlib.crc32(text))
        adler = zlib.adler32(self.data, zlib.adler32(text))
        return (adler << 32 | crc) % CHECKSUM_RANGE

    def decoded(self) -> Part:
        described = json.loads(self.description)
        arrays = {}
        rest = memoryview(self.data)
        for name, (dtype, shape) in described["arrays"].items():
            size = math.prod(map(int, shape)) * dtype_named(dtype).itemsize
            arrays[name] = tensor_of(name, dtype, shape, bytearray(rest[:size]))
            rest = rest[size:]
        return Part(described["entry"], arrays)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> torch.dtype:
    if name not in DTYPES:
        raise ValueError(f"{name!r} is not a usable dtype")
    dtype: torch.dtype = getattr(torch, name)
    return dtype
