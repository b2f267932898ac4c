"""Poses with their features, as a policy keeps them of past frames."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.compute.device import uploaded


class Views(NamedTuple):
    """(V,4,4) poses and (V,D) features, on the memory's device."""

    poses: torch.Tensor
    features: torch.Tensor | None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, torch.Tensor], device: torch.device) -> "Views":
        features = arrays.get("views.features")
        return cls(
            arrays["views.poses"].to(device), None if features is None else features.to(device)
        )

    def arrays(self, stamps: NDArray[np.int64]) -> dict[str, torch.Tensor]:
        """In the form of `Policy.arrays_of`."""
        arrays = {"views.poses": self.poses, "views.stamps": torch.from_numpy(stamps)}
        if self.features is not None:
            arrays["views.features"] = self.features
        return arrays

    def take(self, rows: list[int]) -> "Views":
        (index,) = uploaded([torch.tensor(rows, dtype=torch.long)], self.poses.device)
        features = None if self.features is None else self.features.index_select(0, index)
        return Views(self.poses.index_select(0, index), features)

    def joined(self, other: "Views") -> "Views":
        poses = torch.cat([self.poses, other.poses])
        if self.features is None or other.features is None:
            return Views(poses, None)
        return Views(poses, torch.cat([self.features, other.features]))
