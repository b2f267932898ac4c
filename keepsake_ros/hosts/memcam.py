"""The memory in MemCam's terms: its c2w matrices, frame indices and (1,3,T,H,W) video."""

import numpy as np
import torch

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.compute.arrays import ArrayLike, as_floats
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.hosts import as_rgb, checked_video, preset
from keepsake_ros.limits import MAX_FRAMES_PER_UPDATE
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import OPTICAL_IN_BODY

# The last latent of a section already shows these frames to the next, so they are not retrieved.
ANCHOR_FRAMES = 4


def optical_poses(c2ws: ArrayLike) -> Floats:
    """Keepsake's poses, with z up, from MemCam's matrices, which are already in metres."""
    poses = checked_poses(as_floats(c2ws, "c2ws"), MAX_FRAMES_PER_UPDATE)
    # Unreal's y points right, so it is mirrored. Mirroring z in the rotation alone gives pitch the
    # sign that the host's overlap test reads. Neither changes a distance or an angle between poses.
    mirror = np.diag([1.0, -1, -1])
    poses[:, :3, :3] = mirror @ poses[:, :3, :3] @ mirror
    poses[:, 1, 3] *= -1
    return poses @ OPTICAL_IN_BODY


class MemCamMemory:
    """Stands in for the pipeline's dictionary of frames. A keyframe's id is its frame index."""

    def __init__(self, c2w: ArrayLike, image: ArrayLike, **overrides: object) -> None:
        """Starts a video from its given first frame: a (4,4) c2w and a (1,3,1,H,W) image.

        Keywords change the preset. Malformed arguments raise InputError.
        """
        self.memory = Memory(preset("memcam", overrides))
        self._size: tuple[int | str, ...] = ("H", "W")
        self._update(c2w, image, "observed")

    def add(self, c2ws: ArrayLike, frames: ArrayLike) -> Change:
        """Offers a section's T new frames, without the one that it shares with the last section.

        `c2ws` is (T,4,4), and `frames` (1,3,T,H,W) from -1 to 1. Malformed ones raise InputError.
        """
        return self._update(c2ws, frames, "generated")

    def retrieve(self, c2ws: ArrayLike) -> list[int | None]:
        """A frame index for each of the (T,4,4) targets. Each is None if no frame is eligible."""
        anchor_start = self.memory.bank.next_id - ANCHOR_FRAMES
        anchor = range(anchor_start, anchor_start + ANCHOR_FRAMES)
        hits = self.memory.retrieve(optical_poses(c2ws), exclude=anchor)
        # The host takes an overlap of zero too, and its first candidate wins that tie.
        oldest = next((id for id in self.memory.ids if id < anchor_start), None)
        return [
            int(id) if found else oldest
            for id, found in zip(hits.ids[:, 0], hits.found[:, 0], strict=True)
        ]

    def frame(self, index: int) -> torch.Tensor:
        """A retained frame, or the newest, as the (1,3,1,H,W) that was given. Do not write to it.

        Raises NotStoredError for any other index.
        """
        if index == self.memory.bank.next_id - 1:
            return self._newest
        return self.memory[index].tensors["frame"][None, :, None]

    def _update(self, c2ws: ArrayLike, frames: ArrayLike, origin: Origin) -> Change:
        poses = optical_poses(c2ws)
        video = checked_video(frames, "frames", (1, 3, len(poses), *self._size))
        by_frame = video[0].transpose(0, 1)
        change = self.memory.update(
            poses, as_rgb(by_frame, -1, 1), origin=origin, tensors={"frame": by_frame}
        )
        self._size = tuple(video.shape[3:])
        # The next section starts from this frame, whether or not the policy keeps it.
        self._newest = video[:, :, -1:].to(self.memory.device, copy=True)
        return change
