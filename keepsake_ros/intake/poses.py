"""Where the camera was, from tf or from a pose topic."""

import math

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.poses import Floats, angle_between
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.messages import Transform, frame_name
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.rotations import OPTICAL_IN_BODY, pose_matrix
from keepsake_ros.settings.camera import CameraSettings

# The pose topic moves a frame of its own, because the one that it tracks has a parent in tf.
POSE_TOPIC_FRAME = "keepsake_tracked"
_JUMP_METRES, _JUMP_DEGREES = 0.25, 5.0


class PoseSource:
    def __init__(self, settings: CameraSettings) -> None:
        self.settings = settings
        self.world = frame_name(settings.world_frame)
        self.history = TransformHistory(settings.max_pose_gap)
        # The frame that the pose topic tracks. Empty: the camera. None: poses come from tf.
        self._tracked: str | None = None
        self._corrections: dict[str, Floats] = {}

    def expect_pose_topic(self) -> None:
        """Until its first message, images wait rather than take their pose from tf."""
        self._tracked = self._tracked or ""

    def add_pose(self, pose: Transform) -> None:
        self._tracked = frame_name(self.settings.pose_frame) or pose.child
        self.history.add(pose._replace(parent=pose.parent or self.world, child=POSE_TOPIC_FRAME))

    def add_transform(self, transform: Transform, report: Report) -> None:
        try:
            self.history.add(transform)
            # A localiser corrects map -> odom (REP 105), which otherwise hardly moves.
            if transform.parent == self.world and "odom" in transform.child:
                self._note_jump(transform, report)
        except InputError as error:
            report("bad_pose", str(error))

    def locate(self, frame_id: str, stamp_ns: int, is_first: bool) -> tuple[Floats, Floats | None]:
        """A camera's pose in the world, and in path_frame if that is set."""
        settings, lookup = self.settings, self.history.lookup
        frame = (is_first and frame_name(settings.camera_frame)) or frame_id
        if self._tracked != "" and frame in ("", self.world):
            raise TransformError(
                f"the image's frame_id is {frame!r}, which names no camera: set camera_frame",
                may_arrive=True,
            )
        if self._tracked == "" and not is_first:
            raise TransformError(
                "with several cameras and a pose topic, set pose_frame", may_arrive=True
            )
        if self._tracked is None:
            pose = lookup(self.world, frame, stamp_ns)
        else:
            pose = lookup(self.world, POSE_TOPIC_FRAME, stamp_ns)
            pose = pose @ lookup(self._tracked or frame, frame, stamp_ns)
        path_frame = frame_name(settings.path_frame)
        mount = lookup(path_frame, frame, stamp_ns) if path_frame else None
        if settings.camera_axes == "body":
            return pose @ OPTICAL_IN_BODY, None if mount is None else mount @ OPTICAL_IN_BODY
        return pose, mount

    def to_world(self, frame_id: str, stamp_ns: int) -> Floats | None:
        """The transform for poses given in a frame (at stamp 0, the latest), if one is needed."""
        frame = frame_name(frame_id)
        if frame in ("", self.world):
            return None
        return self.history.lookup(self.world, frame, stamp_ns or None)

    def _note_jump(self, transform: Transform, report: Report) -> None:
        pose = pose_matrix(transform.position, transform.quaternion)
        before = self._corrections.get(transform.child, pose)
        self._corrections[transform.child] = pose
        metres, degrees = (
            math.dist(before[:3, 3], pose[:3, 3]),
            math.degrees(angle_between(before, pose)),
        )
        if metres > _JUMP_METRES or degrees > _JUMP_DEGREES:
            report(
                "jump",
                f"{self.world} -> {transform.child} jumped {metres:.2f} m and {degrees:.1f} "
                "degrees. Stored poses move only with a trajectory on corrected_path",
            )
