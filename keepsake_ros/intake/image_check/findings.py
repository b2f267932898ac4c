"""What the check of poses against images tells the user."""

import math
from collections.abc import Sequence

from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.intake.image_check.evidence import Verdict

_MOST_CHOICES = 4


def about_poses(verdict: Verdict, choices: Sequence[str], is_applied: bool) -> str | None:
    """`choices` are the options for each reading that fits, best first."""
    measured = f"over {verdict.pairs} pairs of frames, tracked corners lie"
    assumed = f"{verdict.assumed_error:.1f} pixels from where the poses put them"
    if verdict.outcome == "disagree":
        nearest = f". The nearest is {choices[0]}, at {verdict.least_error:.1f}" if choices else ""
        return (
            f"the poses and the images disagree: {measured} {assumed}, and no other convention "
            f"fits{nearest}. Their clocks may differ, the camera's mounting may be wrong, or most "
            "of the scene may move"
        )
    if verdict.outcome not in ("replaced", "doubtful"):
        return None
    evidence = f"{measured} {assumed}, but {verdict.least_error:.1f} under {choices[0]}"
    if is_applied:
        return f"the images show another convention, which is used for all frames: {evidence}"
    if verdict.outcome == "replaced":
        return f"the given convention is kept, but the images contradict it: {evidence}"
    others = "".join(f", or {choice}" for choice in choices[1:_MOST_CHOICES])
    return (
        f"the poses may follow another convention: {evidence}{others}. That is not clear enough "
        "to change them"
    )


def about_focal(camera: Intrinsics, is_applied: bool) -> str:
    degrees = math.degrees(2 * math.atan(camera.width / 2 / camera.fx))
    shown = f"the images show a focal length of {camera.fx:.0f} pixels, a view of {degrees:.0f}°"
    if is_applied:
        return f"the camera has no intrinsics, and {shown}, which is used for all frames"
    return f"the camera's intrinsics are kept, but look wrong: {shown}"
