"""The smallest generator: it repeats the best keyframe.

    ./run keepsake simulate --generator examples.copier:Copier

Its video does not follow the camera, so `simulate` says why it gets no score.
"""

import numpy as np


class Copier:
    def generate(self, prompt):
        camera = prompt.targets.intrinsics
        fallback = prompt.previous
        if fallback is None:
            fallback = np.full((camera.height, camera.width, 3), 128, np.uint8)
        return [
            prompt.hits.keyframe(target).image if found else fallback
            for target, found in enumerate(prompt.hits.found[:, 0])
        ]
