"""Reads path_frame's pose from tf at the odometry's own stamps."""

from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.messages import SECOND, Transform, frame_name
from keepsake_ros.intake.poses import POSE_TOPIC_FRAME, PoseSource, motion_between
from keepsake_ros.intake.slam.jumps import is_localisers
from keepsake_ros.intake.slam.trail import Trail
from keepsake_ros.rotations import placement_of, pose_between

# Interpolating over this is good to about a millimetre, even for a camera in the hand.
_LEAST_SPACING_NS = SECOND // 55
_MOST_WAITING = 8192
# Odometry that is this frequent cannot suddenly gain so much on twice its last speed.
_FREQUENT_NS = SECOND // 9
_LEAP_METRES = 0.1
_LEAP_DEGREES = 5.0


class _Sample(NamedTuple):
    stamp_ns: int
    odometry: Floats
    # The motion since the sample before, and the time that it took.
    step: Floats
    step_ns: int


class Sampler:
    def __init__(self, poses: PoseSource, camera_frame: Callable[[], str]) -> None:
        self._poses = poses
        self._camera_frame = camera_frame
        self._path_frame = frame_name(poses.settings.path_frame)
        self._waiting: deque[int] = deque(maxlen=_MOST_WAITING)
        self._last: _Sample | None = None
        # Why the last lookup failed.
        self.fault = ""

    def is_odometry(self, transform: Transform) -> bool:
        """Whether it moves path_frame. A localiser's link does not count: it is dated ahead."""
        if transform.static or is_localisers(transform.parent, transform.child, self._poses.world):
            return False
        movers = [POSE_TOPIC_FRAME, *self._poses.history.ancestors(self._path_frame)]
        return transform.child in movers

    def note(self, stamp_ns: int) -> None:
        self._waiting.append(stamp_ns)

    def extend(self, trail: Trail) -> None:
        """With the noted stamps that tf covers by now."""
        waiting = sorted(set(self._waiting))
        self._waiting.clear()
        stamps, reported, steps = [], [], []
        for index, stamp_ns in enumerate(waiting):
            least = 1 if stamp_ns == waiting[-1] else _LEAST_SPACING_NS
            if self._last and stamp_ns - self._last.stamp_ns < least:
                continue
            try:
                pose, odometry = self._look_up(stamp_ns)
            except (TransformError, InputError) as error:
                self.fault = str(error)
                if isinstance(error, TransformError) and error.may_arrive:
                    self._waiting.extend(waiting[index:])
                    break
                continue
            stamps.append(stamp_ns)
            reported.append(pose)
            steps.append(self._step_to(stamp_ns, odometry))
        if stamps:
            trail.extend(stamps, reported, steps)

    def _look_up(self, stamp_ns: int) -> tuple[Floats, Floats]:
        """path_frame's pose in the world, and in the odometry's frame if there is one."""
        poses = self._poses
        if POSE_TOPIC_FRAME in poses.history.frames():
            # Only a camera's own lookups know how the pose topic relates to tf.
            camera = self._camera_frame() or self._path_frame
            mount = poses.in_path_frame(camera, stamp_ns)
            assert mount is not None
            pose = poses.locate(camera, stamp_ns, is_first=True) @ inverse(mount)
            return pose, pose
        pose = poses.history.lookup(poses.world, self._path_frame, stamp_ns)
        frames = poses.history.ancestors(self._path_frame)
        for child, parent in pairwise(frames):
            if is_localisers(parent, child, poses.world):
                return pose, poses.history.lookup(child, self._path_frame, stamp_ns)
        return pose, pose

    def _step_to(self, stamp_ns: int, odometry: Floats) -> Floats:
        """LIO-SAM corrects the odometry itself. Its leap is no motion, so it is left out."""
        last = self._last
        if last is None:
            self._last = _Sample(stamp_ns, odometry, np.eye(4), 0)
            return np.eye(4)
        step = inverse(last.odometry) @ odometry
        step_ns = stamp_ns - last.stamp_ns
        self._last = _Sample(stamp_ns, odometry, step, step_ns)
        if not last.step_ns or step_ns > _FREQUENT_NS:
            return step
        ratio = step_ns / last.step_ns
        metres, degrees = motion_between(np.eye(4), step)
        last_metres, last_degrees = motion_between(np.eye(4), last.step)
        if (
            metres > _LEAP_METRES + 2 * ratio * last_metres
            or degrees > _LEAP_DEGREES + 2 * ratio * last_degrees
        ):
            return pose_between(placement_of(np.eye(4)), placement_of(last.step), ratio)
        return step
