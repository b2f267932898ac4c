"""The cameras that a Query asks about."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keepsake_ros.bank.bank import Bank
from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.limits import MAX_TARGETS
from keepsake_ros.retrieval import checked_targets
from keepsake_ros.ros.convert import CAMERA_ITSELF, MATRIX_ENTRIES, intrinsics_from, poses_from
from keepsake_ros.ros.memory_node.queries.mounting import Mounting, Mountings, is_upright
from keepsake_ros.settings.memory import MemorySettings

_ALL = slice(None)
# So many poses, evenly spread, show whether a path is a robot's.
_SAMPLES = 16
# A keyframe that looks within this of straight up might answer a camera that looks up.
_LOOKS_UP = math.radians(45)
_NO_ROBOT_ADVICE = (
    "nothing was found, and these poses look straight up if they are a camera's (z forward). "
    "If they are a robot's, tf needs the camera's mounting on it, and pose_frame its frame's name"
)


@dataclass(frozen=True)
class Targets:
    """Making one is quick. Converting many poses is not, so any thread may do that later."""

    query: Any
    count: int
    to_world: Floats | None
    mounting: Mounting | None = None
    # For the sender, if nothing is found.
    advice: str = ""

    @classmethod
    def of(cls, query: Any, to_world: Floats | None, bank: Bank, mountings: Mountings) -> "Targets":
        """Raises InputError for a bad number of poses, and TransformError for a lack in tf."""
        targets = cls(query, _checked_count(query), to_world)
        if query.pose_frame == CAMERA_ITSELF:
            return targets
        if query.pose_frame:
            return replace(targets, mounting=mountings.on(query.pose_frame, query.camera))
        if query.camera:
            # Only a robot's poses need one.
            return targets._as_a_named_cameras(mountings)
        if not targets._are_upright() or _has_view_upwards(bank):
            return targets
        return targets._as_a_robots(bank, mountings)

    def poses(self) -> Floats:
        """(N,4,4) camera poses in the world, with optical axes."""
        poses = self._given(_ALL)
        return poses if self.mounting is None else poses @ self.mounting.pose

    def intrinsics(self, rows: slice = _ALL) -> list[Intrinsics] | None:
        """One camera, or one for each pose. None leaves the choice to the memory."""
        if self.query.pose_intrinsics:
            return [intrinsics_from(each) for each in self.query.pose_intrinsics[rows]]
        given = intrinsics_from(self.query.intrinsics)
        if any(given):
            return [given]
        return [self.mounting.intrinsics] if self.mounting and self.mounting.intrinsics else None

    def size(self, bank: Bank, settings: MemorySettings) -> tuple[int, int]:
        """The width and the height of the first camera."""
        first = self.intrinsics(slice(1))
        _, rows = checked_targets(bank, settings, np.eye(4), first)
        camera = Intrinsics.from_row(rows[0])
        return camera.width, camera.height

    def _given(self, rows: slice) -> Floats:
        """The poses as they were sent, but in the world frame."""
        if self.query.poses:
            return poses_from(self.query.poses[rows], self.to_world)
        matrices = np.asarray(self.query.pose_matrices).reshape(-1, 4, 4)
        poses = checked_poses(matrices[rows].copy(), MAX_TARGETS)
        return poses if self.to_world is None else self.to_world @ poses

    def _are_upright(self) -> bool:
        try:
            # Nearly every camera's path fails at its first pose, which is all that it then costs.
            if not is_upright(self._given(slice(1))[0]):
                return False
            step = math.ceil(self.count / _SAMPLES)
            return all(map(is_upright, self._given(slice(None, None, step))))
        except InputError:
            # Converting them all will name the bad one by its true index.
            return False

    def _base(self, mountings: Mountings) -> str | None:
        height = self._given(slice(1))[0, 2, 3]
        return mountings.base_at(height, self.query.camera)

    def _as_a_named_cameras(self, mountings: Mountings) -> "Targets":
        base = self._base(mountings) or "base_link"
        return replace(self, mounting=mountings.on(base, self.query.camera))

    def _as_a_robots(self, bank: Bank, mountings: Mountings) -> "Targets":
        try:
            base = self._base(mountings)
        except TransformError:
            # An empty memory may yet become a generated world, whose cameras look along z.
            if bank.keyframes:
                raise
            return self
        if base is None:
            return replace(self, advice=_NO_ROBOT_ADVICE if bank.keyframes else "")
        mounting = mountings.on(base, self.query.camera)
        # Where the camera does look up, its own poses are as likely as its robot's.
        return self if is_upright(mounting.pose) else replace(self, mounting=mounting)


def _checked_count(query: Any) -> int:
    matrices, surplus = divmod(len(query.pose_matrices), MATRIX_ENTRIES)
    if surplus:
        raise InputError(f"pose_matrices should have {MATRIX_ENTRIES} numbers for each pose")
    if matrices and query.poses:
        raise InputError("a query takes poses or pose_matrices, not both")
    count = matrices or len(query.poses)
    if not 1 <= count <= MAX_TARGETS:
        raise InputError(f"there should be 1 to {MAX_TARGETS} poses, not {count}")
    if len(query.pose_intrinsics) not in (0, count):
        raise InputError(
            f"there are {count} poses but {len(query.pose_intrinsics)} pose_intrinsics"
        )
    return count


def _has_view_upwards(bank: Bank) -> bool:
    return bool((bank.host_poses[:, 2, 2] > math.cos(_LOOKS_UP)).any())
