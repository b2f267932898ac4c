"""A policy's state as parts of a snapshot, and back.

Most of its bytes are features, of which an update changes few. So a wide array is saved row by
row, each named by its contents, and a row that merely moves is not written again.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator

import torch

from keepsake_ros.compute.arrays import bytes_of
from keepsake_ros.compute.device import downloaded
from keepsake_ros.memory.parts import Archive, Part
from keepsake_ros.memory.policy_arrays import Arrays

_LEAST_WIDE_BYTES = 1024
_DIGEST_BYTES = 10
# Equal rows are saved once, so a state can be larger than its file, but not without limit.
_MOST_EXPANSION = 16
_ALWAYS_ALLOWED_BYTES = 1 << 30


def parts_of_state(name: str, arrays: Arrays) -> Iterator[tuple[str, Part]]:
    narrow = {}
    rows: dict[str, list[str]] = defaultdict(list)
    for key, array in zip(arrays, downloaded(list(arrays.values())), strict=True):
        if array.ndim < 2 or not len(array) or array[0].nbytes < _LEAST_WIDE_BYTES:
            narrow[key] = array
            continue
        for row in array:
            digest = hashlib.blake2b(bytes_of(row).data, digest_size=_DIGEST_BYTES)
            digest.update(f"{row.dtype}{tuple(row.shape)}".encode())
            rows[key].append(digest.hexdigest())
            yield f"row/{digest.hexdigest()}", Part({}, {"row": row})
    yield name, Part({"rows": rows}, narrow)


def read_state(archive: Archive) -> Arrays:
    """With the arrays of one name joined, in the order of their parts' names."""
    pieces: dict[str, list[torch.Tensor]] = defaultdict(list)
    rows: dict[str, list[str]] = defaultdict(list)
    for name in archive.names("policy/"):
        part = archive.part(name)
        for key, array in part.arrays.items():
            pieces[key].append(array)
        for key, digests in part.entry["rows"].items():
            rows[key] += digests
    arrays = {key: each[0] if len(each) == 1 else torch.cat(each) for key, each in pieces.items()}
    return arrays | {key: _from_rows(archive, digests) for key, digests in rows.items()}


def _from_rows(archive: Archive, digests: list[str]) -> torch.Tensor:
    first = archive.part(f"row/{digests[0]}").arrays["row"]
    if len(digests) * first.nbytes > max(_MOST_EXPANSION * archive.size, _ALWAYS_ALLOWED_BYTES):
        raise ValueError("the policy's state is far larger than the file")
    array = first.new_empty((len(digests), *first.shape))
    for index, digest in enumerate(digests):
        array[index] = archive.part(f"row/{digest}").arrays["row"]
    return array
