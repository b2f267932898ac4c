"""A rollout's poses and frames."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.replay import replay, with_progress
from keepsake_ros.geometry.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.intake.messages import CameraImage, Pixels
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.settings.combined import Settings
from keepsake_ros.sources import Recording, SourceOptions, open_recording


class Rollout:
    """A video with one pose for each frame, and perhaps the true video of the same poses.

    Either video may be a folder of images. Raises InputError if the files do not fit together.
    """

    def __init__(
        self,
        options: SourceOptions,
        settings: Settings,
        video: Path,
        trajectory: Path,
        true_video: Path | None = None,
    ) -> None:
        self._paths = [video] if true_video is None else [video, true_video]
        self._trajectory = trajectory
        self.has_truth = true_video is not None
        posed: list[PosedFrame] = []
        path = open_recording(trajectory, replace(options, poses_only=True))
        if path.has_images:
            raise InputError(f"{trajectory} is no trajectory file: give VIDEO POSES [TRUE_VIDEO]")
        self.notes = replay(path, settings.replace(gate=False), posed.extend).notes
        self.poses = np.array([frame.pose for frame in posed])
        self.stamps = np.array([frame.stamp_ns for frame in posed])

        with_poses = replace(options, trajectory=trajectory)
        self._videos = [open_recording(each, with_poses) for each in self._paths]
        for each, recording in zip(self._paths, self._videos, strict=True):
            if not recording.has_images:
                raise InputError(f"{each} is no video: give VIDEO POSES [TRUE_VIDEO]")
            if recording.frames is not None:
                self._check_length(each, recording.frames)

        first, _ = next(self.frames())
        given = None if options.intrinsics is None else np.array(options.intrinsics)
        (row,) = intrinsics_rows(given, 1, np.array([first.shape[1::-1]]), settings.fov_deg)
        self.camera = Intrinsics.from_row(row)
        if given is None:
            self.notes.append(f"without --intrinsics, the view is taken as {settings.fov_deg:g}°")

    def frames(self) -> Iterator[tuple[Pixels, Pixels | None]]:
        """Each frame, with the true one at the same size."""
        generated, *true = map(self._images, self._paths, self._videos)
        shape = None
        for image, true_image in itertools.zip_longest(generated, true[0] if true else ()):
            shape = shape or image.shape
            if image.shape != shape:
                raise InputError(f"the frames of {self._paths[0]} differ in size")
            if true_image is not None:
                resized = cv2.resize(true_image, shape[1::-1], interpolation=cv2.INTER_AREA)
                true_image = np.asarray(resized, np.uint8)
            yield image, true_image

    def _images(self, path: Path, recording: Recording) -> Iterator[Pixels]:
        count = 0
        for message in with_progress(recording):
            if isinstance(message, CameraImage):
                count += 1
                if count <= len(self.poses):
                    yield message.open().decode()
        # A video's declared length can be wrong.
        self._check_length(path, count)

    def _check_length(self, path: Path, frames: int) -> None:
        if frames != len(self.poses):
            raise InputError(
                f"{path} has {frames} frames, but {self._trajectory} has {len(self.poses)} "
                "usable poses: a rollout needs one for each frame"
            )
