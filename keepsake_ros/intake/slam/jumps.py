"""Notices when a localiser's correction, map to odom, jumps."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.intake.messages import Transform
from keepsake_ros.intake.poses import PoseSource, motion_between
from keepsake_ros.intake.slam.motion import distances
from keepsake_ros.rotations import pose_matrix

# A correction that moves the camera by more than these is a jump.
_JUMP_METRES = 0.25
_JUMP_DEGREES = 5.0


class Jump(NamedTuple):
    # The stamps of the jump before, of the last transform before this one, and of this one.
    since_ns: int
    before_ns: int
    stamp_ns: int
    # Metres of travel and turning.
    size: float
    description: str


def is_localisers(parent: str, child: str, world: str) -> bool:
    """A localiser corrects map to odom (REP 105), which otherwise hardly moves."""
    return parent == world and "odom" in child


class Jumps:
    def __init__(self, poses: PoseSource, camera_frame: Callable[[], str]) -> None:
        self._poses = poses
        self._camera_frame = camera_frame
        # By odometry frame, since robots may share tf: its last transform, and its last jump.
        self._last: dict[str, Transform] = {}
        self._since_ns: dict[str, int] = {}

    def jump_in(self, transform: Transform) -> Jump | None:
        """Takes each transform, once the history has it."""
        odom = transform.child
        if not is_localisers(transform.parent, odom, self._poses.world):
            return None
        last = self._last.get(odom, transform)
        self._last[odom] = transform
        self._since_ns[odom] = min(self._since_ns.get(odom, transform.stamp_ns), transform.stamp_ns)
        is_same = (last.position, last.quaternion) == (transform.position, transform.quaternion)
        if is_same or transform.stamp_ns < last.stamp_ns:
            return None
        with suppress(TransformError, InputError):
            return self._jump_between(last, transform)
        return None

    def _jump_between(self, last: Transform, transform: Transform) -> Jump | None:
        odom, camera = transform.child, self._camera_frame()
        if odom not in self._poses.history.ancestors(camera):
            return None
        # At the camera: far from odom's origin, a small turn there is a long shift of that origin.
        in_odom = self._poses.history.lookup(odom, camera, None)
        before = pose_matrix(last.position, last.quaternion) @ in_odom
        after = pose_matrix(transform.position, transform.quaternion) @ in_odom
        metres, degrees = motion_between(before, after)
        if metres <= _JUMP_METRES and degrees <= _JUMP_DEGREES:
            return None
        since_ns = self._since_ns[odom]
        self._since_ns[odom] = transform.stamp_ns
        return Jump(
            since_ns,
            last.stamp_ns,
            transform.stamp_ns,
            float(distances(before[None], after[None])[0]),
            f"{transform.parent} -> {odom} jumped {metres:.2f} m and {degrees:.1f} degrees",
        )
