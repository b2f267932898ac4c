"""The smallest generator: it repeats the best keyframe.

./run keepsake simulate --generator examples.copier:Copier
"""

import numpy as np


class Copier:
    def generate(self, prompt):
        hits, camera = prompt.hits, prompt.targets.intrinsics
        unseen = prompt.previous
        if unseen is None:
            unseen = np.full((camera.height, camera.width, 3), 128, np.uint8)
        return [
            hits.keyframe(target).image if found else unseen
            for target, found in enumerate(hits.found[:, 0])
        ]
