"""Whether a video follows its camera.

A frozen, blank, blurred or looping video agrees with itself at every revisit, so its consistency
says nothing about memory. The check needs only the frames and their poses.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.geometry.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.measures.revisits import INDOOR_DEPTH, cameras_at, pixels_of
from keepsake_ros.pictures.sheets import evenly

# A video gets no score outside these limits.
LEAST_DETAIL = 0.5
LEAST_FOLLOWED_SHARE = 0.6
MOST_REPEATED_SHARE = 0.25

# Frames are examined with this longer side, so that the limits mean the same at any size.
_SIDE = 160
_SAMPLES = 60
# A step is two frames between which the camera turned or moved this much. Shifts are shares of
# the scene's depth.
_STEP_DEGREES, _STEP_SHIFT = 4.0, 0.06
# A tracked corner may lie at these multiples of the scene's depth, or infinitely far.
_DEPTHS = np.append(1 / np.linspace(6, 0.1, 60), 1e4).astype(np.float32)
_MOST_CORNERS, _LEAST_CORNERS = 80, 8
_WINDOW = (13, 13)
_TRACKING_ERROR_PIXELS = 0.7
_TOLERATED_SHARE_OF_MOTION = 0.15
# A step has too little parallax if the scene would have to be this many times its depth away.
_MOST_DEPTH_RATIO = 8.0
# Cameras this far apart show different pictures.
_ELSEWHERE_DEGREES, _ELSEWHERE_SHIFT = 30.0, 0.6
_THUMBNAIL = (24, 16)
_REPEAT_CORRELATION = 0.98
# In grey levels. A picture that spreads less is blank.
_LEAST_CONTRAST = 2.0


class Verdict(NamedTuple):
    """`reason` says why the video deserves no score, or is None. An untaken measure is None."""

    reason: str | None
    # The share of steps in which corners moved as the camera's poses demand.
    followed_share: float | None
    # Fine detail, as a share of the true video's, or else of the first frame's.
    detail: float | None
    # The share of frames whose picture is also shown at a quite different pose.
    repeated_share: float | None


class FollowingCheck:
    """Takes a video's frames in order, and keeps only thumbnails."""

    def __init__(
        self, poses: Floats, camera: Intrinsics, scene_depth: float = INDOOR_DEPTH
    ) -> None:
        """`poses` is (N,4,4). `scene_depth` is the rough distance to what is seen, in metres."""
        self._poses, self._scene_depth = poses, scene_depth
        size = np.array([[camera.width, camera.height]])
        small = np.maximum(np.round(size * min(_SIDE / size.max(), 1)), 1)
        self._camera = Intrinsics.from_row(intrinsics_rows(np.array(camera), 1, small, None)[0])
        self._samples = set(evenly(range(len(poses)), _SAMPLES))
        # The earlier frames of the steps that have begun, by the frame that ends them.
        self._steps: dict[int, list[tuple[int, Pixels]]] = {}
        self._followed: list[bool] = []
        self._details: list[float] = []
        self._true_details: list[float] = []
        self._thumbnails: dict[int, NDArray[np.float32]] = {}

    def add(self, frame: int, image: Pixels, true_image: Pixels | None = None) -> None:
        """Takes one (H,W,3) uint8 frame, and what the camera really saw there if that is known."""
        grey = self._grey(image)
        thumbnail = cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
        if thumbnail.std() >= _LEAST_CONTRAST:
            self._thumbnails[frame] = (thumbnail.ravel() - thumbnail.mean()) / thumbnail.std()
        for start, earlier in self._steps.pop(frame, []):
            followed = self._is_followed(self._poses[[start, frame]], earlier, grey)
            if followed is not None:
                self._followed.append(followed)
        if frame in self._samples:
            self._details.append(_detail(grey))
            if true_image is not None:
                self._true_details.append(_detail(self._grey(true_image)))
            later = np.flatnonzero(self._differ(frame, _STEP_DEGREES, _STEP_SHIFT)[frame:])
            if len(later):
                self._steps.setdefault(frame + int(later[0]), []).append((frame, grey))

    def verdict(self) -> Verdict:
        """For the frames so far."""
        expected = np.mean(self._true_details or self._details[:1] or [0])
        detail = float(np.mean(self._details) / expected) if expected else None
        followed = float(np.mean(self._followed)) if self._followed else None
        repeated = self._repeated_share()
        reason = None
        if repeated is None:
            reason = "the video is blank"
        elif detail is not None and detail < LEAST_DETAIL:
            source = "true video" if self._true_details else "first frame"
            reason = f"the video is blurred or faded: it has {detail:.0%} of the {source}'s detail"
        elif repeated > MOST_REPEATED_SHARE:
            reason = (
                f"the video is frozen or loops: {repeated:.0%} of its frames are also shown "
                "at a quite different pose"
            )
        elif followed is None:
            reason = "the camera hardly moves, or the video has nothing in it that can be tracked"
        elif followed < LEAST_FOLLOWED_SHARE:
            reason = f"the video moves with the camera in only {followed:.0%} of the steps checked"
        return Verdict(reason, followed, detail, repeated)

    def _grey(self, image: Pixels) -> Pixels:
        size = self._camera.width, self._camera.height
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.uint8)

    def _differ(self, frame: int, degrees: float, shift: float) -> NDArray[np.bool_]:
        """Which of all the poses are turned or shifted from this frame's by at least that much."""
        pose = self._poses[frame]
        traces = np.einsum("nij,ij->n", self._poses[:, :3, :3], pose[:3, :3])
        distances = np.linalg.norm(self._poses[:, :3, 3] - pose[:3, 3], axis=1)
        turned = traces <= 1 + 2 * math.cos(math.radians(degrees))
        return np.asarray(turned | (distances >= shift * self._scene_depth))

    def _repeated_share(self) -> float | None:
        frames = list(self._thumbnails)
        thumbnails = np.array(list(self._thumbnails.values()))
        repeats = []
        for frame in self._samples.intersection(frames):
            elsewhere = self._differ(frame, _ELSEWHERE_DEGREES, _ELSEWHERE_SHIFT)[frames]
            correlations = thumbnails @ self._thumbnails[frame] / thumbnails.shape[1]
            repeats.append((correlations[elsewhere] > _REPEAT_CORRELATION).any())
        return float(np.mean(repeats)) if repeats else None

    def _is_followed(self, poses: Floats, earlier: Pixels, later: Pixels) -> bool | None:
        """Whether most corners went where some depth would take them. None for a blank wall."""
        corners = cv2.goodFeaturesToTrack(earlier, _MOST_CORNERS, qualityLevel=0.02, minDistance=5)
        if corners is None or earlier.std() < _LEAST_CONTRAST:
            return None
        starts = np.asarray(corners, np.float32).reshape(-1, 2)
        possible = self._possible_places(poses, starts)
        # Where a corner would be at the scene's depth, and where the turn alone takes it.
        typical, turned = possible[np.abs(_DEPTHS - 1).argmin()], possible[-1]
        stays = ((typical > 0) & (typical < later.shape[::-1])).all(axis=1)
        if stays.sum() < _LEAST_CORNERS:
            return None
        tracked = cv2.calcOpticalFlowPyrLK(earlier, later, starts, starts.copy(), winSize=_WINDOW)[
            0
        ]
        ends = np.asarray(tracked, np.float32).reshape(-1, 2)
        errors = np.nan_to_num(_distances(possible, ends), nan=np.inf).min(axis=0)
        tolerances = _TRACKING_ERROR_PIXELS + _TOLERATED_SHARE_OF_MOTION * _distances(ends, starts)
        parallax = np.median(_distances(ends, turned)[stays])
        expected_parallax = np.median(_distances(typical, turned)[stays])
        is_too_flat = expected_parallax > 1 and parallax * _MOST_DEPTH_RATIO < expected_parallax
        return bool(np.mean((errors < tolerances)[stays]) > 0.5 and not is_too_flat)

    def _possible_places(self, poses: Floats, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        """(depths,P,2): where (P,2) pixels at the first pose appear at the second."""
        camera = self._camera
        first, second = (cameras_at(pose[None], camera, poses[0, :3, 3]) for pose in poses)
        rays = first.surface_points(torch.ones(1, camera.height, camera.width))[0]
        columns, rows = torch.from_numpy(pixels).long().T
        depths = torch.from_numpy(_DEPTHS)[:, None] * self._scene_depth
        points = rays[:, None, rows * camera.width + columns] * depths
        return pixels_of(second, points.flatten(1), camera).reshape(len(_DEPTHS), -1, 2)


def _distances(places: NDArray[np.floating], others: NDArray[np.floating]) -> Floats:
    return np.asarray(np.linalg.norm(places - others, axis=-1))


def _detail(grey: Pixels) -> float:
    """The spread of what a slight blur removes, in grey levels."""
    levels = grey.astype(np.float32)
    return float(np.std(levels - cv2.GaussianBlur(levels, (0, 0), 1.5)))
