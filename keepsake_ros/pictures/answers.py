"""A query's answer as a picture."""

from collections.abc import Sequence
from typing import NamedTuple

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.retrieval.hits import Hits


class Answer(NamedTuple):
    """What was asked, by poses or by images, and what was found."""

    hits: Hits
    # (N,4,4) camera poses in the world frame.
    poses: Floats | None = None
    # None stands for the camera of the newest keyframe that was found.
    intrinsics: Intrinsics | None = None
    images: Sequence[Pixels] | None = None
