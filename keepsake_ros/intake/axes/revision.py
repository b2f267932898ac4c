"""Brings frames that were taken under other axes or intrinsics up to date, stored ones too."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, angle_between, inverse
from keepsake_ros.intake.calibration import NO_INTRINSICS, Calibration
from keepsake_ros.intake.lens import fitted
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.memory.policy_arrays import Arrays, policy_arrays
from keepsake_ros.policies.pool import Policy

# A policy's view of the same stamp that is turned further than this is another camera's.
_SAME_VIEW = math.radians(30)


class Taken(NamedTuple):
    """What was assumed for a frame."""

    stamp_ns: int
    pose: Floats
    axes: Floats
    viewpoint: Floats
    lacks_intrinsics: bool
    # Its depth was placed by its pose and intrinsics, and is wrong if they were.
    has_placed_depth: bool

    @classmethod
    def of(cls, frame: PosedFrame) -> "Taken":
        depth = frame.paired_depth
        return cls(
            frame.stamp_ns,
            frame.pose,
            frame.axes,
            frame.viewpoint,
            lacks_intrinsics=frame.intrinsics == NO_INTRINSICS,
            has_placed_depth=depth is not None and not depth.is_as_published,
        )


class Belief(NamedTuple):
    """What is now known of a camera."""

    axes: Floats
    # For frames that have no intrinsics.
    camera: Intrinsics | None = None

    def outdates(self, taken: Taken) -> bool:
        has_new_camera = taken.lacks_intrinsics and self.camera is not None
        return has_new_camera or not np.array_equal(taken.axes, self.axes)

    def revised_record(self, taken: Taken) -> Taken:
        return taken._replace(
            pose=taken.pose @ self._turn(taken),
            axes=self.axes,
            lacks_intrinsics=taken.lacks_intrinsics and self.camera is None,
        )

    def revised_frame(self, frame: PosedFrame) -> PosedFrame:
        """For one that has not reached the memory yet."""
        taken = Taken.of(frame)
        if self.camera and taken.lacks_intrinsics:
            frame = replace(frame, calibration=Calibration(self.camera))
        if np.array_equal(frame.axes, self.axes):
            return frame
        turn = self._turn(taken)
        return replace(
            frame,
            pose=frame.pose @ turn,
            mount=None if frame.mount is None else frame.mount @ turn,
            axes=self.axes,
            paired_depth=None if taken.has_placed_depth else frame.paired_depth,
        )

    def revised_bank(self, outdated: Mapping[int, Taken], bank: Bank, policy: Policy) -> Bank:
        """`outdated` has frames by id, whether or not they were kept."""
        keyframes = [
            self._revised_keyframe(keyframe, outdated.get(keyframe.id))
            for keyframe in bank.keyframes
        ]
        revised = bank.with_keyframes(keyframes, bank.device)
        if arrays := policy_arrays(policy, bank):
            state = policy.state_from(self._revised_arrays(arrays, outdated), bank.device)
            return replace(revised, policy_state=state)
        return revised

    def _revised_keyframe(self, keyframe: Keyframe, taken: Taken | None) -> Keyframe:
        # A snapshot that was loaded meanwhile may have another frame under that id.
        if taken is None or taken.stamp_ns != keyframe.stamp_ns:
            return keyframe
        turn = self._turn(taken)
        pose = keyframe.pose @ turn
        pose.flags.writeable = False
        mount = None if keyframe.mount is None else keyframe.mount @ turn
        keyframe = replace(keyframe, pose=pose, mount=mount)
        if self.camera and taken.lacks_intrinsics:
            size = keyframe.intrinsics.width, keyframe.intrinsics.height
            keyframe = replace(keyframe, intrinsics=fitted(self.camera, *size))
        if taken.has_placed_depth:
            tensors = {name: each for name, each in keyframe.tensors.items() if name != DEPTH}
            keyframe = replace(keyframe, tensors=tensors, depth_grid=None)
        return keyframe

    def _revised_arrays(self, arrays: Arrays, outdated: Mapping[int, Taken]) -> Arrays:
        """The policy's views of those frames are turned, and their surface points dropped."""
        by_stamp = {taken.stamp_ns: taken for taken in outdated.values()}
        revised = dict(arrays)
        if "views.poses" in arrays and "views.stamps" in arrays:
            poses = arrays["views.poses"].numpy().copy()
            for row, stamp_ns in enumerate(arrays["views.stamps"].tolist()):
                taken = by_stamp.get(stamp_ns)
                if taken and angle_between(poses[row], taken.pose) < _SAME_VIEW:
                    poses[row] = poses[row] @ self._turn(taken)
            revised["views.poses"] = torch.from_numpy(poses)

        def is_outdated(table: str) -> torch.Tensor:
            return torch.from_numpy(np.isin(arrays[f"{table}.stamps"].numpy(), list(by_stamp)))

        if "points.stamps" in arrays:
            staying = ~is_outdated("points")
            points = (name for name in arrays if name.startswith("points."))
            revised |= {name: arrays[name][staying] for name in points}
        # Those views must now count in full, as views without depth do.
        if (shares := arrays.get("views.depth_shares")) is not None:
            revised["views.depth_shares"] = shares.masked_fill(is_outdated("views"), 0)
        return revised

    def _turn(self, taken: Taken) -> Floats:
        """The frame's pose as now believed, in the pose that was assumed."""
        return inverse(taken.axes @ taken.viewpoint) @ self.axes @ taken.viewpoint
