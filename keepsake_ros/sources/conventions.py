"""Settles a recording's conventions before it is read, so that its first frame is right too."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.axes.named import AXES, other_axes
from keepsake_ros.intake.calibration import NO_INTRINSICS, Calibration
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import FrameCounts
from keepsake_ros.intake.image_check.evidence import Evidence, Reading
from keepsake_ros.intake.image_check.findings import about_focal, about_poses
from keepsake_ros.intake.image_check.tracks import Sighting, Tracker, is_trackable
from keepsake_ros.intake.messages import CameraImage, Message, Transform
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.rotations import placement_of, pose_matrix
from keepsake_ros.settings.combined import ReplaySettings
from keepsake_ros.sources.recording import PoseFile, Recording

_ORDERS = ("xyzw", "wxyz")
_DIRECTIONS = ("camera-to-world", "world-to-camera")
# The check gives up after this many frames have passed the gate.
_MOST_FRAMES = 1000
# It skips frames as the default gate does, since it needs them a little way apart.
_POSE_SETTINGS = ("pose_timeout", "max_pose_gap", "image_geometry")


class Convention(NamedTuple):
    """The values of three options. The last two are None where no file has them."""

    camera_axes: str
    quaternion_order: str | None
    pose_direction: str | None

    def options_beyond(self, other: "Convention") -> str:
        """The options that turn the other into this."""
        return " ".join(
            f"--{name.replace('_', '-')} {value}"
            for name, value, others in zip(self._fields, self, other, strict=True)
            if value != others
        )


def with_conventions(
    recording: Recording, settings: ReplaySettings
) -> tuple[Recording, ReplaySettings]:
    """The recording and the settings under which its poses and intrinsics are right.

    Options come first, then what the images show clearly, then tf or the file's format. What is
    found goes into the recording's notes.

    Raises:
        InputError: An option does not apply, or neither the file nor the images tell its order.
    """
    convention = _assumed(recording, settings)
    camera = None
    if recording.has_images:
        convention, camera = _checked(recording, settings, convention)
    if convention.camera_axes != "auto":
        settings = settings.replace(camera_axes=convention.camera_axes)
    messages = _read_under(recording, convention)
    if camera:
        messages = partial(_with_camera, messages, camera)
    return replace(recording, messages=messages), settings


def with_optical_child(recording: Recording, settings: ReplaySettings) -> Recording:
    """The same for publishing. The axes go into tf, so that a node needs no setting for them."""
    recording, settings = with_conventions(recording, settings)
    if settings.camera_axes in ("auto", "optical"):
        return recording
    axes = placement_of(AXES[settings.camera_axes])

    def messages() -> Iterator[Message]:
        frame = None
        for message in recording.messages():
            if isinstance(message, CameraImage) and message.frame_id != frame:
                frame = message.frame_id
                yield Transform(0, frame, f"{frame}_keepsake_optical", *axes, static=True)
            yield message

    return replace(recording, messages=messages)


def _assumed(recording: Recording, settings: ReplaySettings) -> Convention:
    """From the options, and else from the file's format."""
    file, options = recording.pose_file, recording.options
    if file is None:
        if options.quaternion_order or options.pose_direction:
            raise InputError(
                "--quaternion-order and --pose-direction are for poses from a file, and ROS fixes "
                "both for a bag's own"
            )
        return Convention(settings.camera_axes, None, None)
    if options.quaternion_order and file.quaternion_order is None:
        raise InputError("--quaternion-order does not apply, since these poses are matrices")
    takes_own_axes = settings.camera_axes == "auto" and file.axes != "optical"
    return Convention(
        file.axes if takes_own_axes else settings.camera_axes,
        options.quaternion_order or file.quaternion_order,
        options.pose_direction or file.direction,
    )


def _checked(
    recording: Recording, settings: ReplaySettings, assumed: Convention
) -> tuple[Convention, Intrinsics | None]:
    """The convention to use, and intrinsics if the recording has none and its images show them."""
    notes = list(recording.notes)
    evidence, last = _evidence(recording, settings, assumed)
    # The real reading will add its own.
    recording.notes[:] = notes
    if evidence is None or last is None:
        return assumed, None
    verdict = evidence.conclude()
    options, file = recording.options, recording.pose_file
    given_axes = None if settings.camera_axes == "auto" else settings.camera_axes
    given = given_axes, options.quaternion_order, options.pose_direction
    is_allowed = all(own in (None, each) for own, each in zip(given, evidence.chosen, strict=True))
    is_applied = verdict.outcome == "replaced" and is_allowed
    choices = [each.options_beyond(assumed) for each in evidence.fitting]
    found = [about_poses(verdict, choices, is_applied)]

    if file and verdict.outcome == "untold" and not any(given):
        found.append(_unconfirmed(file))
    if file and file.doubt and not options.quaternion_order:
        orders = {each.quaternion_order for each in evidence.fitting}
        if not is_applied and orders != {assumed.quaternion_order}:
            raise InputError(
                f"{file.doubt}, and the images do not settle it. For qx qy qz qw, pass "
                "--quaternion-order xyzw. For qw qx qy qz, pass --quaternion-order wxyz, and for "
                "ARKit's poses also --camera-axes opengl"
            )

    camera = evidence.focal.camera(*last.image.size) if evidence.focal else None
    if camera:
        found.append(about_focal(camera, is_applied=not evidence.states_camera))
    recording.notes.extend(note for note in found if note and note not in notes)
    return evidence.chosen if is_applied else assumed, None if evidence.states_camera else camera


def _unconfirmed(file: PoseFile) -> str:
    order = f", quaternions as {file.quaternion_order}" if file.quaternion_order else ""
    return (
        f"the images show too little motion to confirm that the poses are {file.direction}, with "
        f"{file.axes} axes{order} (see --camera-axes, --pose-direction, --quaternion-order)"
    )


def _evidence(
    recording: Recording, settings: ReplaySettings, assumed: Convention
) -> tuple[Evidence[Convention] | None, PosedFrame | None]:
    """From the recording's start, with the last frame looked at. None if no frame has a pose."""
    evidence = None
    frame = None
    tracker = Tracker()
    for frame in itertools.islice(_posed_frames(recording, settings, assumed), _MOST_FRAMES):
        if evidence is None:
            readings = _readings(recording.pose_file, assumed, frame.axes)
            evidence = Evidence(readings, wants_focal="fov_deg" not in settings.given)
        if pair := tracker.add(frame):
            evidence.add(pair)
        if evidence.is_complete or not is_trackable(frame):
            break
    return evidence, frame


def _posed_frames(
    recording: Recording, settings: ReplaySettings, assumed: Convention
) -> Iterator[PosedFrame]:
    """Those that pass the default gate, without depth. Their mounts are in the file's frame."""
    file = recording.pose_file
    own = ReplaySettings(
        **settings.values(_POSE_SETTINGS),
        world_frame=recording.world_frame,
        camera_axes=assumed.camera_axes,
        path_frame=file.frame if file else "",
        chunk=1,
    )
    # Faults are left for the real reading to report.
    counts = FrameCounts(lambda kind, cause: None)
    poses = PoseSource(own)
    frames: list[PosedFrame] = []
    intake = CameraIntake(poses, counts, frames.extend)
    for message in _read_under(recording, assumed)():
        if isinstance(message, Transform):
            poses.add_transform(message, counts.report)
            intake.poll()
        elif isinstance(message, CameraImage):
            intake.add_image(message)
        elif isinstance(message, Calibration | Intrinsics):
            intake.add_calibration(message)
        yield from frames
        frames.clear()
    intake.flush()
    yield from frames


def _readings(
    file: PoseFile | None, assumed: Convention, axes: Floats
) -> dict[Convention, Reading]:
    """Every convention that the poses could follow, the assumed one first. It has these `axes`."""
    named = {assumed.camera_axes: axes} | other_axes(axes)
    orders = _ORDERS if assumed.quaternion_order else (None,)
    directions = _DIRECTIONS if file else (None,)

    def read(convention: Convention, sighting: Sighting) -> Floats:
        pose = sighting.named_pose
        if sighting.mount is not None:
            tracked = pose @ inverse(sighting.mount)
            pose = _reread(tracked, assumed, convention) @ sighting.mount
        return pose @ named[convention.camera_axes] @ sighting.viewpoint

    conventions = itertools.starmap(Convention, itertools.product(named, orders, directions))
    return {each: partial(read, each) for each in (assumed, *conventions)}


def _reread(pose: Floats, taken: Convention, meant: Convention) -> Floats:
    """The pose that a file means, from the one that it gave under another order or direction."""
    if taken.pose_direction == "world-to-camera":
        pose = inverse(pose)
    if taken.quaternion_order != meant.quaternion_order:
        position, quaternion = placement_of(pose)
        turned = np.roll(quaternion, -1 if meant.quaternion_order == "wxyz" else 1)
        pose = pose_matrix(position, turned.tolist())
    return inverse(pose) if meant.pose_direction == "world-to-camera" else pose


def _read_under(recording: Recording, meant: Convention) -> Callable[[], Iterator[Message]]:
    """The messages, with a file's poses in its own axes and otherwise as the convention says."""
    file = recording.pose_file
    if file is None:
        return recording.messages
    taken = Convention(file.axes, file.quaternion_order, file.direction)
    if file.axes == "optical" and taken[1:] == meant[1:]:
        return recording.messages

    def reread(message: Message) -> Message:
        if not isinstance(message, Transform) or message.child != file.frame:
            return message
        try:
            pose = pose_matrix(message.position, message.quaternion)
        except InputError:
            # A lost pose stays one.
            return message
        position, quaternion = placement_of(_reread(pose @ inverse(AXES[file.axes]), taken, meant))
        return message._replace(position=position, quaternion=quaternion)

    return lambda: map(reread, recording.messages())


def _with_camera(
    messages: Callable[[], Iterator[Message]], camera: Intrinsics
) -> Iterator[Message]:
    yield camera
    for message in messages():
        is_uncalibrated = isinstance(message, Calibration) and message.intrinsics == NO_INTRINSICS
        if not is_uncalibrated:
            yield message
