"""The retained set at one version."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.errors import NotStoredError


def new_instance() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True, eq=False)
class Bank:
    """Never changes: an update makes a new bank, so a query needs no lock and sees one version."""

    version: int
    next_id: int
    # Ascending by id, like the rows of the tensors.
    keyframes: tuple[Keyframe, ...]
    poses: torch.Tensor
    features: torch.Tensor | None
    policy_state: Any = field(default=None, repr=False)
    # Below 1 for keyframes that the policy found blank or out of date, but had room for.
    trust: NDArray[np.float64] | float = 1.0
    pinned: frozenset[int] = frozenset()
    # The identity of the encoder that made the features, if one did.
    encoder: str | None = None
    # The first id since the clock last went back. Earlier stamps are of another clock.
    clock_since: int = 0
    instance: str = field(default_factory=new_instance)
    # Each retrieval rule's precomputed view of this bank, made at its first query.
    rules: dict[str, Any] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def empty(cls, device: torch.device) -> "Bank":
        return cls(0, 0, (), torch.empty((0, 4, 4), dtype=torch.float64, device=device), None)

    @cached_property
    def ids(self) -> NDArray[np.int64]:
        return np.array([keyframe.id for keyframe in self.keyframes], dtype=np.int64)

    @cached_property
    def stamps(self) -> NDArray[np.int64]:
        return np.array([keyframe.stamp_ns for keyframe in self.keyframes], dtype=np.int64)

    @cached_property
    def host_poses(self) -> NDArray[np.float64]:
        return self.poses.numpy(force=True)

    @cached_property
    def intrinsics(self) -> NDArray[np.float64]:
        """(B,6) rows of fx, fy, cx, cy, width and height."""
        return np.array([k.intrinsics for k in self.keyframes], np.float64).reshape(-1, 6)

    @cached_property
    def _by_id(self) -> dict[int, Keyframe]:
        return {keyframe.id: keyframe for keyframe in self.keyframes}

    @cached_property
    def nbytes(self) -> int:
        features = 0 if self.features is None else self.features.nbytes
        return self.poses.nbytes + features + sum(keyframe.nbytes for keyframe in self.keyframes)

    def __contains__(self, id: object) -> bool:
        return id in self._by_id

    def __getitem__(self, id: int) -> Keyframe:
        try:
            return self._by_id[id]
        except KeyError:
            raise NotStoredError(f"keyframe {id} is not in the memory") from None
