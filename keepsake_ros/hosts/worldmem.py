"""The memory in WorldMem's terms: (T,B,5) poses, frame indices and (T,B,C,H,W) latents."""

from typing import NamedTuple

import numpy as np
import torch
from transforms3d.euler import euler2mat

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.frames import unit_features
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.compute.arrays import ArrayLike, as_floats
from keepsake_ros.compute.device import full_precision
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.hosts import as_rgb, checked_video, preset
from keepsake_ros.limits import MAX_POSITION
from keepsake_ros.memory.memory import Memory

POOLED_SIZE = 4
# A camera that looks straight up or down would lose its yaw, which the host's test still reads.
_STEEPEST_DEG = 90 - 1e-6
# The host's camera has x left and y up.
_OPTICAL_IN_CAMERA = np.diag([-1.0, -1, 1])


class References(NamedTuple):
    """(count,B) frame indices on the CPU, and their (count,B,C,H,W) latents."""

    indices: torch.Tensor
    latents: torch.Tensor


def optical_poses(poses: ArrayLike) -> Floats:
    """(T,B,4,4) poses with y up, from x, y, z, pitch and yaw in degrees."""
    values = as_floats(poses, "poses")
    if values.ndim != 3 or values.shape[2] != 5 or not values.size:
        raise InputError(
            f"poses should have shape (T, B, 5), as x, y, z, pitch, yaw, not {values.shape}"
        )
    if not (np.abs(values) <= MAX_POSITION).all():
        raise InputError(f"poses should hold no NaN and no value beyond {MAX_POSITION:g}")
    matrices = np.tile(np.eye(4), (*values.shape[:2], 1, 1))
    matrices[..., :3, 3] = values[..., :3]
    pitch_deg = (values[..., 3] + 180) % 360 - 180
    pitch = np.radians(pitch_deg.clip(-_STEEPEST_DEG, _STEEPEST_DEG))
    yaw = np.radians(values[..., 4])
    for at in np.ndindex(yaw.shape):
        # Pitch is upwards, as the host's retrieval reads it. Its own matrices turn the other way.
        matrices[at][:3, :3] = euler2mat(-pitch[at], yaw[at], 0) @ _OPTICAL_IN_CAMERA
    return matrices


class WorldMemMemory:
    """One memory for each video of a batch. A keyframe's id is its frame index."""

    def __init__(
        self,
        poses: ArrayLike,
        latents: ArrayLike,
        images: ArrayLike | None = None,
        **overrides: object,
    ) -> None:
        """Takes the given context as one update. Keywords change the preset.

        The arguments are as for `add`. Malformed ones raise InputError.
        """
        settings = preset("worldmem", overrides)
        matrices = optical_poses(poses)
        context = checked_video(latents, "latents", (*matrices.shape[:2], "C", "H", "W"))
        self._shape = context.shape[2:]
        self._device = context.device
        self.memories = [Memory(settings) for _ in range(context.shape[1])]
        self._update(matrices, context, images, "observed")

    def add(
        self, poses: ArrayLike, latents: ArrayLike, images: ArrayLike | None = None
    ) -> list[Change]:
        """Offers T generated frames of each of the B videos, and gives each video's `Change`.

        Args:
            poses: (T,B,5): x, y, z, pitch and yaw in degrees.
            latents: (T,B,C,H,W) floats.
            images: (T,B,3,H,W) from 0 to 1. Give them only with the setting `encoder`.

        Raises:
            InputError: An argument is malformed. No video's memory has then changed.
        """
        matrices = self._poses(poses)
        new = checked_video(latents, "latents", (*matrices.shape[:2], *self._shape))
        return self._update(matrices, new, images, "generated")

    def retrieve(self, poses: ArrayLike, count: int = 8) -> References:
        """For each video, `count` frames that together cover what the (T,B,5) poses see.

        With too few frames stored, the oldest is repeated. Malformed poses raise InputError.
        """
        targets = self._poses(poses).swapaxes(0, 1)
        picks = [_pick(*video, count) for video in zip(self.memories, targets, strict=True)]
        latents = [
            torch.stack([memory[id].tensors["latent"] for id in ids])
            for memory, ids in zip(self.memories, picks, strict=True)
        ]
        return References(torch.tensor(picks).T, torch.stack(latents, 1).to(self._device))

    def _poses(self, poses: ArrayLike) -> Floats:
        matrices = optical_poses(poses)
        videos = len(self.memories)
        if matrices.shape[1] != videos:
            raise InputError(f"the batch has {videos} videos, but the poses {matrices.shape[1]}")
        return matrices

    def _update(
        self, poses: Floats, latents: torch.Tensor, images: ArrayLike | None, origin: Origin
    ) -> list[Change]:
        # All are checked before any is stored, so that bad input leaves the videos in step.
        features = [
            unit_features(each, len(poses), self.memories[0].device)
            for each in self._features(latents, images)
        ]
        return [
            memory.update(
                poses[:, b], features=features[b], origin=origin, tensors={"latent": latents[:, b]}
            )
            for b, memory in enumerate(self.memories)
        ]

    def _features(self, latents: torch.Tensor, images: ArrayLike | None) -> list[torch.Tensor]:
        """(T,D) for each video."""
        first = self.memories[0]
        if (images is None) != (first.settings.encoder == "none"):
            raise InputError("give both images and an encoder, or neither to use pooled latents")
        if images is None or (encoder := first.load_encoder()) is None:
            pool = torch.nn.AdaptiveAvgPool2d(POOLED_SIZE)
            return [pool(video.float()).flatten(1) for video in latents.unbind(1)]
        videos = checked_video(images, "images", (*latents.shape[:2], 3, "H", "W"))
        with full_precision(first.device):
            return [encoder(as_rgb(video, 0, 1)) for video in videos.unbind(1)]


def _pick(memory: Memory, targets: Floats, count: int) -> list[int]:
    hits = memory.retrieve(targets, k=count, joint=memory.settings.rule == "worldmem")
    stored = memory.ids
    if memory.bank.next_id < count:
        # The host does not search until it has enough frames to choose from.
        picks = stored
    else:
        picks = hits.ids[0, hits.found[0]].tolist()
        # Among frames that see nothing, only the host's penalty for age decides.
        picks += [id for id in reversed(stored) if id not in picks]
    padding = [stored[0]] * count
    return (picks + padding)[:count]
