"""One camera's stream: check each image, pair it with a pose and depth, gate it and chunk it."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.calibration import NO_INTRINSICS, Calibration, Calibrations
from keepsake_ros.intake.camera_clock import CameraClock
from keepsake_ros.intake.chunker import Chunker
from keepsake_ros.intake.depth_pairing import DepthPairing
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.gate import Gate
from keepsake_ros.intake.lens import fitted, lens_fault, pinhole_of
from keepsake_ros.intake.messages import SECOND, CameraImage, DepthImage, LazyImage
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.intake.poses import PoseSource

_MOST_WAITING = 256
# CameraInfo travels beside its image and may come second.
_CALIBRATION_TIMEOUT = SECOND // 2
# The shares of `most_bytes`. Depth images that wait count among those that wait.
_CHUNK_SHARE = 0.5
_WAITING_SHARE = 0.5
_DEPTH_SHARE = 0.3


class _Waiting(NamedTuple):
    stamp_ns: int
    frame_id: str
    image: LazyImage


class CameraView(NamedTuple):
    """How a camera's keyframes relate to tf."""

    frame: str
    # The pose of a keyframe in that frame.
    offset: Floats
    # With the image's size. None if the camera has none.
    intrinsics: Intrinsics | None


class CameraIntake:
    """Not thread-safe. Frames leave in the order in which they came."""

    def __init__(
        self,
        poses: PoseSource,
        frame_counts: FrameCounts,
        emit: Callable[[list[PosedFrame]], None],
        is_first: bool = True,
    ) -> None:
        """`emit` gets each chunk. The settings that name a camera are about the first."""
        self.most_bytes = math.inf
        # Called when a jump of the clock means a new world.
        self.on_reset: Callable[[], object] = lambda: None
        # Called with every posed frame, and whether it passed the gate.
        self.on_frame: Callable[[PosedFrame, bool], object] | None = None
        # What the images have shown of a camera that has no intrinsics. Another thread may set it.
        self.shown_camera: Intrinsics | None = None
        self.depth = DepthPairing(poses, frame_counts.report, is_first)
        self._is_first = is_first
        self._settings = poses.settings
        self._poses = poses
        self._frame_counts = frame_counts
        self._clock = CameraClock()
        self._calibrations = Calibrations()
        self._gate = Gate(self._settings)
        self._chunker = Chunker(self._settings, emit)
        self._waiting: deque[_Waiting] = deque()
        self._waiting_bytes = 0
        # The latest image size, and the stamp of its first image.
        self._size = (0, 0)
        self._size_since_ns = 0
        self._said: set[str] = set()
        # The tf frame, calibration and size of the latest image that had a pose.
        self._latest: tuple[str, Calibration, tuple[int, int]] | None = None

    @property
    def pending(self) -> int:
        return len(self._waiting) + len(self._chunker.frames)

    @property
    def nbytes(self) -> int:
        return self._waiting_bytes + self.depth.nbytes + self._chunker.nbytes

    @property
    def view(self) -> CameraView | None:
        """None until an image has had a pose."""
        if self._latest is None:
            return None
        frame, calibration, size = self._latest
        offset = self._poses.axes_of(frame) @ self._poses.viewpoint_in(frame, calibration)
        camera = pinhole_of(calibration, *size)
        return CameraView(frame, offset, None if camera == NO_INTRINSICS else fitted(camera, *size))

    def add_calibration(self, camera: Calibration | Intrinsics) -> None:
        calibration = Calibration(camera) if isinstance(camera, Intrinsics) else camera
        geometry = self._settings.image_geometry
        if self._is_first and geometry != "auto" and calibration.raw != NO_INTRINSICS:
            calibration = calibration._replace(is_rectified=geometry == "rectified")
        self._calibrations.add(calibration)
        self.poll()

    def add_depth_calibration(self, calibration: Calibration) -> None:
        self.depth.calibration = calibration
        self.poll()

    def add_depth(self, depth: DepthImage) -> None:
        self.depth.add(depth, _DEPTH_SHARE * self.most_bytes)
        self.poll()

    def add_image(self, message: CameraImage) -> None:
        self._frame_counts.received += 1
        try:
            image = message.open()
        except InputError as error:
            self._frame_counts.drop("bad_image", error)
            return
        try:
            jump_ns = self._clock.advance(message.stamp_ns)
        except InputError as error:
            self._frame_counts.drop("bad_stamp", error)
            return
        if jump_ns:
            self._restart(message.stamp_ns, jump_ns)
        if self._clock.has_just_confirmed_jump:
            self._enter_new_world()
        if image.size != self._size:
            self._size = image.size
            self._size_since_ns = message.stamp_ns
        self._waiting.append(_Waiting(message.stamp_ns, message.frame_id, image))
        self._waiting_bytes += image.nbytes
        self.poll()

    def look_anew(self) -> None:
        """The next frame passes the gate."""
        self._gate = Gate(self._settings)

    def poll(self) -> None:
        """Moves on the images that have all they wait for. Call it after adding poses."""
        self._drain(await_poses=True, await_rest=True)

    def flush(self, *, await_poses: bool = False) -> None:
        """Closes the open chunk, because the stream has ended or stalled."""
        self._drain(await_poses=await_poses, await_rest=False)
        self._chunker.close()

    def _restart(self, stamp_ns: int, jump_ns: int) -> None:
        self.flush()
        # Whatever jumped before the camera did is near the new stamp, and stays.
        midway_ns = stamp_ns + jump_ns // 2
        self._poses.history.forget_beyond(midway_ns)
        self.depth.forget_beyond(midway_ns)
        self._frame_counts.report("clock", f"the clock went back {jump_ns / SECOND:.3f} s")

    def _enter_new_world(self) -> None:
        if not self._is_first or self._settings.on_clock_jump != "reset":
            return
        self._frame_counts.report("new_world", "the clock went back: the keyframes are forgotten")
        self.flush(await_poses=True)
        self.look_anew()
        self.on_reset()

    def _drain(self, *, await_poses: bool, await_rest: bool) -> None:
        self._poses.adopt_shown_axes()
        while self._waiting:
            oldest = self._waiting[0]
            crowding = self._crowding()
            if await_rest and not crowding and self._lacks_calibration_or_depth(oldest):
                return
            frame = None
            try:
                frame = self._posed(oldest)
            except TransformError as error:
                cause = str(error)
                if error.may_arrive and await_poses:
                    if not crowding and self._seconds_waited(oldest) <= self._settings.pose_timeout:
                        return
                    cause += f". {crowding or 'It waited for pose_timeout'}"
                self._frame_counts.drop("no_pose", cause)
            except InputError as error:
                self._frame_counts.drop("bad_pose", error)
            self._waiting.popleft()
            self._waiting_bytes -= oldest.image.nbytes
            self._chunker.advance(oldest.stamp_ns)
            if frame is not None:
                self._offer(frame, oldest.frame_id)
            self.depth.release_before(oldest.stamp_ns)

    def _seconds_waited(self, waiting: _Waiting) -> float:
        """By the stamps of later images, so that a replay waits as the live node does."""
        return (self._waiting[-1].stamp_ns - waiting.stamp_ns) / SECOND

    def _lacks_calibration_or_depth(self, waiting: _Waiting) -> bool:
        """Whether one of them is missing and may yet come."""
        size_is_new = 0 <= self._waiting[-1].stamp_ns - self._size_since_ns < _CALIBRATION_TIMEOUT
        if size_is_new and self._calibrations.matching(waiting.image.size) is None:
            return True
        if self._seconds_waited(waiting) >= self._settings.depth_timeout:
            return False
        frame = self._poses.camera_frame(waiting.frame_id, self._is_first)
        return self.depth.is_worth_waiting(waiting.stamp_ns, frame)

    def _crowding(self) -> str | None:
        """Why there is no room for the oldest image to go on waiting."""
        if self._waiting_bytes + self.depth.nbytes > _WAITING_SHARE * self.most_bytes:
            return "It could wait no longer, since waiting images fill their share of budget_mb"
        if len(self._waiting) > _MOST_WAITING:
            return f"It could wait no longer, since {_MOST_WAITING} more were waiting"
        return None

    def _posed(self, waiting: _Waiting) -> PosedFrame:
        frame = self._poses.camera_frame(waiting.frame_id, self._is_first)
        axes = self._poses.axes_of(frame)
        pose = self._poses.locate(frame, waiting.stamp_ns, self._is_first)
        mount = self._poses.in_path_frame(frame, waiting.stamp_ns)
        calibration = self._calibrations.best(waiting.image.size)
        if self.shown_camera and calibration.intrinsics == NO_INTRINSICS:
            calibration = Calibration(self.shown_camera)
        viewpoint = self._poses.viewpoint_in(frame, calibration)
        self._latest = frame, calibration, waiting.image.size
        return PosedFrame(
            waiting.stamp_ns,
            pose @ viewpoint,
            None if mount is None else mount @ viewpoint,
            calibration,
            self._settings.fov_deg,
            waiting.image,
            self._frame_counts.report,
            tf_frame=frame,
            axes=axes,
            viewpoint=viewpoint,
        )

    def _offer(self, frame: PosedFrame, frame_id: str) -> None:
        try:
            outcome = self._gate.screen(frame.stamp_ns, frame.pose, frame.image)
        except InputError as error:
            self._frame_counts.drop("bad_image", error)
            return
        if isinstance(outcome, str):
            self._frame_counts.drop(outcome)
            if self.on_frame:
                self._pair_with_depth(frame, frame_id)
                self.on_frame(frame, False)
            return
        frame.image = LazyImage(*frame.image.size, lambda: outcome)
        self._pair_with_depth(frame, frame_id)
        if frame.paired_depth:
            self._frame_counts.with_depth += 1
        self._say_what_is_assumed(frame.calibration, frame_id)
        if self.on_frame:
            self.on_frame(frame, True)
        self._chunker.add(frame, _CHUNK_SHARE * self.most_bytes)

    def _pair_with_depth(self, frame: PosedFrame, frame_id: str) -> None:
        frame.paired_depth = self.depth.pair(
            frame.stamp_ns, frame_id, frame.pose, frame.calibration
        )

    def _say_what_is_assumed(self, calibration: Calibration, frame_id: str) -> None:
        frame = self._poses.camera_frame(frame_id, self._is_first)
        if base := self._poses.assumed_base(frame):
            self._say_once(
                "pose_frame",
                f"the pose topic is taken to track {base!r}. If it tracks the camera, "
                f"set pose_frame to {frame!r}",
            )
        if calibration.intrinsics == NO_INTRINSICS:
            self._say_once("intrinsics", "the camera has no usable intrinsics: fov_deg applies")
        if fault := lens_fault(calibration):
            self._say_once("distortion", f"it is not undone, since {fault}: use a rectified topic")

    def _say_once(self, kind: str, cause: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            self._frame_counts.report(kind, cause)
