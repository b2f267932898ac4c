"""Finds the depth image for each of one camera's colour images."""

import math
from bisect import insort

import numpy as np

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.calibration import NO_INTRINSICS, Calibration
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.lens import lens_fault
from keepsake_ros.intake.messages import SECOND, DepthImage
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.registration import PairedDepth

_MOST_HELD = 256
# Depth that is stamped this much before the newest means that the clock went back.
_CLOCK_JUMP = SECOND
# One missed depth image is routine. This long without any is reported.
_LONG_SILENCE = 5 * SECOND


class DepthPairing:
    """Holds recent depth images, undecoded. It decides by stamps alone, so a replay agrees."""

    def __init__(self, poses: PoseSource, report: Report, is_first: bool) -> None:
        self._poses = poses
        self._report = report
        self._is_first = is_first
        self._most_gap_ns = round(poses.settings.max_depth_gap * SECOND)
        # Images wait only for what is expected: it has a publisher, or has come before.
        self.expects_images = False
        self.expects_calibration = False
        self.calibration: Calibration | None = None
        # In the order of stamps.
        self._held: list[DepthImage] = []
        self.nbytes = 0
        self._unpaired_since_ns: int | None = None

    def add(self, depth: DepthImage, most_bytes: float = math.inf) -> None:
        self.expects_images = True
        if self._held and depth.stamp_ns < self._held[-1].stamp_ns - _CLOCK_JUMP:
            self.forget_beyond(depth.stamp_ns)
        insort(self._held, depth, key=lambda each: each.stamp_ns)
        self.nbytes += depth.nbytes
        while len(self._held) > _MOST_HELD or self.nbytes > most_bytes:
            self.nbytes -= self._held.pop(0).nbytes

    def forget_beyond(self, stamp_ns: int) -> None:
        while self._held and self._held[-1].stamp_ns > stamp_ns:
            self.nbytes -= self._held.pop().nbytes

    def is_worth_waiting(self, stamp_ns: int, frame: str) -> bool:
        """Whether a nearer depth image, or what is needed to place the nearest, may yet come."""
        if not self.expects_images:
            return False
        if not self._held or self._held[-1].stamp_ns < stamp_ns:
            return True
        if self.expects_calibration and self.calibration is None:
            return True
        depth = self._nearest(stamp_ns)
        if depth is None or depth.stamp_ns <= stamp_ns:
            return False
        try:
            self._poses.locate(frame, depth.stamp_ns, self._is_first)
        except TransformError as error:
            return error.may_arrive
        except InputError:
            return False
        return False

    def pair(
        self, stamp_ns: int, frame_id: str, pose: Floats, colour: Calibration
    ) -> PairedDepth | None:
        """The depth for a colour image that was seen from `pose`, if there is any."""
        depth = self._nearest(stamp_ns)
        if depth is None:
            self._note_missing(stamp_ns)
            return None
        self._unpaired_since_ns = None
        try:
            return self._placed(depth, frame_id, pose, colour)
        except (TransformError, InputError) as error:
            self._report("depth", f"frames go on without depth: {error}")
            return None

    def release_before(self, stamp_ns: int) -> None:
        """Frees what no image from this stamp on can use."""
        while self._held and self._held[0].stamp_ns < stamp_ns - self._most_gap_ns:
            self.nbytes -= self._held.pop(0).nbytes

    def _nearest(self, stamp_ns: int) -> DepthImage | None:
        near = (each for each in self._held if abs(each.stamp_ns - stamp_ns) <= self._most_gap_ns)
        return min(near, key=lambda each: abs(each.stamp_ns - stamp_ns), default=None)

    def _placed(
        self, depth: DepthImage, frame_id: str, pose: Floats, colour: Calibration
    ) -> PairedDepth:
        poses = self._poses
        frame = poses.camera_frame(frame_id, self._is_first)
        own = self._own_calibration(colour)
        is_same_frame = depth.frame_id in ("", frame_id, frame)
        # A copy of the colour's CameraInfo marks registered depth, even if tf lacks its frame.
        if own == colour and not poses.history.connects(frame, depth.frame_id):
            is_same_frame = True

        if is_same_frame:
            mounting = poses.viewpoint_in(frame, own or colour)
        else:
            mounting = poses.between_cameras(frame, depth.frame_id, depth.stamp_ns)
            if own is None and not np.allclose(mounting, np.eye(4), atol=1e-6):
                raise InputError(
                    f"it comes from another camera, {depth.frame_id!r}, and has no CameraInfo"
                )
            mounting = mounting @ poses.viewpoint_in(depth.frame_id, own or colour)
        # The camera may have moved between the two stamps.
        depth_pose = poses.locate(frame, depth.stamp_ns, self._is_first) @ mounting
        if colour.intrinsics == NO_INTRINSICS and is_same_frame:
            # The colour's view is only assumed, so cropping the depth to it would be a guess.
            own = None
        return PairedDepth(depth, None if own == colour else own, inverse(pose) @ depth_pose)

    def _own_calibration(self, colour: Calibration) -> Calibration | None:
        if self.calibration is None or self.calibration.intrinsics == NO_INTRINSICS:
            return None
        own = self.calibration.following(colour)
        if own != colour and (fault := lens_fault(own)):
            raise InputError(f"its distortion cannot be undone, since {fault}")
        return own

    def _note_missing(self, stamp_ns: int) -> None:
        if not self.expects_images:
            return
        if self._unpaired_since_ns is None:
            self._unpaired_since_ns = stamp_ns
        if abs(stamp_ns - self._unpaired_since_ns) < _LONG_SILENCE:
            return
        self._unpaired_since_ns = stamp_ns
        cause = "none came within depth_timeout"
        if self._held:
            cause = f"the newest is stamped {self._held[-1].stamp_ns / SECOND:.3f} s"
        self._report(
            "depth",
            "frames go on without depth: for an image stamped "
            f"{stamp_ns / SECOND:.3f} s, {cause}. Check its clock, and max_depth_gap",
        )
