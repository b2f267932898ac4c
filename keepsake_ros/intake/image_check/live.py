"""Checks a running camera's poses against its images, once."""

from collections.abc import Sequence
from functools import partial

from keepsake_ros.bank.change import Change
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.axes.named import AXES, other_axes
from keepsake_ros.intake.axes.revision import Belief, Taken
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.image_check.evidence import Evidence, Verdict
from keepsake_ros.intake.image_check.findings import about_focal, about_poses
from keepsake_ros.intake.image_check.tracks import Sighting, Tracker
from keepsake_ros.intake.posed_frame import PosedFrame, remember
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.queues import QueuedMemory

# Beyond this many frames, only those that are still stored can be revised.
_MOST_RECORDS = 4096


class LiveCheck:
    """Stands between one camera's chunks and the memory. Call it where updates run, in order.

    No frame waits for the check. Those that went ahead of a finding are revised after it.
    """

    def __init__(
        self, memory: QueuedMemory, poses: PoseSource, intake: CameraIntake, report: Report
    ) -> None:
        self._memory = memory
        self._poses = poses
        self._intake = intake
        self._report = report
        self._tf_frame: str | None = None
        self._belief = Belief(AXES["optical"])
        self._begin(self._belief.axes)
        # By id, the frames that may yet need revising.
        self._taken: dict[int, Taken] = {}

    def remember(self, chunk: Sequence[PosedFrame]) -> Change:
        """Gives the frames to the memory, as one update, under all that is known by then."""
        belief = self._belief
        for frame in chunk:
            self._look_at(frame)
        if self._belief is not belief:
            self._revise_memory()
        frames = [
            self._belief.revised_frame(frame) if frame.tf_frame == self._tf_frame else frame
            for frame in chunk
        ]
        change = remember(self._memory, frames)
        self._record(change.ids, frames)
        return change

    def _begin(self, axes: Floats) -> None:
        settings = self._poses.settings
        self._belief = self._belief._replace(axes=axes)
        self._has_shown_axes = False
        self._named = {settings.camera_axes: axes} | other_axes(axes)
        self._tracker = Tracker()
        self._evidence = Evidence(
            {name: partial(_pose_under, each) for name, each in self._named.items()},
            wants_focal="fov_deg" not in settings.given,
        )

    def _look_at(self, frame: PosedFrame) -> None:
        if frame.tf_frame != self._tf_frame:
            self._tf_frame = frame.tf_frame
            self._taken = {}
            self._begin(frame.axes)
        elif not self._has_shown_axes and (frame.axes != self._belief.axes).any():
            # tf's optical child has come after the first images.
            self._begin(frame.axes)
        evidence = self._evidence
        if evidence.is_complete or not (pair := self._tracker.add(frame)):
            return
        had_verdict = evidence.verdict is not None
        evidence.add(pair)
        if evidence.verdict and not had_verdict:
            self._take_verdict(evidence.verdict, frame.tf_frame)
        if evidence.focal:
            camera = evidence.focal.camera(*frame.image.size)
            if not evidence.states_camera:
                self._belief = self._belief._replace(camera=camera)
                self._intake.shown_camera = camera
            self._report("focal_length", about_focal(camera, not evidence.states_camera))

    def _take_verdict(self, verdict: Verdict, tf_frame: str) -> None:
        is_applied = verdict.outcome == "replaced" and self._poses.settings.camera_axes == "auto"
        if is_applied:
            self._belief = self._belief._replace(axes=self._named[self._evidence.chosen])
            self._has_shown_axes = True
            self._poses.shown_axes[tf_frame] = self._belief.axes
        choices = [f"camera_axes:={name}" for name in self._evidence.fitting]
        if finding := about_poses(verdict, choices, is_applied):
            self._report("axes", f"in the frame {tf_frame!r}, {finding}")

    def _revise_memory(self) -> None:
        belief = self._belief
        outdated = {id: taken for id, taken in self._taken.items() if belief.outdates(taken)}
        if outdated:
            self._memory.revise(partial(belief.revised_bank, outdated))
            self._taken |= {id: belief.revised_record(taken) for id, taken in outdated.items()}

    def _record(self, ids: Sequence[int], frames: Sequence[PosedFrame]) -> None:
        if self._evidence.is_complete:
            self._taken = {}
            return
        for id, frame in zip(ids, frames, strict=True):
            if frame.tf_frame == self._tf_frame:
                self._taken[id] = Taken.of(frame)
        if len(self._taken) > len(self._memory) + _MOST_RECORDS:
            self._taken = {id: self._taken[id] for id in self._memory.ids if id in self._taken}


def _pose_under(axes: Floats, sighting: Sighting) -> Floats:
    return sighting.named_pose @ axes @ sighting.viewpoint
