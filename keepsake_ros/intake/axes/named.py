"""The axes that a camera's frame may have, and what tf says about them."""

import math
from contextlib import suppress

import numpy as np

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.poses import Floats, angle_between
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.rotations import OPTICAL_IN_BODY

# By the values of camera_axes: the pose of the optical frame in a frame with those axes.
AXES: dict[str, Floats] = {
    "optical": np.eye(4),
    "body": OPTICAL_IN_BODY,
    "opengl": np.diag([1.0, -1, -1, 1]),
    "frd": np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]),
}
# A camera may be tilted this far from the frame that its images name.
_MOST_TILT = math.radians(45)


def other_axes(assumed: Floats) -> dict[str, Floats]:
    """By name, the axes that the images could tell from the assumed ones."""
    return {name: axes for name, axes in AXES.items() if angle_between(axes, assumed) > _MOST_TILT}


def optical_child(history: TransformHistory, frame: str) -> Floats | None:
    """The pose, in a camera's frame, of the optical frame that static tf hangs from it.

    Of several, it is the nearest in the tree, and then the colour camera's. None if that leaves a
    choice, or if the frame is optical itself.
    """
    if "optical" in frame:
        return None
    ranked = []
    for name in history.frames():
        if "optical" not in name or frame not in history.ancestors(name):
            continue
        with suppress(TransformError, InputError):
            pose = history.lookup(frame, name, None)
            if not history.moves(frame, name) and _changes_axes(pose):
                is_colour = "color" in name or "rgb" in name
                ranked.append(((history.ancestors(name).index(frame), not is_colour), pose))
    best = min((rank for rank, _ in ranked), default=None)
    poses = [pose for rank, pose in ranked if rank == best]
    return poses[0] if poses and np.allclose(poses, poses[0], atol=1e-6) else None


def _changes_axes(pose: Floats) -> bool:
    """Otherwise it is another camera, hung from a frame that is optical in all but name."""
    others = (axes for name, axes in AXES.items() if name != "optical")
    return any(angle_between(pose, axes) < _MOST_TILT for axes in others)
