"""Where the camera was, from tf or from a pose topic."""

import math
from contextlib import suppress

import numpy as np

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.poses import Floats, angle_between, inverse
from keepsake_ros.intake.axes.named import AXES, optical_child
from keepsake_ros.intake.calibration import Calibration
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.messages import Transform, frame_name
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.settings.combined import ReplaySettings

# The pose topic moves a frame of its own, because the one that it tracks has a parent in tf.
POSE_TOPIC_FRAME = "keepsake_tracked"
_THE_CAMERA = ""
# The share by which a robot's model and its calibration may disagree on a stereo baseline.
_BASELINE_TOLERANCE = 0.15


class PoseSource:
    def __init__(self, settings: ReplaySettings) -> None:
        self.settings = settings
        self.world = frame_name(settings.world_frame)
        self.history = TransformHistory(settings.max_pose_gap)
        # The frame that the pose topic tracks, or _THE_CAMERA. None: poses come from tf.
        self._tracked: str | None = None
        self._pose_topic = ""
        # By camera frame, what its images have shown. Another thread may add to it.
        self.shown_axes: dict[str, Floats] = {}
        self._adopted_axes: dict[str, Floats] = {}
        # By camera frame, with the revision of the tf tree that it was read from.
        self._optical_children: dict[str, tuple[int, Floats | None]] = {}
        # By frame and by the size of the tf tree, which may still be growing.
        self._is_second: dict[tuple[str, int], bool] = {}

    def expect_pose_topic(self, name: str) -> None:
        """Until its first message, images wait rather than take their pose from tf."""
        self._pose_topic = name
        self._tracked = self._tracked or _THE_CAMERA

    def add_pose(self, pose: Transform) -> None:
        self._tracked = frame_name(self.settings.pose_frame) or pose.child
        self.history.add(pose._replace(parent=pose.parent or self.world, child=POSE_TOPIC_FRAME))

    def add_transform(self, transform: Transform, report: Report) -> None:
        try:
            self.history.add(transform)
        except InputError as error:
            report("bad_pose", str(error))

    def camera_frame(self, frame_id: str, is_first: bool) -> str:
        """The tf frame of a camera whose images name `frame_id`."""
        return (is_first and frame_name(self.settings.camera_frame)) or frame_id

    def adopt_shown_axes(self) -> None:
        """Call it between frames, so that all of one frame's lookups use the same axes."""
        if len(self.shown_axes) != len(self._adopted_axes):
            self._adopted_axes = self.shown_axes.copy()
            self._is_second.clear()

    def axes_of(self, frame: str) -> Floats:
        """The pose of a camera's optical frame in the frame that its images name."""
        if self.settings.camera_axes != "auto":
            return AXES[self.settings.camera_axes]
        if frame in self._adopted_axes:
            return self._adopted_axes[frame]
        revision, child = self._optical_children.get(frame, (None, None))
        if revision != self.history.revision:
            child = optical_child(self.history, frame)
            if frame in self.history.frames():
                self._optical_children[frame] = self.history.revision, child
        return AXES["optical"] if child is None else child

    def assumed_base(self, frame: str) -> str | None:
        """The robot's base, if the pose topic does not say what it tracks and is taken as that."""
        if self._tracked != _THE_CAMERA:
            return None
        return base_tracked_by(self._pose_topic, frame, self.history)

    def locate(self, frame: str, stamp_ns: int, is_first: bool) -> Floats:
        """A camera frame's pose in the world, with optical axes."""
        tracked = self.assumed_base(frame) or self._tracked
        if tracked != _THE_CAMERA and frame in ("", self.world):
            raise TransformError(
                f"the image's frame_id is {frame!r}, which names no camera: set camera_frame",
                may_arrive=True,
            )
        if tracked == _THE_CAMERA and not is_first:
            raise TransformError(
                "with several cameras and a pose topic, set pose_frame", may_arrive=True
            )
        if tracked is None:
            return self.history.lookup(self.world, frame, stamp_ns) @ self.axes_of(frame)
        pose = self.history.lookup(self.world, POSE_TOPIC_FRAME, stamp_ns)
        mounting = self.history.lookup(tracked or frame, frame, stamp_ns)
        return pose @ mounting @ self.axes_of(frame)

    def in_path_frame(self, frame: str, stamp_ns: int) -> Floats | None:
        """A camera frame's pose in path_frame, if that is set."""
        path_frame = frame_name(self.settings.path_frame)
        if not path_frame:
            return None
        return self.history.lookup(path_frame, frame, stamp_ns) @ self.axes_of(frame)

    def between_cameras(self, frame: str, other: str, stamp_ns: int | None) -> Floats:
        """The pose of another camera's frame in this one's, both with optical axes."""
        axes = self.axes_of(frame)
        other_axes = np.eye(4)
        if "optical" not in other:
            # One driver gives all its frames the same axes.
            other_axes[:3, :3] = axes[:3, :3]
        relative = self.history.lookup(frame, other, stamp_ns)
        return inverse(axes) @ relative @ other_axes

    def viewpoint_in(self, frame: str, calibration: Calibration) -> Floats:
        """The pose, in a camera's frame, from which its image is seen.

        Rectifying turns the view, and a stereo pair's second camera lies a baseline away from the
        first. ROS says that both name the first's frame, but some drivers name the second's own.
        """
        from_rectified = np.reshape(calibration.rotation, (3, 3)).T
        pose = np.eye(4)
        if calibration.is_rectified:
            pose[:3, :3] = from_rectified
        if any(calibration.baseline):
            baseline = from_rectified @ calibration.baseline
            if not self._is_second_of_pair(frame, baseline):
                pose[:3, 3] = baseline
        return pose

    def _is_second_of_pair(self, frame: str, baseline: Floats) -> bool:
        frames = self.history.frames()
        key = frame, len(frames)
        if key not in self._is_second:
            self._is_second[key] = self._has_frame_at(frame, -baseline, frames) or (
                "right" in frame and not self._has_frame_at(frame, baseline, frames)
            )
        return self._is_second[key]

    def _has_frame_at(self, frame: str, position: Floats, candidates: set[str]) -> bool:
        tolerance = _BASELINE_TOLERANCE * math.hypot(*position)
        for other in candidates:
            with suppress(TransformError, InputError):
                if math.dist(self.between_cameras(frame, other, None)[:3, 3], position) < tolerance:
                    return True
        return False

    def to_world(self, frame_id: str, stamp_ns: int) -> Floats | None:
        """The transform for poses given in a frame (at stamp 0, the latest), if one is needed."""
        frame = frame_name(frame_id)
        if frame in ("", self.world):
            return None
        return self.history.lookup(self.world, frame, stamp_ns or None)


def base_tracked_by(pose_topic: str, camera: str, history: TransformHistory) -> str | None:
    """The robot's base, if a topic that does not say what it tracks is likely to track that.

    It is if tf mounts the camera on a base_link (REP 105), and the topic is not named for a camera.
    """
    if "cam" in pose_topic.lower():
        return None
    return next((name for name in history.ancestors(camera) if name.endswith("base_link")), None)


def motion_between(first: Floats, second: Floats) -> tuple[float, float]:
    """The metres and the degrees between two poses."""
    return math.dist(first[:3, 3], second[:3, 3]), math.degrees(angle_between(first, second))
