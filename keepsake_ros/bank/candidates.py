"""The frames of an update as a policy meets them: one candidate for each frame, or each block."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from keepsake_ros.bank.blocks import blocks_of
from keepsake_ros.bank.columns import Columns
from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.frames import Frames
from keepsake_ros.bank.grids import checked_colour_grids, colour_grids_of, depth_grids_of
from keepsake_ros.bank.keyframe import Keyframe, bytes_of_grids
from keepsake_ros.bank.paged import Paged
from keepsake_ros.bank.sharpness import sharpness_of
from keepsake_ros.bank.storage import Storage
from keepsake_ros.compute.arrays import ArrayLike, as_floats
from keepsake_ros.compute.device import uploaded
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats


class Candidates:
    """A block is judged by its last frame. Nothing is copied until a candidate is admitted."""

    def __init__(
        self,
        frames: Frames,
        first_id: int,
        sharpness: ArrayLike | None,
        colour_grids: ArrayLike | None,
    ) -> None:
        count = len(frames.poses)
        self._frames = frames
        self._blocks = blocks_of(count, frames.block_size)
        self._last_frames = last = [block[-1] for block in self._blocks]
        self._given_sharpness = None if sharpness is None else _checked(sharpness, count)[last]
        # By frame. `upload_images` replaces some with their copies on the device.
        self._images: list[torch.Tensor | None] = (
            [*frames.images] if frames.images else [None] * count
        )
        self._given_images = [self._images[frame] for frame in last]
        depths = frames.tensors.get(DEPTH, [None] * count)
        if colour_grids is None:
            thumbnails = colour_grids_of(self._given_images)
        else:
            given = checked_colour_grids(colour_grids, count)
            thumbnails = [given[frame] for frame in last]
        depth_grids = depth_grids_of([depths[frame] for frame in last])
        self._stored: dict[int, Keyframe] = {}
        starts = [block.start for block in self._blocks]
        self.has_stamps = frames.has_stamps
        self.columns = Columns(
            ids=np.arange(first_id, first_id + len(last)),
            stamps=frames.stamps[last],
            generations=np.array(frames.generations)[last],
            poses=Paged.of(frames.poses[last]),
            intrinsics=Paged.of(frames.intrinsics[last]),
            sizes=np.add.reduceat(frames.sizes, starts),
            grid_sizes=np.array(list(map(bytes_of_grids, depth_grids, thumbnails))),
            depth_grids=Paged.of_objects(depth_grids),
            colour_grids=Paged.of_objects(thumbnails),
        )

    def __len__(self) -> int:
        return len(self._blocks)

    def sharpness(self) -> Floats:
        """The values that were given, or else measured now."""
        if self._given_sharpness is None:
            return sharpness_of(self._given_images)
        return self._given_sharpness

    def upload_images(self, device: torch.device) -> list[torch.Tensor]:
        """For the encoder. Keyframes are then copied from these, so no image crosses twice."""
        images = uploaded([image for image in self._given_images if image is not None], device)
        for frame, image in zip(self._last_frames, images, strict=True):
            self._images[frame] = image
        return images

    def keyframes(self, indices: Sequence[int], storage: Storage) -> list[Keyframe]:
        """These candidates, with their own copies of their tensors. Each is made only once."""
        missing = [index for index in indices if index not in self._stored]
        made = storage.stored([self._keyframe(index) for index in missing])
        self._stored.update(zip(missing, made, strict=True))
        return [self._stored[index] for index in indices]

    def _keyframe(self, index: int) -> Keyframe:
        id = int(self.columns.ids[index])
        *earlier, last = (self._frame(frame, id) for frame in self._blocks[index])
        return replace(
            last,
            depth_grid=self.columns.depth_grids[index],
            colour_grid=self.columns.colour_grids[index],
            earlier_frames=tuple(earlier),
        )

    def _frame(self, frame: int, id: int) -> Keyframe:
        frames = self._frames
        pose = frames.poses[frame].copy()
        pose.flags.writeable = False
        tensors = {name: entries[frame] for name, entries in frames.tensors.items()}
        return Keyframe(
            id=id,
            stamp_ns=int(frames.stamps[frame]),
            generation=frames.generations[frame],
            pose=pose,
            intrinsics=Intrinsics.from_row(frames.intrinsics[frame]),
            image=self._images[frame],
            tensors={name: tensor for name, tensor in tensors.items() if tensor is not None},
            mount=None if frames.mounts is None else frames.mounts[frame].copy(),
        )


def _checked(sharpness: ArrayLike, count: int) -> Floats:
    values = as_floats(sharpness, "sharpness")
    if values.shape != (count,) or not ((values >= 0) & (values <= 1)).all():
        raise InputError("sharpness should have a value from 0 to 1 for each pose")
    return values
