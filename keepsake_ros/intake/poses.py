"""Where the camera was, from tf or from a pose topic."""

from keepsake_ros.errors import TransformError
from keepsake_ros.geometry import OPTICAL_IN_BODY, Floats
from keepsake_ros.intake.messages import Transform, frame_name
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.settings import CameraSettings

# The pose topic moves a frame of its own, because the one that it tracks has a parent in tf.
POSE_TOPIC_FRAME = "keepsake_tracked"


class PoseSource:
    def __init__(self, settings: CameraSettings) -> None:
        self.settings = settings
        self.world = frame_name(settings.world_frame)
        self.history = TransformHistory(settings.max_pose_gap)
        # The frame that the pose topic tracks. Empty: the camera. None: poses come from tf.
        self._tracked: str | None = None

    def expect_pose_topic(self) -> None:
        """Until its first message, images wait rather than take their pose from tf."""
        self._tracked = self._tracked or ""

    def add_pose(self, pose: Transform) -> None:
        self._tracked = frame_name(self.settings.pose_frame) or pose.child
        self.history.add(pose._replace(parent=pose.parent or self.world, child=POSE_TOPIC_FRAME))

    def camera_pose(self, frame_id: str, stamp_ns: int) -> Floats:
        frame = frame_name(self.settings.camera_frame) or frame_id
        if self._tracked != "" and frame in ("", self.world):
            raise TransformError(
                f"the image's frame_id is {frame!r}, which names no camera: set camera_frame",
                may_arrive=True,
            )
        if self._tracked is None:
            pose = self.history.lookup(self.world, frame, stamp_ns)
        else:
            pose = self.history.lookup(self.world, POSE_TOPIC_FRAME, stamp_ns)
            pose = pose @ self.history.lookup(self._tracked or frame, frame, stamp_ns)
        return pose @ OPTICAL_IN_BODY if self.settings.camera_axes == "body" else pose

    def to_world(self, frame_id: str, stamp_ns: int) -> Floats | None:
        """The transform for poses given in a frame (at stamp 0, the latest), if one is needed."""
        frame = frame_name(frame_id)
        if frame in ("", self.world):
            return None
        return self.history.lookup(self.world, frame, stamp_ns or None)
