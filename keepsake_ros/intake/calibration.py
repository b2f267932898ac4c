"""The best intrinsics available for each image."""

from typing import Any

from keepsake_ros.geometry.intrinsics import MOST_WIDTH_PER_FOCAL, Intrinsics
from keepsake_ros.intake.messages import SECOND, LazyImage

UNCALIBRATED = Intrinsics(0, 0, 0, 0)
# CameraInfo travels beside its image and may come second.
_PATIENCE = SECOND // 2


def from_camera_info(info: Any) -> Intrinsics:
    """K, else P, for the image as published: after its region of interest and binning."""
    # ROS 1 spells them in capitals.
    k, p = (info.K, info.P) if hasattr(info, "K") else (info.k, info.p)
    for fx, fy, cx, cy in ([k[i] for i in (0, 4, 2, 5)], [p[i] for i in (0, 5, 2, 6)]):
        roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
        size = (roi.width or info.width) // across, (roi.height or info.height) // down
        camera = Intrinsics(
            float(fx) / across,
            float(fy) / down,
            (float(cx) - roi.x_offset) / across,
            (float(cy) - roi.y_offset) / down,
            *(size if all(size) else (0, 0)),
        )
        in_pixels = min(camera[:2]) >= max(camera.width / MOST_WIDTH_PER_FOCAL, 1)
        if in_pixels and all(abs(value) < 1e9 for value in camera):
            return camera
    return UNCALIBRATED


class Calibrations:
    """Stamps are ignored, since drivers often leave them unrelated to the image's."""

    def __init__(self) -> None:
        self._latest: Intrinsics | None = None
        # Images of the old size may still be waiting for their poses after a change.
        self._before_resize: Intrinsics | None = None
        self._awaited_size = (0, 0)
        self._awaited_since = 0

    def add(self, camera: Intrinsics) -> None:
        if self._latest is not None and self._latest[4:] != camera[4:]:
            self._before_resize = self._latest
        self._latest = camera

    def best(self, image: LazyImage) -> Intrinsics:
        """The memory rescales intrinsics that are for another size."""
        return self._matching(image) or self._latest or UNCALIBRATED

    def worth_waiting(self, image: LazyImage, now_ns: int) -> bool:
        """True for a moment after a new image size appears with no intrinsics for it."""
        if self._matching(image):
            return False
        if self._awaited_size != (image.width, image.height):
            self._awaited_size, self._awaited_since = (image.width, image.height), now_ns
        return 0 <= now_ns - self._awaited_since < _PATIENCE

    def _matching(self, image: LazyImage) -> Intrinsics | None:
        size = image.width, image.height
        if self._latest and self._latest[4:] in (size, (0, 0)):
            return self._latest
        if self._before_resize and self._before_resize[4:] == size:
            return self._before_resize
        return None
