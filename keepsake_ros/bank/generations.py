"""How much error a generated frame is taken to carry."""

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.geometry.poses import Floats

# Most of the harm is in being generated at all. A later generation is usually also the only one
# that shows its place as it was first drawn, so it must not be passed over.
_PER_DOUBLING = 0.02


def inherited_error(generations: NDArray[np.int64]) -> Floats:
    """0 for an observed frame, 1 for the first generation, and a little more for each later one."""
    return np.asarray((generations > 0) + _PER_DOUBLING * np.log2(np.maximum(generations, 1)))
