"""One camera's stream: check each image, pair it with a pose, gate it and chunk it."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.calibration import UNCALIBRATED, Calibrations
from keepsake_ros.intake.chunker import Chunker, PosedFrame
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.gate import Gate
from keepsake_ros.intake.messages import SECOND, CameraImage, LazyImage
from keepsake_ros.intake.poses import PoseSource

# An image up to this much older than the last is out of order. Any older, and the clock went back.
_OUT_OF_ORDER = SECOND // 4
_MOST_WAITING = 256
_CONFIRMING_IMAGES = 3


class _Waiting(NamedTuple):
    stamp_ns: int
    frame_id: str
    image: LazyImage


class CameraIntake:
    """Not thread-safe. Frames leave in the order in which they came."""

    def __init__(
        self,
        poses: PoseSource,
        frame_counts: FrameCounts,
        emit: Callable[[list[PosedFrame]], None],
        is_first: bool = True,
    ) -> None:
        """The settings that name a camera are about the first."""
        self._is_first = is_first
        # Half is for images that wait for a pose, and half for the open chunk.
        self.most_bytes = math.inf
        self.on_reset: Callable[[], object] = lambda: None
        self._poses = poses
        self._frame_counts = frame_counts
        self._timeout_ns = poses.settings.pose_timeout * SECOND
        self._calibrations = Calibrations()
        self._gate = Gate(poses.settings)
        self._chunker = Chunker(poses.settings, emit)
        self._waiting: deque[_Waiting] = deque()
        self._waiting_bytes = self._since_jump = 0
        self._jumped_from_ns: int | None = None
        self._newest_ns: int | None = None
        self._said_uncalibrated = False

    @property
    def pending(self) -> int:
        return len(self._waiting) + len(self._chunker.frames)

    @property
    def nbytes(self) -> int:
        return self._waiting_bytes + self._chunker.nbytes

    def add_calibration(self, camera: Intrinsics) -> None:
        self._calibrations.add(camera)
        self.poll()

    def add_image(self, message: CameraImage) -> None:
        self._frame_counts.received += 1
        try:
            image = message.open()
        except InputError as error:
            self._frame_counts.drop("bad_image", error)
            return
        stamp_ns, newest_ns = message.stamp_ns, self._newest_ns
        if newest_ns is not None and stamp_ns <= newest_ns:
            if newest_ns - stamp_ns <= _OUT_OF_ORDER:
                self._frame_counts.drop(
                    "bad_stamp",
                    f"the camera's clock does not advance: an image stamped {stamp_ns / SECOND:.3f}"
                    f" s follows one at {newest_ns / SECOND:.3f} s. Images need the clock of tf",
                )
                return
            self.flush()
            # Links that jumped before the camera did are near the new stamp, and stay.
            self._poses.history.forget_beyond((stamp_ns + newest_ns) // 2)
            jump = (newest_ns - stamp_ns) / SECOND
            self._frame_counts.report("clock", f"the clock went back {jump:.3f} s")
            self._jumped_from_ns, self._since_jump = newest_ns, 0
        self._confirm_jump(stamp_ns)
        self._newest_ns = stamp_ns
        self._waiting.append(_Waiting(stamp_ns, message.frame_id, image))
        self._waiting_bytes += 3 * image.width * image.height
        self.poll()

    def look_anew(self) -> None:
        """The next frame passes the gate."""
        self._gate = Gate(self._poses.settings)

    def _confirm_jump(self, stamp_ns: int) -> None:
        """A stray stamp must not cost the memory, so the stream has to go on from the new time."""
        if self._jumped_from_ns is None or stamp_ns >= self._jumped_from_ns:
            self._jumped_from_ns = None
            return
        self._since_jump += 1
        if self._since_jump == _CONFIRMING_IMAGES:
            self._jumped_from_ns = None
            if self._is_first and self._poses.settings.on_clock_jump == "reset":
                self._frame_counts.report(
                    "new_world", "the clock went back: the keyframes are forgotten"
                )
                self.flush(await_poses=True)
                self.look_anew()
                self.on_reset()

    def poll(self) -> None:
        """Moves on the images whose pose has come. Call it after adding poses."""
        self._drain(await_calibration=True, await_poses=True)

    def flush(self, *, await_poses: bool = False) -> None:
        """Closes the open chunk, because the stream has ended or stalled."""
        self._drain(await_calibration=False, await_poses=await_poses)
        self._chunker.close()

    def _drain(self, *, await_calibration: bool, await_poses: bool) -> None:
        while self._waiting:
            frame, now_ns = self._waiting[0], self._waiting[-1].stamp_ns
            crowding = self._crowding()
            if (
                await_calibration
                and not crowding
                and self._calibrations.worth_waiting(frame.image, now_ns)
            ):
                return
            patient = await_poses and not crowding and now_ns - frame.stamp_ns <= self._timeout_ns
            located = None
            try:
                located = self._poses.locate(frame.frame_id, frame.stamp_ns, self._is_first)
            except TransformError as error:
                if error.may_arrive and patient:
                    return
                why = crowding or "It waited for pose_timeout"
                waited = f". {why}" if error.may_arrive and await_poses else ""
                self._frame_counts.drop("no_pose", f"{error}{waited}")
            except InputError as error:
                self._frame_counts.drop("bad_pose", error)
            self._waiting.popleft()
            self._waiting_bytes -= 3 * frame.image.width * frame.image.height
            self._chunker.advance(frame.stamp_ns)
            if located is not None:
                self._offer(frame, *located)

    def _crowding(self) -> str | None:
        """Why there is no room for the oldest image to go on waiting."""
        if self._waiting_bytes > self.most_bytes / 2:
            return "It could wait no longer, since waiting images fill their share of budget_mb"
        if len(self._waiting) > _MOST_WAITING:
            return f"It could wait no longer, since {_MOST_WAITING} more were waiting"
        return None

    def _offer(self, frame: _Waiting, pose: Floats, mount: Floats | None) -> None:
        try:
            outcome = self._gate.screen(frame.stamp_ns, pose, frame.image)
        except InputError as error:
            self._frame_counts.drop("bad_image", error)
            return
        if isinstance(outcome, str):
            self._frame_counts.drop(outcome)
            return
        camera = self._calibrations.best(frame.image)
        if camera == UNCALIBRATED and not self._said_uncalibrated:
            self._said_uncalibrated = True
            self._frame_counts.report(
                "intrinsics", "the camera has no usable intrinsics: fov_deg applies"
            )
        self._chunker.add(
            PosedFrame(frame.stamp_ns, pose, camera, outcome, mount), self.most_bytes / 2
        )
