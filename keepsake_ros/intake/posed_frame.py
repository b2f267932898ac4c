"""A camera frame with its pose, and its last step into the memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.lens import Lens, fitted, lens_of, pinhole_of
from keepsake_ros.intake.messages import LazyImage, Metres, Pixels
from keepsake_ros.intake.registration import PairedDepth
from keepsake_ros.memory.memory import Memory


@dataclass
class PosedFrame:
    """Its pixels and depth are worked out on first use, which in the node is on the worker."""

    stamp_ns: int
    pose: Floats
    # The camera's pose in path_frame, if that is set.
    mount: Floats | None
    calibration: Calibration
    # The horizontal view that the memory assumes if the calibration has no intrinsics.
    fov_deg: float
    image: LazyImage
    report: Report
    paired_depth: PairedDepth | None = None
    # `pose` is that of this tf frame, times the optical axes in it, times the viewpoint in those.
    tf_frame: str = ""
    axes: Floats = field(default_factory=lambda: np.eye(4))
    viewpoint: Floats = field(default_factory=lambda: np.eye(4))

    @property
    def to_named(self) -> Floats:
        """The pose of `tf_frame` in this frame's own."""
        return inverse(self.axes @ self.viewpoint)

    @property
    def named_pose(self) -> Floats:
        """The pose of `tf_frame` in the world."""
        return self.pose @ self.to_named

    @property
    def nbytes(self) -> int:
        """What it holds while it waits."""
        return self.image.nbytes + (self.paired_depth.image.nbytes if self.paired_depth else 0)

    @property
    def intrinsics(self) -> Intrinsics:
        """Those of `pixels`, or NO_INTRINSICS."""
        return pinhole_of(self.calibration, *self.image.size)

    @cached_property
    def pixels(self) -> Pixels:
        """Without distortion. Raises InputError for a corrupt image that the gate skipped."""
        pixels = self.image.decode()
        return self._lens.undistorted_image(pixels) if self._lens else pixels

    @cached_property
    def depth(self) -> Metres | None:
        """A grid over the whole of `pixels`. None if nothing of it is known."""
        if self.paired_depth is None:
            return None
        camera = fitted(self.intrinsics, *self.image.size, self.fov_deg)
        try:
            depth = self.paired_depth.over(camera, self._lens)
        except InputError as error:
            self.report("depth", f"a frame goes on without depth: {error}")
            return None
        return None if np.isnan(depth).all() else depth

    @cached_property
    def _lens(self) -> Lens | None:
        return lens_of(self.calibration, *self.image.size)


def remember(memory: Memory, chunk: Sequence[PosedFrame]) -> Change:
    """Gives one camera's frames to the memory, as one update."""
    has_pixels = chunk[0].image.width > 0
    depths = [frame.depth for frame in chunk]
    mounts = [frame.mount for frame in chunk if frame.mount is not None]
    return memory.update(
        [frame.pose for frame in chunk],
        [frame.pixels for frame in chunk] if has_pixels else None,
        intrinsics=[frame.intrinsics for frame in chunk],
        stamps=[frame.stamp_ns for frame in chunk],
        tensors={DEPTH: depths} if any(depth is not None for depth in depths) else None,
        mounts=mounts or None,
    )
