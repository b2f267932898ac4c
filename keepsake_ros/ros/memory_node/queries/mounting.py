"""Where a camera sits on the robot, for queries that give the robot's poses."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from keepsake_ros.errors import TransformError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.camera import CameraIntake, CameraView
from keepsake_ros.intake.messages import frame_name
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.rotations import OPTICAL_IN_BODY

# REP 105's and REP 120's names for a robot's base. A fleet puts a prefix before them.
_BASE_NAMES = ("base_link", "base_footprint")
# A base on a ramp tilts less than this.
_MOST_TILT = math.radians(25)


class Mounting(NamedTuple):
    # (4,4): the camera's pose in the robot's frame, with optical axes.
    pose: Floats
    # None if the camera has sent no calibration.
    intrinsics: Intrinsics | None


def is_upright(pose: Floats) -> bool:
    """Whether its z axis points up: a robot's base, or a camera that looks at the ceiling."""
    return bool(pose[2, 2] > math.cos(_MOST_TILT))


class Mountings:
    """It reads tf, so only the executor's thread may call it."""

    def __init__(
        self,
        poses: PoseSource,
        intakes: Mapping[str, CameraIntake],
        resolve_topic: Callable[[str], str],
    ) -> None:
        """`intakes` has each camera by its image topic, the first camera first."""
        self._poses = poses
        self._first_intake = next(iter(intakes.values()))
        resolved = {frame_name(resolve_topic(topic)): each for topic, each in intakes.items()}
        self._intakes = resolved | {frame_name(topic): each for topic, each in intakes.items()}

    def on(self, robot_frame: str, camera: str) -> Mounting:
        """Raises TransformError if the camera is unknown, or tf does not say where it sits."""
        view = self._view_of(frame_name(camera))
        try:
            pose = self._poses.history.lookup(frame_name(robot_frame), view.frame, None)
        except TransformError as error:
            raise TransformError(
                f"tf lacks the mounting of the camera {view.frame!r} on {robot_frame!r}: {error}",
                may_arrive=True,
            ) from None
        return Mounting(pose @ view.offset, view.intrinsics)

    def base_at(self, height: float, camera: str) -> str | None:
        """The base that carries the camera, or None if tf shows no robot.

        Of several, it is the one nearest that height. A 2D planner's poses lie on the floor, and
        base_link often does not.
        """
        if not self._bases_in(sorted(self._poses.history.frames())):
            return None
        above_camera = self._poses.history.ancestors(self._view_of(frame_name(camera)).frame)
        bases = self._bases_in(above_camera[1:])
        return min(bases, key=lambda base: self._distance_from(height, base), default=None)

    def _bases_in(self, frames: list[str]) -> list[str]:
        settings = self._poses.settings
        configured = (frame_name(settings.pose_frame), frame_name(settings.path_frame))
        return [frame for frame in frames if frame.endswith(_BASE_NAMES) or frame in configured]

    def _distance_from(self, height: float, base: str) -> float:
        try:
            own_height = self._poses.history.lookup(self._poses.world, base, None)[2, 3]
        except TransformError:
            return math.inf
        return abs(float(own_height) - height)

    def _view_of(self, camera: str) -> CameraView:
        """`camera` is an image topic, a tf frame, or empty for the first camera."""
        intake = self._intakes.get(camera) if camera else self._first_intake
        if intake is None:
            views = (each.view for each in self._intakes.values())
            seen = next((view for view in views if view and view.frame == camera), None)
            return seen or self._unseen(camera)
        if intake.view:
            return intake.view
        if intake is not self._first_intake:
            raise TransformError(
                f"no image has come on {camera!r} yet: name that camera's tf frame instead",
                may_arrive=True,
            )
        return self._unseen(frame_name(self._poses.settings.camera_frame) or self._only_camera())

    def _unseen(self, frame: str) -> CameraView:
        """A camera that has sent no image, as in query-only mode. Only tf tells of its axes."""
        history = self._poses.history
        if "optical" in frame:
            return CameraView(frame, np.eye(4), None)
        axes = self._poses.axes_of(frame)
        if self._poses.settings.camera_axes != "auto" or not np.array_equal(axes, np.eye(4)):
            return CameraView(frame, axes, None)
        has_body_axes = any(
            is_upright(history.lookup(base, frame, None))
            for base in self._bases_in(history.ancestors(frame)[1:])
        )
        return CameraView(frame, OPTICAL_IN_BODY if has_body_axes else np.eye(4), None)

    def _only_camera(self) -> str:
        optical = sorted(frame for frame in self._poses.history.frames() if "optical" in frame)
        colour = [frame for frame in optical if "color" in frame or "rgb" in frame]
        choices = colour or optical
        if len(choices) == 1:
            return choices[0]
        among = f" It may be one of: {', '.join(choices)}" if choices else ""
        raise TransformError(
            "the poses are a robot's, but no image has shown which tf frame its camera is. Name "
            f"that frame as the query's camera, or in the parameter camera_frame.{among}",
            may_arrive=True,
        )
