"""The retained set at one version."""

import operator
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.clock import Clock
from keepsake_ros.bank.columns import Columns, on_device
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.bank.paged import Paged, Rows
from keepsake_ros.errors import NotStoredError


def new_instance() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True, eq=False)
class Bank:
    """The keyframes that a memory holds, always in the default conventions.

    A bank never changes. An update makes a new one, so a query needs no lock and sees one version.

    Attributes:
        version: Rises by one with each change.
        next_id: The id that the next frame will get.
        keyframes: B keyframes, ascending by id, like the rows of every array here.
        columns: Their ids, stamps, poses, features and so on, with a search by pose.
        device: Where their images and tensors are, and where queries compute.
        policy_state: What the policy carries from one update to the next.
        trust: (B,), or one value for all: what a keyframe's score in a query is multiplied by.
        pinned: The ids that no policy may evict.
        doubted: The ids whose poses may be wrong. Some may have been evicted since.
        encoder: The identity of the encoder that made the features, if one did.
        clock: Which frames have stamps that can be compared with new ones.
        erasures: How often something has been forgotten on request.
        instance: Ids are unique within it.
        rules: Each retrieval rule's view of this bank, made at its first query.
    """

    version: int
    next_id: int
    keyframes: Sequence[Keyframe] = field(repr=False)
    columns: Columns = field(repr=False)
    device: torch.device
    policy_state: Any = field(default=None, repr=False)
    trust: NDArray[np.float64] | float = 1.0
    pinned: frozenset[int] = frozenset()
    doubted: frozenset[int] = frozenset()
    encoder: str | None = None
    clock: Clock = field(default_factory=Clock)
    erasures: int = 0
    instance: str = field(default_factory=new_instance)
    rules: dict[str, Any] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def empty(cls, device: torch.device) -> "Bank":
        return cls(0, 0, (), Columns.of(()), device)

    def with_keyframes(self, keyframes: Sequence[Keyframe], device: torch.device) -> "Bank":
        """A copy that holds these in place of its own, row for row, with the columns to match."""
        columns = Columns.of(keyframes, self.columns.features)
        return replace(self, keyframes=_paged(keyframes), columns=columns, device=device)

    def keyframes_after(self, gone: Rows, added: Sequence[Keyframe] = ()) -> Sequence[Keyframe]:
        """Without these ascending rows, and with newer keyframes. It shares what is untouched."""
        return _paged(self.keyframes).without(gone).joined(_paged(added))

    @property
    def ids(self) -> NDArray[np.int64]:
        return self.columns.ids

    @property
    def stamps(self) -> NDArray[np.int64]:
        return self.columns.stamps

    # These four join the pages of the whole bank. For a few rows, use `columns`.

    @cached_property
    def host_poses(self) -> NDArray[np.float64]:
        """(B,4,4)"""
        return self.columns.poses.whole()

    @cached_property
    def intrinsics(self) -> NDArray[np.float64]:
        """(B,6) rows of fx, fy, cx, cy, width and height."""
        return self.columns.intrinsics.whole()

    @cached_property
    def poses(self) -> torch.Tensor:
        """(B,4,4) float64, on the device."""
        return on_device(self.host_poses, self.device)

    @property
    def features(self) -> torch.Tensor | None:
        """(B,D) float32 of unit length on the device, or None for poses alone."""
        features = self.columns.features
        return None if features is None else on_device(features.whole(), self.device)

    @cached_property
    def nbytes(self) -> int:
        """The size of its images and tensors as stored, and of its poses and features."""
        return int(self.columns.costs().sum())

    def recent(self, count: int) -> list[Keyframe]:
        """Those of the last `count` frames offered that are keyframes, oldest first."""
        first_row = int(self.ids.searchsorted(max(self.next_id - count, 0)))
        return list(self.keyframes[first_row:])

    def __contains__(self, id: object) -> bool:
        return self._row_of(id) is not None

    def __getitem__(self, id: int) -> Keyframe:
        row = self._row_of(id)
        if row is None:
            raise NotStoredError(f"keyframe {id} is not in the memory")
        return self.keyframes[row]

    def _row_of(self, id: Any) -> int | None:
        try:
            id = operator.index(id)
        except TypeError:
            return None
        if not 0 <= id < self.next_id:
            return None
        row = int(self.ids.searchsorted(id))
        return row if row < len(self.ids) and self.ids[row] == id else None


def _paged(keyframes: Sequence[Keyframe]) -> Paged:
    return keyframes if isinstance(keyframes, Paged) else Paged.of_objects(keyframes)
