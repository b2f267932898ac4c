"""The reference generator. It is no world model: it reprojects keyframes and invents the rest."""

import cv2
import numpy as np

from keepsake_ros.bank.depth import DEPTH, depth_in
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.generation.invention import Invention
from keepsake_ros.generation.protocol import Generated, Prompt
from keepsake_ros.generation.warp import Source, Surface, depth_from
from keepsake_ros.intake.messages import Pixels

# In levels of 255. No generator copies without loss, and exact copies would score an infinite PSNR.
GRAIN = 2.0
_ROW = 256


class Reprojector:
    def __init__(self, seed: int = 0, scene_depth: float = 2.0) -> None:
        """Keyframes without depth are taken to show a wall `scene_depth` metres from the target."""
        self._random, self._scene_depth = np.random.default_rng([seed, 2]), float(scene_depth)

    def generate(self, prompt: Prompt) -> Generated:
        targets, hits = prompt.targets, prompt.hits
        camera, count = targets.intrinsics, len(targets.poses)
        sources = {id: _source(k) for id, k in hits.keyframes.items() if k.image is not None}
        invention = Invention(self._random, targets.poses[0, :3, 3])
        images = np.full((count, camera.height, camera.width, 3), 128, np.uint8)
        depths = np.empty(images.shape[:3], np.float16)
        # Each frame takes its grain from another place in one field.
        grain = self._random.normal(0, GRAIN, (camera.height + count, camera.width, 3)).round()
        grain = grain.astype(np.int16)
        for index, pose in enumerate(targets.poses):
            used = [sources[id] for id in hits.ids[index].tolist() if id in sources]
            if targets.true_depths is None:
                depth = depth_from(used, pose, camera, self._scene_depth)
            else:
                depth = targets.true_depths[index].astype(np.float32, copy=False)
            surface = Surface(pose, camera, depth)
            blank = images[index] if targets.true_images is None else targets.true_images[index]
            image = _reprojected(used, surface, blank, invention)
            images[index] = cv2.add(image, grain[index : index + camera.height], dtype=cv2.CV_8U)
            depths[index] = depth
        return Generated(images, {DEPTH: depths})


def _reprojected(
    sources: list[Source], surface: Surface, blank: Pixels, invention: Invention
) -> Pixels:
    """Each pixel comes from the best keyframe that sees it."""
    if not sources:
        return invention.apply(blank, surface)
    image, seen = surface.painted_from(sources[0])
    # As one value each, pixels are copied several times faster.
    pixels, holes = image.reshape(-1, 3).view("V3")[:, 0], np.flatnonzero(~seen)
    for source in sources[1:]:
        if len(holes):
            # OpenCV takes them only as an image, so the last row repeats some.
            block = np.resize(holes, (-(-len(holes) // _ROW), _ROW))
            colours, seen = surface.at(block).painted_from(source)
            pixels[block[seen]] = colours.view("V3")[..., 0][seen]
            holes = holes[~seen.ravel()[: len(holes)]]
    if len(holes):
        pixels[holes] = invention.apply(blank, surface).reshape(-1, 3).view("V3")[holes, 0]
    return image


def _source(keyframe: Keyframe) -> Source:
    assert keyframe.image is not None
    image, depth = keyframe.image.numpy(force=True), depth_in(keyframe.tensors)
    if depth is not None:
        size = image.shape[1::-1]
        depth = np.asarray(cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST), np.float32)
    return Source(keyframe.pose, keyframe.intrinsics, image, depth)
