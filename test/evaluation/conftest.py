import cv2
import numpy as np
import pytest
from PIL import Image
from support import camera, random_images

from keepsake_ros.rotations import quaternion_of


class Panorama:
    """A camera that turns about the axis of a painted round wall. Its view is 90 degrees wide."""

    WIDTH, HEIGHT = 96, 64
    RADIUS = 2.0
    TUM_UNITS_PER_METRE = 5000

    def __init__(self, folder):
        self._folder = folder
        (coarse,) = random_images(1, height=24, width=72)
        self._wall = cv2.resize(coarse, (720, 240), interpolation=cv2.INTER_CUBIC)
        columns, rows = np.meshgrid(np.arange(self.WIDTH), np.arange(self.HEIGHT))
        focal = self.WIDTH / 2
        across = (columns + 0.5 - self.WIDTH / 2) / focal
        down = (rows + 0.5 - self.HEIGHT / 2) / focal
        self._degrees = np.degrees(np.arctan(across))
        self.depth = self.RADIUS / np.hypot(1, across)
        self._wall_rows = (120 + 60 * down * self.depth).astype(np.float32)
        self.intrinsics = focal, focal, (self.WIDTH - 1) / 2, (self.HEIGHT - 1) / 2

    def view(self, yaw):
        columns = (2 * (self._degrees - yaw) % 720).astype(np.float32)
        return cv2.remap(
            self._wall, columns, self._wall_rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
        )

    def write(self, name, yaws, images=None):
        """A TUM folder with depth, at two frames a second."""
        folder = self._folder / name
        lists = {"rgb": [], "depth": [], "groundtruth": []}
        depth = (self.depth * self.TUM_UNITS_PER_METRE).astype(np.uint16)
        for frame, yaw in enumerate(yaws):
            stamp = 1000 + frame / 2
            image = self.view(yaw) if images is None else images[frame]
            for kind, pixels in (("rgb", image), ("depth", depth)):
                (folder / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / f"{kind}/{frame}.png")
                lists[kind].append(f"{stamp} {kind}/{frame}.png")
            quaternion = " ".join(f"{part:.9f}" for part in quaternion_of(camera(yaw=yaw)))
            lists["groundtruth"].append(f"{stamp} 0 0 0 {quaternion}")
        for kind, lines in lists.items():
            (folder / f"{kind}.txt").write_text("\n".join(lines) + "\n")
        return folder


@pytest.fixture
def panorama(tmp_path):
    return Panorama(tmp_path)
